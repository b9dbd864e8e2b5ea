//! The view model of a plan or a run, which the Markdown and HTML renderers share.
//!
//! `page.html` and `page.js` read the serialized fields by name.

use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Serialize;

use super::changes::verb;
use super::edit::{Edit, SENT_AGAIN, Segment, cast_remark, edits, shortened};
use super::{plan, run};
use crate::connectors::{self, Registry};
use crate::model::{
    Action, Change, Entry, Op, Plan, RecordId, Run, RunSync, Severity, State, Status, Summary,
    SyncPlan, Target,
};
use crate::text::{clip, moment};

#[derive(Serialize)]
pub struct Review<'a> {
    pub title: String,
    pub lead: String,
    /// A label such as "To apply it", and the command that the reader can run next.
    pub command: Option<(&'static str, String)>,
    /// The id of the plan or run, to pass to `show`.
    pub id: &'a str,
    pub syncs: Vec<SyncReview<'a>>,
}

#[derive(Serialize)]
pub struct SyncReview<'a> {
    pub name: &'a str,
    /// The sync's table, with its base and server.
    pub place: String,
    pub verdict: Verdict,
    pub summary: Summary,
    /// The labels of the summary's create, update and delete counts.
    pub words: [&'static str; 3],
    /// Lists such as warnings and notes, each as a title and its lines.
    pub lists: Vec<(&'static str, Vec<String>)>,
    /// For each field, the number of records in which it changes, highest first.
    pub fields: Vec<(&'a str, usize)>,
    #[serde(skip)]
    pub changes: Vec<Item<'a>>,
}

/// Whether a sync can be applied, or was applied, and if not, why.
#[derive(Serialize)]
pub struct Verdict {
    pub status: Status,
    pub title: &'static str,
    pub reasons: Vec<String>,
}

/// One change in a review: an op, with its journal entry if the review is of a run.
pub struct Item<'a> {
    pub op: &'a Op,
    entry: Option<&'a Entry>,
    target: &'a Target,
}

/// A piece of a cell's text that is unchanged, removed or added.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Span {
    Plain(String),
    Removed { del: String },
    Added { ins: String },
}

impl<'a> Review<'a> {
    /// `program` is the start of a command that the reader can paste, such as `rowplan -c shop.yaml`.
    pub fn of_plan(plan: &'a Plan, program: &str) -> Self {
        let reverts = plan
            .reverts
            .as_ref()
            .map(|run| format!("It takes back run {run}. "))
            .unwrap_or_default();
        let lead = if plan.has_changes() {
            format!(
                "{reverts}Making a plan writes nothing. Applying it takes {}.",
                plan::cost(plan)
            )
        } else {
            "There is nothing to apply.".to_owned()
        };
        let approve = if plan.any_is(Status::Held) { " --approve" } else { "" };
        let command = plan
            .has_changes()
            .then(|| ("To apply it", format!("{program} apply {}{approve}", plan.id)));
        Self {
            title: format!("Plan {}", plan.id),
            lead,
            command,
            id: plan.id.as_str(),
            syncs: plan.syncs.iter().map(SyncReview::planned).collect(),
        }
    }

    pub fn of_run(run: &'a Run, program: &str) -> Self {
        let lead = format!("Started {}: {}.", moment(run.started_at), run::purpose(run));
        let command =
            run.wrote().then(|| ("To take it back", format!("{program} revert {}", run.id)));
        Self {
            title: format!("Run {}", run.id),
            lead,
            command,
            id: run.id.as_str(),
            syncs: run.syncs.iter().map(SyncReview::applied).collect(),
        }
    }
}

impl<'a> SyncReview<'a> {
    fn planned(sync: &'a SyncPlan) -> Self {
        let lines = |test: fn(Severity) -> bool| {
            sync.problems
                .iter()
                .filter(|problem| test(problem.severity))
                .map(|problem| problem.detail.one_line())
                .collect()
        };
        let (title, reasons) = match sync.status {
            Status::Ready => ("Ready: within its guardrails", Vec::new()),
            Status::Held => ("Held: it needs a person's approval", lines(Severity::holds)),
            Status::Blocked => {
                ("Blocked: it cannot be applied", lines(|severity| severity == Severity::Error))
            }
        };
        let own_table = sync.destination.as_ref().and_then(|target| target.tables.first());
        let options = own_table.iter().flat_map(|target| {
            sync.new_options.iter().map(|option| {
                format!(
                    "add the option {} to {}",
                    option.name,
                    target.table.field_name(&option.field)
                )
            })
        });
        let lists = vec![
            (
                "A revert cannot take these back",
                sync.steps.iter().map(ToString::to_string).chain(options).collect(),
            ),
            ("Warnings", lines(|severity| severity == Severity::Warning)),
            ("Left out", lines(Severity::leaves_out)),
            ("Notes", lines(|severity| severity == Severity::Note)),
        ];
        let changes = sync
            .destination
            .iter()
            .flat_map(|target| sync.changes.iter().map(move |op| Item { op, entry: None, target }))
            .collect();
        let verdict = Verdict { status: sync.status, title, reasons };
        Self::new(
            &sync.name,
            sync.destination.as_ref(),
            verdict,
            sync.summary,
            ["to create", "to update", "to delete"],
            lists,
            changes,
        )
    }

    fn applied(sync: &'a RunSync) -> Self {
        let tally = &sync.summary;
        let target = &sync.destination;
        let (status, title) = if tally.is_complete() {
            (Status::Ready, "Applied")
        } else {
            (Status::Held, "Not all of it was applied")
        };
        let mut reasons = Vec::new();
        if !tally.is_complete() {
            reasons.push(run::tally(tally));
        }
        if let Some(error) = &sync.error {
            reasons.push(error.one_line());
        }
        let summary = Summary {
            create: tally.created,
            update: tally.updated,
            delete: tally.deleted,
            unchanged: 0,
            skipped: tally.skipped,
        };
        let changes = sync
            .entries
            .iter()
            .map(|entry| Item { op: &entry.op, entry: Some(entry), target })
            .collect();
        let lists = vec![("Done to the table itself", sync.steps.clone())];
        Self::new(
            &sync.name,
            Some(target),
            Verdict { status, title, reasons },
            summary,
            ["created", "updated", "deleted"],
            lists,
            changes,
        )
    }

    fn new(
        name: &'a str,
        target: Option<&Target>,
        verdict: Verdict,
        summary: Summary,
        words: [&'static str; 3],
        mut lists: Vec<(&'static str, Vec<String>)>,
        mut changes: Vec<Item<'a>>,
    ) -> Self {
        lists.retain(|(_, lines)| !lines.is_empty());
        // Removals come first because they matter most to a reviewer. Creates come last.
        changes.sort_by_key(|item| {
            (!item.op.action().removes(), item.op.action() == Action::Create, item.op.action())
        });
        let mut fields: IndexMap<&str, usize> = IndexMap::new();
        for item in &changes {
            let is_update = matches!(item.op.change, Change::Update { .. })
                && item.op.action() != Action::Detach;
            let is_planned_or_done = item.entry.is_none_or(|entry| entry.state == State::Done);
            if is_update && is_planned_or_done {
                for field in item.op.change.cells().fields() {
                    *fields.entry(item.field_name(field)).or_default() += 1;
                }
            }
        }
        fields.sort_by(|_, a, _, b| b.cmp(a));
        Self {
            name,
            place: target.and_then(plan::destination_label).unwrap_or_default(),
            verdict,
            summary,
            words,
            lists,
            fields: fields.into_iter().collect(),
            changes,
        }
    }
}

impl<'a> Item<'a> {
    /// The action's name, followed by the table's name if the op is not in the sync's own table.
    pub fn action(&self) -> String {
        match self.target.tables.iter().skip(1).find(|target| target.table.id == self.op.table) {
            Some(other) => format!("{} in {}", verb(self.op.action()), other.table.name),
            None => verb(self.op.action()).to_owned(),
        }
    }

    /// Why the op was not done, or else why it removes its record.
    pub fn result(&self) -> Option<String> {
        self.entry.and_then(run::remark).or_else(|| self.op.why.as_deref().map(str::to_owned))
    }

    /// Where a person can open the record, if it exists and its system has such pages.
    pub fn url(&self) -> Option<String> {
        static CONNECTORS: LazyLock<Registry> = LazyLock::new(connectors::built_in);
        let is_deleted = self.op.action() == Action::Delete
            && self.entry.is_some_and(|entry| entry.state == State::Done);
        let record: &RecordId =
            self.entry.and_then(Entry::record).or_else(|| self.op.change.record()?.id())?;
        if is_deleted {
            return None;
        }
        CONNECTORS.record_url(&self.target.address, self.op.table, record)
    }

    fn field_name(&self, field: crate::model::FieldId) -> &'a str {
        self.target
            .table(self.op.table)
            .and_then(|target| target.table.field(field))
            .map_or("a deleted field", |field| &field.name)
    }

    /// Each field's name, with the spans that show its change. Long values are cut unless `full` is set.
    pub fn cells(&self, full: bool) -> Vec<(&'a str, Vec<Span>)> {
        let fit = |text: String| if full { text } else { clip(&text, 120).into_owned() };
        let removed = |del| Span::Removed { del };
        let added = |ins| Span::Added { ins };
        let Some(target) = self.target.table(self.op.table) else { return Vec::new() };
        if let Change::Comment { text, .. } = &self.op.change {
            return vec![("Comment", vec![Span::Plain(fit(text.clone()))])];
        }
        let plain = |text: &str| Span::Plain(text.to_owned());
        let segment = |segment| match segment {
            Segment::Kept(text) => [Some(Span::Plain(text)), None],
            Segment::Changed(old, new) => {
                [(!old.is_empty()).then(|| removed(old)), (!new.is_empty()).then(|| added(new))]
            }
        };
        let cell = |(field, edit)| {
            let mut spans = match edit {
                Edit::Whole(text) => vec![Span::Plain(fit(text))],
                Edit::Replaced(old, new) => vec![removed(fit(old)), plain(" → "), added(fit(new))],
                Edit::Members(old, new) => {
                    let old = old.map(fit).map(removed);
                    let new = new.map(fit).map(added);
                    old.into_iter().chain([plain(" ")]).chain(new).collect()
                }
                Edit::SentAgain(names) => vec![Span::Plain(fit(names) + SENT_AGAIN)],
                Edit::Words(segments) => {
                    let segments = if full { segments } else { shortened(&segments) };
                    segments.into_iter().flat_map(segment).flatten().collect()
                }
            };
            spans.extend(cast_remark(self.op, target, field).map(plain));
            (self.field_name(field), spans)
        };
        edits(self.op, target).map(cell).collect()
    }
}
