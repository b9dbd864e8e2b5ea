//! Turns matched rows and records into changes.

use std::collections::HashSet;

use super::directory::Directories;
use super::draft::{Draft, Held, Part, Place};
use super::files::{FileCell, NextFiles};
use super::{checks, learning, remarks};
use crate::mapping::{DesiredRow, without_mentions};
use crate::model::{
    Action, Cells, Change, FieldId, FileNews, Identity, Key, KeyCase, Kind, Location, Memory, Op,
    OpId, Origin, Ref, Severity, SyncPlan, TargetTable, Value,
};
use crate::spec::{Identify, OnMatch, OnMissing, OnNew};

/// Each plan has its rows' changes in the source's order, then those of missing records by key.
pub fn diff(draft: &mut Draft<'_>, directories: &Directories) -> (Vec<SyncPlan>, FileNews) {
    let mut file_news = FileNews::default();
    let mut plans: Vec<SyncPlan> = draft.parts.iter().map(|part| part.plan.clone()).collect();
    let creates: Vec<Vec<Cells>> = draft.parts.iter_mut().map(take_creates).collect();
    for ((part, plan), creates) in
        draft.parts.iter().zip(&mut plans).zip(creates).filter(|((part, _), _)| !part.is_blocked())
    {
        plan.changes.reserve_exact(creates.len());
        let (pool, memory) = (draft.pool(part), draft.memory);
        let mut differ = Differ {
            part,
            plan,
            creates: creates.into_iter(),
            pool,
            memory,
            directories,
            file_news: &mut file_news,
        };
        (0..part.places.len()).for_each(|row| differ.row(row));
        differ.missing();
        differ.count_filled();
        remarks::remark(part, pool, plan);
        plan.basis.suspicions = checks::run(part, pool, plan);
        learning::learn(part, plan);
    }
    add_linked_records(draft, &mut plans);
    (plans, file_news)
}

/// The cells of the valid rows that become records. They are moved, or a first load would hold each twice.
fn take_creates(part: &mut Part<'_>) -> Vec<Cells> {
    let rows = part.desired.rows.iter_mut().zip(&part.places);
    let new = rows.filter(|(row, place)| row.is_valid() && **place == Place::New);
    new.map(|(row, _)| std::mem::take(&mut row.cells).filter(|_, value| !value.is_empty()))
        .collect()
}

struct Differ<'d> {
    part: &'d Part<'d>,
    creates: std::vec::IntoIter<Cells>,
    plan: &'d mut SyncPlan,
    pool: &'d [Held],
    memory: &'d Memory,
    directories: &'d Directories,
    file_news: &'d mut FileNews,
}

impl Differ<'_> {
    fn row(&mut self, index: usize) {
        let (part, row) = (self.part, &self.part.desired.rows[index]);
        if let Some(left_out) = &row.left_out {
            return self.leave_out(row, left_out.severity, &left_out.reason);
        }
        let change = match (part.places[index], row.intent.matched, row.intent.new) {
            (Place::New, ..) => {
                self.creates.next().map(|cells| Change::Create { cells, restores: None })
            }
            (Place::Held(held), OnMatch::Update, _) => self.update(index, &self.pool[held]),
            (Place::Held(held), OnMatch::Delete, _) if part.may_remove(&self.pool[held]) => {
                Some(self.delete(&self.pool[held]))
            }
            (Place::Held(_), OnMatch::Delete, _) => {
                return self.leave_out(row, Severity::Skip, "its record is not in the view");
            }
            (Place::Nowhere, _, OnNew::Skip) => {
                return self.leave_out(row, Severity::Skip, "no record has this key");
            }
            _ => None,
        };
        let Some(change) = change else {
            self.plan.summary.unchanged += 1;
            return;
        };
        let key = match part.places[index] {
            Place::Held(held) => self.key(&self.pool[held]),
            _ => part.job.target.key.key_of(change.cells()),
        };
        let casts = row
            .casts
            .iter()
            .copied()
            .filter(|field| change.cells().get(*field).is_some())
            .collect();
        let op = Op::new(OpId(index as u32), part.job.target.table.id, key, Origin::Row, change);
        let why = (op.action() == Action::Delete)
            .then(|| format!("row {} asks for it", row.number).into());
        self.plan.changes.push(Op { row: Some(row.number), why, casts, ..op });
    }

    fn count_filled(&mut self) {
        let basis = &mut self.plan.basis;
        for field in basis.cleared.keys() {
            let matched = self.part.rows_to(OnMatch::Update).map(|(_, at)| &self.pool[at]);
            let filled = matched.filter(|record| !record.cells.value(*field).is_empty());
            basis.filled.insert(*field, filled.count());
        }
    }

    fn update(&mut self, index: usize, held: &Held) -> Option<Change> {
        let (part, mut after) = (self.part, Vec::new());
        self.plan.basis.matched += 1;
        for (field, wanted) in part.wanted(index, self.pool) {
            let now = held.cells.value(field);
            // A key's cells match already, and stay as the table spells them. What another sync
            // puts into a new record has been checked to agree.
            if wanted == now
                || (part.job.each.is_none() && part.job.target.key.fields.contains(&field))
                || (held.maker.is_some() && !now.is_empty())
            {
                continue;
            }
            let wanted = match (wanted, now) {
                _ if wanted.files().next().is_some() => self.next_files(index, held, field, wanted),
                // A write replaces the whole cell, and a row with only coordinates says nothing of the address.
                (Value::Location(wanted), Value::Location(now)) if wanted.postal.is_none() => {
                    Value::Location(Box::new(Location { postal: now.postal.clone(), ..**wanted }))
                }
                _ => wanted.clone(),
            };
            if !self.is_stored_form(field, &wanted, now) {
                if wanted.is_empty() && !part.desired.denied.contains(&field) {
                    *self.plan.basis.cleared.entry(field).or_default() += 1;
                }
                after.push((field, wanted));
            }
        }
        let after: Cells = after.into_iter().collect();
        (!after.is_empty()).then(|| Change::Update {
            record: held.id.clone(),
            before: self.seen(held, after.fields()),
            after,
        })
    }

    /// Whether `now` is what the server makes of `wanted`.
    fn is_stored_form(&self, field: FieldId, wanted: &Value, now: &Value) -> bool {
        match (wanted, now) {
            _ if self.memory.stored(field, wanted) == now => true,
            (Value::Barcode(_) | Value::Url(_) | Value::Shape(_) | Value::Location(_), _) => {
                now.fulfils(wanted)
            }
            (Value::Text(wanted), Value::Text(now)) => {
                let rule = self.part.job.rule(field);
                let now = match rule.and_then(|rule| rule.settings.remove_mentions) {
                    Some(false) => now.as_str().into(),
                    // Writing the plain name would only cost the cell its mention.
                    _ => without_mentions(now),
                };
                let bullets = |text: &str| format!("\n{text}").replace("\n* ", "\n- ");
                now == **wanted
                    || (rule.is_some_and(|it| it.field.kind == Kind::RichText)
                        && bullets(wanted) == bullets(&now))
            }
            _ => false,
        }
    }

    fn next_files(&mut self, index: usize, held: &Held, field: FieldId, wanted: &Value) -> Value {
        let cell = FileCell {
            record: held.id.id(),
            field,
            now: held.cells.value(field),
            memory: self.memory,
            is_unattended: self.part.is_unattended,
        };
        let NextFiles { value, remarks } = cell.next(wanted, self.file_news);
        for (severity, remark) in remarks {
            let (row, field) = (
                self.part.desired.rows[index].number,
                self.part.job.target.table.field_name(&field),
            );
            let message = format!("row {row} ({}): in {field}, {remark}", self.part.label(held));
            self.plan.problems.push(severity.problem(message));
        }
        value
    }

    fn missing(&mut self) {
        let (part, marks) = (self.part, &self.part.desired.marks);
        let removable = |held: &&Held| held.maker.is_none() && part.may_remove(held);
        if part.job.policy.may_remove() {
            self.plan.basis.deletable =
                part.matcher.identified().map(|at| &self.pool[at]).filter(removable).count();
        }
        if part.job.policy.missing == OnMissing::Mark && part.job.target.view.is_none() {
            self.plan.basis.marked = Some(0);
        }
        let mut missing: Vec<(Key, &Held, usize)> = (part.missing())
            .filter(|at| removable(&&self.pool[*at]))
            .map(|at| (self.key(&self.pool[at]), &self.pool[at], at))
            .collect();
        missing.sort_by(|a, b| (&a.0, &a.1.id).cmp(&(&b.0, &b.1.id)));
        for (number, (key, held, at)) in missing.into_iter().enumerate() {
            let after = marks
                .clone()
                .filter(|field, mark| self.memory.stored(field, mark) != held.cells.value(field));
            let change = match part.job.policy.missing {
                OnMissing::Mark if after.is_empty() => {
                    self.plan.basis.deletable -= 1;
                    self.plan.basis.marked = self.plan.basis.marked.map(|marked| marked + 1);
                    continue;
                }
                OnMissing::Mark => Change::Update {
                    record: held.id.clone(),
                    before: self.seen(held, after.fields()),
                    after,
                },
                _ => self.delete(held),
            };
            let id = OpId((part.places.len() + part.stubs.len() + number) as u32);
            let row = part.filtered.get(&at).copied();
            let why = match (row, &part.job.policy.identify) {
                (Some(row), _) => format!("row {row} does not pass `where`").into(),
                (None, Identify::Content) if part.desired.filtered > 0 => {
                    "no row that passes `where` has its content".into()
                }
                (None, Identify::Content) => "no row has its content".into(),
                (None, _) => "not in the source".into(),
            };
            let op = Op::new(id, part.job.target.table.id, key, Origin::Missing, change);
            self.plan.changes.push(Op { row, why: Some(why), ..op });
        }
    }

    fn delete(&self, held: &Held) -> Change {
        Change::delete(held.id.clone(), self.seen(held, self.part.desired.fields.iter().copied()))
    }

    /// The record's cells, with a name on each link.
    fn seen(&self, held: &Held, fields: impl Iterator<Item = FieldId>) -> Cells {
        let cell = |field| {
            let value = held.cells.value(field);
            let link = value.links().next().and_then(|_| self.part.job.rule(field)?.link.as_ref());
            match link.and_then(|link| self.directories.get(&link.by.id)) {
                Some(directory) => {
                    (field, Value::set(value.links().map(|record| directory.link(record))))
                }
                None => (field, value.clone()),
            }
        };
        fields.map(cell).collect()
    }

    fn key(&self, held: &Held) -> Key {
        let identity = &self.part.job.target.key;
        identity.key_of(&self.seen(held, identity.fields.iter().copied()))
    }

    fn leave_out(&mut self, row: &DesiredRow, severity: Severity, reason: &str) {
        let key = self.part.job.target.key.key_of(&row.cells);
        let key = if row.has_sound_key() && !key.is_blank() {
            format!(" ({key})")
        } else {
            String::new()
        };
        self.plan.problems.push(severity.problem(format!("row {}{key}: {reason}", row.number)));
    }
}

/// Adds the missing linked records that some change still needs.
fn add_linked_records(draft: &Draft<'_>, plans: &mut [SyncPlan]) {
    let needed = plans.iter().flat_map(|plan| &plan.changes).flat_map(Op::new_records);
    let needed: HashSet<Ref> = needed.map(|new| Ref::New(new.clone())).collect();
    for (part, plan) in draft.parts.iter().zip(plans) {
        for (table, at) in &part.stubs {
            let Held { id, cells, .. } = &draft.pools[table][*at];
            let link = part
                .job
                .rules
                .iter()
                .filter_map(|rule| rule.link.as_ref())
                .find(|it| cells.get(it.by.id).is_some());
            let (Some(link), Some(new), Some(target), true) =
                (link, id.as_new(), &mut plan.destination, needed.contains(id))
            else {
                continue;
            };
            if target.table(*table).is_none() {
                let key = Identity { fields: vec![link.by.id], case: Some(KeyCase::Insensitive) };
                target.tables.push(TargetTable { table: link.table.clone(), key, view: None });
            }
            let key = target.table(*table).map(|it| it.key.key_of(cells)).unwrap_or_default();
            let change = Change::Create { cells: cells.clone(), restores: None };
            plan.changes.push(Op::new(new.op, *table, key, Origin::Link, change));
        }
    }
}
