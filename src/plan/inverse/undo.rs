//! Undoes each record's net change.

use std::collections::{HashMap, HashSet};

use super::net::Net;
use super::{Past, Present};
use crate::model::{
    Cells, Change, Comment, Field, FieldId, File, Key, Kind, Op, OpId, Origin, RecordId, Ref,
    RunId, Severity, SyncPlan, TableId, TargetTable, Value,
};
use crate::plan::reconcile;
use crate::text::list;

pub struct Undo<'a> {
    plans: &'a mut [SyncPlan],
    past: &'a [Past],
    present: &'a Present,
    nets: &'a [Net<'a>],
    force: bool,
    /// How to force it, for the messages.
    command: String,
    /// By sync, the tables as they are now.
    tables: HashMap<(usize, TableId), TargetTable>,
    /// The deleted records that come back, by their net.
    restored: HashMap<&'a RecordId, usize>,
    /// The created records that go.
    removed: HashSet<&'a RecordId>,
    /// By net, why something is kept.
    kept: HashMap<usize, Vec<String>>,
}

impl<'a> Undo<'a> {
    pub fn new(
        plans: &'a mut [SyncPlan],
        run: &RunId,
        past: &'a [Past],
        present: &'a Present,
        nets: &'a [Net<'a>],
        force: bool,
    ) -> Self {
        let targets = plans
            .iter()
            .enumerate()
            .flat_map(|(sync, plan)| plan.destination.iter().map(move |it| (sync, it)));
        let tables = targets
            .flat_map(|(sync, target)| {
                target.tables.iter().map(move |it| ((sync, it.table.id), it.clone()))
            })
            .collect();
        let command = format!("`revert {run} --force`");
        Self {
            plans,
            past,
            present,
            nets,
            force,
            command,
            tables,
            restored: HashMap::new(),
            removed: HashSet::new(),
            kept: HashMap::new(),
        }
    }

    pub fn plan(mut self) {
        self.choose_restored();
        self.choose_removed();
        let mut changes: Vec<Option<Change>> =
            (0..self.nets.len()).map(|at| self.change(at)).collect();
        self.link_from_one_side(&mut changes);
        for (at, (net, change)) in self.nets.iter().zip(changes).enumerate() {
            let kept = self
                .kept
                .remove(&at)
                .map(|reasons| format!("{}: {}", net.op.label(), reasons.join("; ")));
            self.plans[net.sync]
                .problems
                .extend(kept.iter().map(|message| Severity::Kept.problem(message)));
            let Some(change) = change else {
                self.plans[net.sync].summary.unchanged += usize::from(kept.is_none());
                continue;
            };
            let cells =
                self.present.records.get(net.record).map_or(change.cells(), |now| &now.cells);
            let mut key = self.table(at).key.key_of(cells);
            // The run's own key has names on its links.
            if key == net.op.key {
                key = net.op.key.clone();
            }
            let comments =
                net.deleted.and_then(Change::belongings).into_iter().flat_map(|it| &it.comments);
            let comments = comments.map(|comment| Change::Comment {
                record: self.new_record(at),
                text: quote(comment),
            });
            let comments: Vec<Change> =
                comments.filter(|_| self.restored.contains_key(net.record)).collect();
            let op = |origin, change| {
                Op::new(OpId(at as u32), net.op.table, key.clone(), origin, change)
            };
            let changes = &mut self.plans[net.sync].changes;
            changes.push(op(Origin::Revert, change));
            changes.extend(comments.into_iter().map(|comment| op(Origin::FollowUp, comment)));
        }
    }

    fn table(&self, at: usize) -> &TargetTable {
        &self.tables[&(self.nets[at].sync, self.nets[at].op.table)]
    }

    fn is_undone(&self, record: &RecordId, field: Option<FieldId>) -> bool {
        self.present.undone.contains(&(record.clone(), field))
    }

    fn choose_restored(&mut self) {
        let mut taken: HashMap<(usize, TableId), [HashSet<Key>; 2]> = HashMap::new();
        for (at, net) in self.nets.iter().enumerate() {
            let is_gone = net.deleted.is_some()
                && !net.was_created
                && !self.present.records.contains_key(net.record);
            if !is_gone || self.is_undone(net.record, None) {
                continue;
            }
            let identity = &self.table(at).key;
            let [same, alike] = taken.entry((net.sync, net.op.table)).or_insert_with(|| {
                let keys = || {
                    self.present
                        .records
                        .values()
                        .map(|now| identity.key_of(&now.cells))
                        .filter(|key| !key.is_blank())
                };
                [
                    keys().map(|key| identity.matching(&key)).collect(),
                    keys().map(|key| identity.resembling(&key)).collect(),
                ]
            });
            if same.contains(&identity.matching(&net.op.key)) {
                self.keep(
                    at,
                    "another record has its key now, so it is not brought back".to_owned(),
                );
            } else if alike.contains(&identity.resembling(&net.op.key)) && !self.force {
                self.keep(
                    at,
                    format!(
                        "another record has its key in other letter case; {} brings it back",
                        self.command
                    ),
                );
            } else {
                self.restored.insert(net.record, at);
            }
        }
    }

    /// A created record that someone has added to stays, and so do the created ones that it links to.
    fn choose_removed(&mut self) {
        let (nets, records) = (self.nets, &self.present.records);
        let own_links: HashSet<(&RecordId, &RecordId)> =
            nets.iter().flat_map(|net| net.linked().map(|other| (other, net.record))).collect();
        let is_due = |net: &Net<'_>| {
            net.was_created && records.contains_key(net.record) && !self.is_undone(net.record, None)
        };
        let mut due: HashMap<&RecordId, usize> = (0..nets.len())
            .filter(|at| is_due(&nets[*at]))
            .map(|at| (nets[at].record, at))
            .collect();
        let mut staying = Vec::new();
        for (at, net) in nets
            .iter()
            .enumerate()
            .filter(|(_, net)| due.contains_key(net.record) && !self.force)
            .collect::<Vec<_>>()
        {
            let is_edited = |field: &&Field| {
                let (now, stored) =
                    (records[net.record].cells.value(field.id), net.stored.value(field.id));
                match field.kind {
                    Kind::Links => now
                        .without(stored)
                        .flat_map(Value::links)
                        .filter_map(Ref::id)
                        .any(|it| !own_links.contains(&(net.record, it))),
                    Kind::Attachments => {
                        now.files().any(|file| !stored.files().any(|ours| is_same_file(file, ours)))
                    }
                    _ => now != stored,
                }
            };
            let mut edited: Vec<&str> = self
                .table(at)
                .table
                .writable()
                .filter(is_edited)
                .map(|field| field.name.as_str())
                .collect();
            edited.extend(
                records[net.record]
                    .comments
                    .filter(|count| *count > net.comments)
                    .map(|_| "a comment"),
            );
            if !edited.is_empty() {
                let reason =
                    format!("edited since ({}); {} deletes it", list(edited), self.command);
                self.keep(at, reason);
                staying.push(at);
                due.remove(net.record);
            }
        }
        while let Some(at) = staying.pop() {
            for needed in
                nets[at].linked().filter_map(|other| due.remove(other)).collect::<Vec<_>>()
            {
                self.keep(needed, format!("{}, which stays, links to it", nets[at].op.label()));
                staying.push(needed);
            }
        }
        self.removed = due.into_keys().collect();
    }

    fn change(&mut self, at: usize) -> Option<Change> {
        let net = &self.nets[at];
        match (net.deleted, self.present.records.get(net.record).map(|now| &now.cells)) {
            (Some(deleted), _) if self.restored.contains_key(net.record) => {
                let mut cells = deleted.cells().clone();
                for (field, before) in net.before.iter() {
                    let others =
                        Value::set(cells.value(field).without(net.stored.value(field)).cloned());
                    let is_links = self.table(at).table.kind(field) == Some(Kind::Links);
                    cells.set(field, if is_links { before.union(&others) } else { before.clone() });
                }
                let cells = self.restorable(at, cells).filter(|_, value| !value.is_empty());
                Some(Change::Create { cells, restores: Some(net.record.clone()) })
            }
            (_, Some(now)) if self.removed.contains(net.record) => Some(Change::delete(
                Ref::Id(net.record.clone()),
                self.pick(now, self.table(at).table.writable_ids()),
            )),
            _ if net.was_created
                || net.before.fields().all(|field| self.is_undone(net.record, Some(field))) =>
            {
                None
            }
            (_, Some(now)) => self.update(at, now),
            (Some(_), None) => None,
            (None, None) => {
                self.keep(at, "deleted since".to_owned());
                None
            }
        }
    }

    fn update(&mut self, at: usize, now: &Cells) -> Option<Change> {
        let net = &self.nets[at];
        let due = net.before.clone().filter(|field, _| !self.is_undone(net.record, Some(field)));
        let is_by_member = |field| {
            matches!(self.table(at).table.kind(field), Some(Kind::Links | Kind::Attachments))
        };
        let whole = due.clone().filter(|field, _| !is_by_member(field));
        let taken = due.iter().filter(|(field, _)| is_by_member(*field));
        let taken: Cells = taken
            .map(|(field, value)| {
                (field, Value::set(value.without(net.stored.value(field)).cloned()))
            })
            .collect();

        let (whole, taken) = (self.restorable(at, whole), self.restorable(at, taken));
        let verdict = reconcile(&net.stored, &whole, now);
        let mut conflicts = verdict.conflicts;
        let forced = conflicts.iter().copied().filter(|_| self.force);
        let mut after = whole.pick(verdict.pending.iter().copied().chain(forced));
        for (field, taken) in taken.iter() {
            let (before, stored, now) =
                (net.before.value(field), net.stored.value(field), now.value(field));
            let added: Vec<&Value> = stored.without(before).collect();
            let is_added = |item: &&Value| {
                added.iter().any(|ours| is_same(item, ours) && !before.items().contains(item))
            };
            let (ours, rest): (Vec<&Value>, Vec<&Value>) = now.items().iter().partition(is_added);
            // Someone has put something else in the place of what the run put there.
            let is_replaced = !added.is_empty()
                && ours.is_empty()
                && now.without(before).next().is_some()
                && !taken.is_empty();
            if is_replaced {
                conflicts.push(field);
            }
            let rest: Vec<&Value> = rest
                .into_iter()
                .filter(|item| !is_replaced || before.items().contains(item))
                .collect();
            let back =
                taken.items().iter().filter(|item| !rest.iter().any(|there| is_same(there, item)));
            let mut wanted: Vec<Value> = rest.iter().copied().chain(back).cloned().collect();
            // In the order that they had, with the later ones last.
            wanted.sort_by_cached_key(|item| {
                before.items().iter().position(|old| is_same(old, item)).unwrap_or(usize::MAX)
            });
            let wanted = Value::set(wanted);
            if wanted != *now && (!is_replaced || self.force) {
                after.set(field, wanted);
            }
        }
        if !conflicts.is_empty() && !self.force {
            let names = list(conflicts.iter().map(|field| self.table(at).table.field_name(field)));
            self.keep(at, format!("edited since ({names}); {} overwrites the edit", self.command));
        }
        (!after.is_empty()).then(|| Change::Update {
            record: Ref::Id(net.record.clone()),
            before: self.pick(now, after.fields()),
            after,
        })
    }

    /// The cells in the form that writes them back. What the table can no longer take is left out and reported.
    fn restorable(&mut self, at: usize, cells: Cells) -> Cells {
        let (net, now) = (&self.nets[at], &self.table(at).table);
        let then = self.past[net.sync].target.table(net.op.table).map_or(now, |it| &it.table);
        let (mut restored, mut lost) = (Vec::new(), Vec::new());
        for (id, value) in cells.iter().filter(|(id, _)| then.kind(*id) != Some(Kind::Computed)) {
            let mut lose = |value: &Value| lost.push(format!("{} = {value}", then.field_name(&id)));
            match now.field(id).filter(|field| then.kind(id) == Some(field.kind)) {
                Some(field) if field.kind.is_set() => {
                    let members = value.items().iter().filter_map(|item| {
                        self.member(field, item).unwrap_or_else(|()| {
                            lose(item);
                            None
                        })
                    });
                    restored.push((id, Value::set(members)));
                }
                Some(field) if field.unknown_options(value).next().is_none() => {
                    restored.push((id, value.clone()))
                }
                _ if value.is_empty() => {}
                _ => lose(value),
            }
        }
        if !lost.is_empty() {
            self.keep(at, format!("cannot restore {}", list(lost)));
        }
        restored.into_iter().collect()
    }

    /// `None` for a link to a record that this revert removes; an error for what is lost.
    fn member(&self, field: &Field, item: &Value) -> Result<Option<Value>, ()> {
        match item {
            Value::File(file) if file.source.is_some() => {
                Ok(Some(File { id: None, download: None, ..(**file).clone() }.into()))
            }
            Value::File(_) => Err(()),
            Value::Link(link) => match link.to.id().ok_or(())? {
                id if self.removed.contains(id) => Ok(None),
                id if self.present.linked.contains_key(id) => Ok(Some(self.named(item))),
                id => self
                    .restored
                    .get(id)
                    .map(|at| Some(Value::link(self.new_record(*at), &self.nets[*at].op.label())))
                    .ok_or(()),
            },
            _ if field.unknown_options(item).next().is_some() => Err(()),
            _ => Ok(Some(item.clone())),
        }
    }

    /// `value` with a name on each link that is known.
    fn named(&self, value: &Value) -> Value {
        match value {
            Value::Set(items) => Value::set(items.iter().map(|item| self.named(item))),
            Value::Link(link) => {
                let name = link.to.id().and_then(|id| self.present.linked.get(id));
                name.map_or_else(|| value.clone(), |name| Value::link(link.to.clone(), name))
            }
            other => other.clone(),
        }
    }

    fn pick(&self, cells: &Cells, fields: impl IntoIterator<Item = FieldId>) -> Cells {
        fields.into_iter().map(|field| (field, self.named(cells.value(field)))).collect()
    }

    fn new_record(&self, at: usize) -> Ref {
        Ref::new(&self.plans[self.nets[at].sync].name, OpId(at as u32))
    }

    /// Between two restored records a link is written on one side only, and the server fills in the
    /// other. That spares a call, and neither side can then overwrite the other with a partial list.
    fn link_from_one_side(&self, changes: &mut [Option<Change>]) {
        let mut moves = Vec::new();
        for (at, change) in changes.iter_mut().enumerate() {
            let Some(Change::Create { cells, .. }) = change else { continue };
            for (field, inverse) in self
                .table(at)
                .table
                .fields
                .iter()
                .filter_map(|it| Some((it.id, it.details.linked?.inverse?)))
            {
                let rank = |at: usize, id: FieldId| {
                    let single = self
                        .table(at)
                        .table
                        .field(id)
                        .and_then(|it| it.details.linked)
                        .is_some_and(|it| it.single);
                    (self.table(at).key.fields.contains(&id), single, id)
                };
                let other =
                    |link: &Value| link.links().find_map(Ref::as_new).map(|new| new.op.0 as usize);
                let moves_over = |link: &&Value| {
                    other(link).is_some_and(|other| {
                        !rank(at, field).0 && rank(other, inverse) > rank(at, field)
                    })
                };
                let (moved, kept): (Vec<&Value>, Vec<&Value>) =
                    cells.value(field).items().iter().partition(moves_over);
                let back = Value::link(self.new_record(at), &self.nets[at].op.label());
                moves.extend(
                    moved.into_iter().filter_map(other).map(|other| (other, inverse, back.clone())),
                );
                cells.set(field, Value::set(kept.into_iter().cloned().collect::<Vec<_>>()));
            }
            *cells = std::mem::take(cells).filter(|_, value| !value.is_empty());
        }
        for (at, field, link) in moves {
            if let Some(Change::Create { cells, .. }) = &mut changes[at] {
                cells.set(field, cells.value(field).union(&link));
            }
        }
    }

    fn keep(&mut self, at: usize, reason: String) {
        self.kept.entry(at).or_default().push(reason);
    }
}

/// A restored comment is by the token's user, so its text has to say whose it was. One that was
/// restored before says so already.
fn quote(Comment { author, written_at, text }: &Comment) -> String {
    const OPENING: &str = "Restored comment by ";
    if text.starts_with(OPENING) {
        return text.clone();
    }
    format!("{OPENING}{author}, {}:\n{text}", written_at.strftime("%Y-%m-%d %H:%M:%S UTC"))
}

fn is_same(a: &Value, b: &Value) -> bool {
    a.as_file().zip(b.as_file()).map_or(a == b, |(a, b)| is_same_file(a, b))
}

/// A file that a revert has brought back has a new id.
fn is_same_file(a: &File, b: &File) -> bool {
    a == b || a.resembles(b)
}
