//! A plan or a run as a document, which Markdown and HTML each set in their own way.

use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Serialize;

use super::changes::verb;
use super::edit::{Edit, SENT_AGAIN, Stretch, edits, shortened};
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
    /// What to type next, and to what end.
    pub command: Option<(&'static str, String)>,
    /// What `show` takes.
    pub id: &'a str,
    pub syncs: Vec<SyncReview<'a>>,
}

#[derive(Serialize)]
pub struct SyncReview<'a> {
    pub name: &'a str,
    pub place: String,
    pub verdict: Verdict,
    pub summary: Summary,
    /// How the summary's three counts are worded.
    pub words: [&'static str; 3],
    /// A title, and its lines.
    pub lists: Vec<(&'static str, Vec<String>)>,
    /// How many records have each field changed, the most first.
    pub fields: Vec<(&'a str, usize)>,
    #[serde(skip)]
    pub changes: Vec<Item<'a>>,
}

#[derive(Serialize)]
pub struct Verdict {
    pub status: Status,
    pub title: &'static str,
    pub reasons: Vec<String>,
}

pub struct Item<'a> {
    pub op: &'a Op,
    entry: Option<&'a Entry>,
    target: &'a Target,
}

/// A piece of a cell: one that stays, goes or comes.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Span {
    Plain(String),
    Removed { del: String },
    Added { ins: String },
}

impl<'a> Review<'a> {
    /// `program` starts a command that the reader can paste.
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
                .filter(|it| test(it.severity))
                .map(|it| it.detail.one_line())
                .collect()
        };
        let (title, reasons) = match sync.status {
            Status::Ready => ("Ready: within its guardrails", Vec::new()),
            Status::Held => ("Held: it needs a person's approval", lines(Severity::holds)),
            Status::Blocked => ("Blocked: it cannot be applied", lines(|it| it == Severity::Error)),
        };
        let own = sync.destination.as_ref().and_then(|it| it.tables.first());
        let options = own.iter().flat_map(|own| {
            sync.new_options.iter().map(|it| {
                format!("add the option {} to {}", it.name, own.table.field_name(&it.field))
            })
        });
        let lists = vec![
            (
                "A revert cannot take these back",
                sync.steps.iter().map(ToString::to_string).chain(options).collect(),
            ),
            ("Warnings", lines(|severity| severity == Severity::Warning)),
            ("Left out", lines(Severity::leaves_out)),
            ("Notes", lines(|it| it == Severity::Note)),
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
            (sync.summary, ["to create", "to update", "to delete"]),
            lists,
            changes,
        )
    }

    fn applied(sync: &'a RunSync) -> Self {
        let (tally, target) = (&sync.summary, &sync.destination);
        let (status, title) = if tally.is_complete() {
            (Status::Ready, "Applied")
        } else {
            (Status::Held, "Not all of it was applied")
        };
        let reasons = (!tally.is_complete())
            .then(|| run::tally(tally))
            .into_iter()
            .chain(sync.error.as_ref().map(|it| it.one_line()))
            .collect();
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
            (summary, ["created", "updated", "deleted"]),
            lists,
            changes,
        )
    }

    fn new(
        name: &'a str,
        target: Option<&Target>,
        verdict: Verdict,
        (summary, words): (Summary, [&'static str; 3]),
        mut lists: Vec<(&'static str, Vec<String>)>,
        mut changes: Vec<Item<'a>>,
    ) -> Self {
        lists.retain(|(_, lines)| !lines.is_empty());
        // What is taken away matters most to a reviewer.
        changes.sort_by_key(|item| {
            (!item.op.action().removes(), item.op.action() == Action::Create, item.op.action())
        });
        let mut fields: IndexMap<&str, usize> = IndexMap::new();
        for item in changes.iter().filter(|it| {
            matches!(it.op.change, Change::Update { .. })
                && it.op.action() != Action::Detach
                && it.entry.is_none_or(|it| it.state == State::Done)
        }) {
            item.op
                .change
                .cells()
                .fields()
                .for_each(|field| *fields.entry(item.field_name(field)).or_default() += 1);
        }
        fields.sort_by(|_, a, _, b| b.cmp(a));
        Self {
            name,
            place: target.and_then(plan::place).unwrap_or_default(),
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
    /// With its table, if that is not the sync's own.
    pub fn action(&self) -> String {
        match self.target.tables.iter().skip(1).find(|it| it.table.id == self.op.table) {
            Some(other) => format!("{} in {}", verb(self.op.action()), other.table.name),
            None => verb(self.op.action()).to_owned(),
        }
    }

    /// Why it was not done, or else why it removes its record.
    pub fn result(&self) -> Option<String> {
        self.entry.and_then(run::remark).or_else(|| self.op.why.as_deref().map(str::to_owned))
    }

    /// Where a person can open the record, if it exists and its system has such pages.
    pub fn url(&self) -> Option<String> {
        static CONNECTORS: LazyLock<Registry> = LazyLock::new(connectors::built_in);
        let is_deleted = self.op.action() == Action::Delete
            && self.entry.is_some_and(|it| it.state == State::Done);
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
            .and_then(|it| it.table.field(field))
            .map_or("a deleted field", |it| &it.name)
    }

    /// Each field with what happens in it. Unless `full`, long values are cut.
    pub fn cells(&self, full: bool) -> Vec<(&'a str, Vec<Span>)> {
        let fit = |text: String| if full { text } else { clip(&text, 120).into_owned() };
        let (removed, added) = (|del| Span::Removed { del }, |ins| Span::Added { ins });
        let Some(target) = self.target.table(self.op.table) else { return Vec::new() };
        if let Change::Comment { text, .. } = &self.op.change {
            return vec![("Comment", vec![Span::Plain(fit(text.clone()))])];
        }
        let plain = |text: &str| Span::Plain(text.to_owned());
        let stretch = |stretch| match stretch {
            Stretch::Kept(text) => [Some(Span::Plain(text)), None],
            Stretch::Changed(old, new) => {
                [(!old.is_empty()).then(|| removed(old)), (!new.is_empty()).then(|| added(new))]
            }
        };
        let cell = |(field, edit)| {
            let mut spans = match edit {
                Edit::Whole(text) => vec![Span::Plain(fit(text))],
                Edit::Replaced(old, new) => vec![removed(fit(old)), plain(" → "), added(fit(new))],
                Edit::Members(old, new) => {
                    let (old, new) = (old.map(fit).map(removed), new.map(fit).map(added));
                    old.into_iter().chain([plain(" ")]).chain(new).collect()
                }
                Edit::SentAgain(names) => vec![Span::Plain(fit(names) + SENT_AGAIN)],
                Edit::Words(all) => {
                    let all = if full { all } else { shortened(&all) };
                    all.into_iter().flat_map(stretch).flatten().collect()
                }
            };
            spans.extend(self.op.casts.contains(&field).then(|| plain(" (cast)")));
            (self.field_name(field), spans)
        };
        edits(self.op, target).map(cell).collect()
    }
}
