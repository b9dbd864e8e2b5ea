//! Holds everything that happens to the tables against the plans and the journal.

use std::collections::{BTreeMap, HashSet};

use rowplan::model::{Action, Entry, Plan, State, Value};
use rowplan::{Approval, Stored};
use serde_json::Value as Json;

use crate::count;
use crate::setup::MAIN;
use crate::world::World;

#[derive(Default)]
pub struct Audit {
    last: BTreeMap<String, Json>,
    /// What approved plans have shown that they would remove: a record's id with nothing, or with a text.
    shown: HashSet<(String, Option<String>)>,
    /// The records that the engine has made, as they were first seen.
    created: Vec<Json>,
    /// The texts, files and comments that the engine has removed, each after its record's id.
    pub removed: Vec<(String, String)>,
    /// The records that people have deleted, in order.
    pub deleted_by_people: Vec<Json>,
    /// What people have typed, and the engine has not removed since.
    typed: HashSet<String>,
    /// Whether the engine is applying a revert that has to keep all of that.
    pub keeps_edits: bool,
}

impl Audit {
    /// Takes the tables as they are, after one edit by a person.
    pub fn accept(&mut self, state: BTreeMap<String, Json>) {
        let known: HashSet<String> = self.last.values().flat_map(values).collect();
        let is_typed = |value: &String| {
            ["typed", "note", "comment"].iter().any(|start| value.starts_with(start))
        };
        self.typed.extend(
            state
                .values()
                .flat_map(values)
                .filter(|value| is_typed(value) && !known.contains(value)),
        );
        let last = std::mem::replace(&mut self.last, state);
        let deleted = last.into_iter().filter(|(id, _)| !self.last.contains_key(id));
        self.deleted_by_people.extend(deleted.map(|(_, record)| record));
    }

    pub fn approve(&mut self, plan: &Plan, approval: Approval) {
        let approved = plan.syncs.iter().filter(|sync| approval.covers(sync));
        for op in approved.flat_map(|sync| &sync.changes) {
            let Some(record) = op.change.record().map(ToString::to_string) else { continue };
            self.shown.extend((op.action() == Action::Delete).then(|| (record.clone(), None)));
            let before = op.change.before().into_iter().flat_map(|cells| cells.iter());
            self.shown.extend(before.map(|(_, value)| (record.clone(), Some(value.to_string()))));
        }
    }
}

/// The texts, the names of the files and the comments of a record.
pub fn values(record: &Json) -> Vec<String> {
    let files =
        record["fields"]["Files"].as_array().into_iter().flatten().map(|file| &file["filename"]);
    let texts = ["SKU", "Name", "Note", "Title"].iter().map(|field| &record["fields"][field]);
    let comments = record["comments"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|text| text.as_str()?.lines().last());
    texts.chain(files).filter_map(Json::as_str).chain(comments).map(str::to_owned).collect()
}

impl World {
    /// Checks what the engine has done since the last look.
    pub fn observe(&mut self) {
        let (now, mut keys) = (self.state(), HashSet::new());
        for (id, record) in &now {
            let key = record["fields"]
                .get("Title")
                .or(record["fields"].get("SKU").filter(|_| self.setup.has_key));
            self.check(key.is_none_or(|key| keys.insert(key)), || {
                format!("the key {key:?} is doubled")
            });
            let values = values(record);
            self.check(values.iter().collect::<HashSet<_>>().len() == values.len(), || {
                format!("something is doubled in {record}")
            });
            self.audit.created.extend((!self.audit.last.contains_key(id)).then(|| record.clone()));
        }
        for (id, old) in std::mem::take(&mut self.audit.last) {
            let was_shown = |what: Option<&str>| {
                self.audit.shown.contains(&(id.clone(), what.map(str::to_owned)))
            };
            self.check(now.contains_key(&id) || was_shown(None), || {
                format!("{old} was deleted unplanned")
            });
            let kept = now.get(&id).map(values).unwrap_or_default();
            let name = old["fields"]["Name"]
                .as_str()
                .filter(|name| !kept.iter().any(|other| other == name));
            self.check(name.is_none() || was_shown(name), || {
                format!("no plan showed the name that was removed from {old}")
            });

            for value in values(&old).into_iter().filter(|value| !kept.contains(value)) {
                let was_typed = self.audit.typed.remove(&value);
                self.check(!(was_typed && self.audit.keeps_edits), || {
                    format!("a revert removed a person's `{value}` from {old}")
                });
                self.audit.removed.push((id.clone(), value));
            }
        }
        self.audit.last = now;
    }

    /// Once all is settled, the journal has every record that was made and every value that was
    /// removed, each in an entry that is done.
    pub fn audit_journal(&self) {
        let engine = self.engine(MAIN);
        let entries = |run: String| match engine.show(&run).unwrap() {
            Stored::Run(run) => run.syncs.into_iter().flat_map(|sync| sync.entries),
            Stored::Plan(_) => unreachable!("{run} is a run"),
        };
        let (done, others): (Vec<Entry>, Vec<Entry>) =
            self.runs().into_iter().flat_map(entries).partition(|entry| entry.state == State::Done);
        let in_doubt =
            others.iter().find(|entry| matches!(entry.state, State::Sending | State::Uncertain));
        self.check(in_doubt.is_none(), || format!("{in_doubt:?} was never settled"));
        let of = |id: &str| -> Vec<&Entry> {
            done.iter()
                .filter(|entry| entry.record().is_some_and(|record| record.as_str() == id))
                .collect()
        };

        for entry in done.iter().filter(|entry| entry.op.action() == Action::Create) {
            let id = entry.record().unwrap().as_str();
            self.check(self.audit.created.iter().any(|record| record["id"] == id), || {
                format!("a person's record counts as the run's: {}", serde_json::json!(entry))
            });
        }
        for record in &self.audit.created {
            let id = record["id"].as_str().unwrap();
            let makers = of(id).iter().filter(|entry| entry.op.action() == Action::Create).count();
            let lives = self.audit.created.iter().filter(|other| other["id"] == id);
            let (times, traceless) = (
                lives.clone().count(),
                lives.filter(|life| self.left_no_trace(life, &others)).count(),
            );
            count("creates in doubt that a person deleted", usize::from(makers < times));
            self.check(makers <= times && times <= makers + traceless, || {
                format!("{makers} entries made {record}")
            });
        }
        for (id, value) in &self.audit.removed {
            let has = |entry: &&Entry| {
                let cells = entry
                    .op
                    .change
                    .before()
                    .into_iter()
                    .flat_map(|cells| cells.iter())
                    .flat_map(|(_, cell)| cell.items());
                let mut comments = entry
                    .op
                    .change
                    .belongings()
                    .into_iter()
                    .flat_map(|belongings| &belongings.comments);
                let can_return =
                    |item: &&Value| item.as_file().is_none_or(|file| file.source.is_some());
                cells.filter(can_return).any(|item| item.to_string() == *value)
                    || comments.any(|comment| comment.text.ends_with(value))
            };
            self.check(of(id).iter().any(has), || {
                format!("`{value}` of {id} is in no entry: {}", serde_json::json!(of(id)))
            });
        }
    }

    /// A create whose reply was lost, and whose record a person deleted before anything could look for
    /// it, cannot be told from one that never arrived. The journal still has to hold what was sent.
    fn left_no_trace(&self, record: &Json, unfinished: &[Entry]) -> bool {
        let was_sent = |entry: &Entry| {
            let texts = entry.op.change.cells().iter().filter_map(|(_, value)| value.as_text());
            entry.op.action() == Action::Create
                && entry.reason.is_some()
                && texts.into_iter().all(|text| values(record).iter().any(|value| value == text))
        };
        self.audit.deleted_by_people.iter().any(|deleted| deleted["id"] == record["id"])
            && unfinished.iter().any(was_sent)
    }
}
