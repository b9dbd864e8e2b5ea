//! Turns matched rows and records into changes.

use std::collections::HashSet;

use super::candidate::{CandidateRecord, RowMatch};
use super::directory::Directories;
use super::draft::{Draft, SyncDraft};
use super::files::{FileCell, NextFiles};
use super::{checks, learning, remarks};
use crate::mapping::DesiredRow;
use crate::model::{
    Action, Cells, Change, FieldId, FileObservations, Identity, Key, KeyCase, Kind, Location,
    Memory, Op, OpId, Origin, Ref, Severity, SyncPlan, TargetTable, Value,
};
use crate::spec::{Identify, OnMatch, OnMissing, OnNew};

/// Returns a plan for each sync. A plan has the changes of its rows in the source's order, and then the
/// changes of its missing records, sorted by key.
pub fn diff(draft: &mut Draft, directories: &Directories) -> (Vec<SyncPlan>, FileObservations) {
    let mut file_observations = FileObservations::default();
    let mut plans: Vec<SyncPlan> = draft.syncs.iter().map(|sync| sync.plan.clone()).collect();
    let creates: Vec<Vec<Cells>> = draft.syncs.iter_mut().map(take_creates).collect();
    for ((sync, plan), creates) in draft.syncs.iter().zip(&mut plans).zip(creates) {
        if sync.is_blocked() {
            continue;
        }
        plan.changes.reserve_exact(creates.len());
        let pool = draft.pool(sync);
        let mut differ = Differ {
            sync,
            plan,
            creates: creates.into_iter(),
            pool,
            memory: &draft.memory,
            directories,
            file_observations: &mut file_observations,
        };
        for row in 0..sync.row_matches.len() {
            differ.diff_row(row);
        }
        differ.diff_missing();
        differ.count_filled();
        remarks::remark(sync, pool, plan);
        plan.basis.suspicions = checks::run(sync, pool, plan);
        learning::learn(sync, plan);
    }
    add_linked_records(draft, &mut plans);
    (plans, file_observations)
}

/// Takes the cells of the valid rows that become records. They are moved rather than copied, so that a
/// first load does not keep every row in memory twice.
fn take_creates(sync: &mut SyncDraft) -> Vec<Cells> {
    let rows = sync.desired.rows.iter_mut().zip(&sync.row_matches);
    let new = rows.filter(|(row, row_match)| row.is_valid() && **row_match == RowMatch::New);
    new.map(|(row, _)| std::mem::take(&mut row.cells).filter(|_, value| !value.is_empty()))
        .collect()
}

/// Adds one sync's changes to its plan.
struct Differ<'d> {
    sync: &'d SyncDraft,
    /// The cells of the rows that become records, in the order of the rows.
    creates: std::vec::IntoIter<Cells>,
    plan: &'d mut SyncPlan,
    pool: &'d [CandidateRecord],
    memory: &'d Memory,
    directories: &'d Directories,
    file_observations: &'d mut FileObservations,
}

impl Differ<'_> {
    fn diff_row(&mut self, index: usize) {
        let sync = self.sync;
        let row = &sync.desired.rows[index];
        if let Some(left_out) = &row.left_out {
            return self.leave_out(row, left_out.severity, &left_out.reason);
        }
        let change = match (sync.row_matches[index], row.intent.matched, row.intent.new) {
            (RowMatch::New, ..) => {
                self.creates.next().map(|cells| Change::Create { cells, restores: None })
            }
            (RowMatch::Record(candidate), OnMatch::Update, _) => {
                self.update(index, &self.pool[candidate])
            }
            (RowMatch::Record(candidate), OnMatch::Delete, _)
                if sync.may_remove(&self.pool[candidate]) =>
            {
                Some(self.delete(&self.pool[candidate]))
            }
            (RowMatch::Record(_), OnMatch::Delete, _) => {
                return self.leave_out(row, Severity::Skip, "its record is not in the view");
            }
            (RowMatch::Unmatched, _, OnNew::Skip) => {
                return self.leave_out(row, Severity::Skip, "no record has this key");
            }
            _ => None,
        };
        let Some(change) = change else {
            self.plan.summary.unchanged += 1;
            return;
        };
        let key = match sync.row_matches[index] {
            RowMatch::Record(candidate) => self.key(&self.pool[candidate]),
            _ => sync.spec.target.key.key_of(change.cells()),
        };
        let casts = row
            .casts
            .iter()
            .copied()
            .filter(|field| change.cells().get(*field).is_some())
            .collect();
        let op = Op::new(OpId(index as u32), sync.spec.target.table.id, key, Origin::Row, change);
        let why = (op.action() == Action::Delete)
            .then(|| format!("row {} asks for it", row.number).into());
        self.plan.changes.push(Op { row: Some(row.number.row), why, casts, ..op });
    }

    /// For each field that the plan clears, counts the matched records that have a value in it.
    fn count_filled(&mut self) {
        let basis = &mut self.plan.basis;
        for field in basis.cleared.keys() {
            let matched =
                self.sync.rows_to(OnMatch::Update).map(|(_, candidate)| &self.pool[candidate]);
            let filled = matched.filter(|record| !record.cells.value(*field).is_empty());
            basis.filled.insert(*field, filled.count());
        }
    }

    fn update(&mut self, index: usize, candidate: &CandidateRecord) -> Option<Change> {
        let sync = self.sync;
        let mut after = Vec::new();
        self.plan.basis.matched += 1;
        for (field, wanted) in sync.wanted(index, self.pool) {
            let now = candidate.cells.value(field);
            // A key's cells match already, and keep the table's spelling. If another sync creates the
            // record, the overlap check has made sure that the cells which it fills agree.
            if wanted == now
                || (sync.spec.for_each.is_none() && sync.spec.target.key.fields.contains(&field))
                || (candidate.creator.is_some() && !now.is_empty())
            {
                continue;
            }
            let wanted = match (wanted, now) {
                _ if wanted.files().next().is_some() => {
                    self.next_files(index, candidate, field, wanted)
                }
                // A write replaces the whole cell, so a row with only coordinates has to resend the address.
                (Value::Location(wanted), Value::Location(now)) if wanted.postal.is_none() => {
                    Value::Location(Box::new(Location { postal: now.postal.clone(), ..**wanted }))
                }
                _ => wanted.clone(),
            };
            if !self.is_stored_form(field, &wanted, now) {
                if wanted.is_empty() && !sync.desired.explicitly_unticked.contains(&field) {
                    *self.plan.basis.cleared.entry(field).or_default() += 1;
                }
                after.push((field, wanted));
            }
        }
        let after: Cells = after.into_iter().collect();
        (!after.is_empty()).then(|| Change::Update {
            record: candidate.id.clone(),
            before: self.cells_with_link_names(candidate, after.fields()),
            after,
        })
    }

    /// Whether `now` is the form in which the server stores `wanted`.
    fn is_stored_form(&self, field: FieldId, wanted: &Value, now: &Value) -> bool {
        match (wanted, now) {
            _ if self.memory.stored(field, wanted) == now => true,
            (Value::Barcode(_) | Value::Url(_) | Value::Shape(_) | Value::Location(_), _) => {
                now.fulfils(wanted)
            }
            (Value::Text(wanted), Value::Text(now)) => {
                let rule = self.sync.spec.rule(field);
                let now = match rule.and_then(|rule| rule.settings.remove_mentions) {
                    Some(false) => now.as_str().into(),
                    // A mention equals its plain name. Writing that name would only remove the mention.
                    _ => self.sync.spec.dialect.without_mentions(now),
                };

                now == **wanted
                    || (rule.is_some_and(|rule| rule.field.kind == Kind::RichText)
                        && self.sync.spec.dialect.is_same_rich_text(wanted, &now))
            }
            _ => false,
        }
    }

    /// The files that the cell should hold next. Reports any file that has not arrived.
    fn next_files(
        &mut self,
        index: usize,
        candidate: &CandidateRecord,
        field: FieldId,
        wanted: &Value,
    ) -> Value {
        let cell = FileCell {
            record: candidate.id.id(),
            field,
            now: candidate.cells.value(field),
            memory: self.memory,
            is_unattended: self.sync.is_unattended,
        };
        let NextFiles { value, remarks } = cell.next(wanted, self.file_observations);
        for (severity, remark) in remarks {
            let row = self.sync.desired.rows[index].number;
            let field = self.sync.spec.target.table.field_name(&field);
            let message =
                format!("row {row} ({}): in {field}, {remark}", self.sync.label(candidate));
            self.plan.problems.push(severity.problem(message));
        }
        value
    }

    /// Deletes or marks the missing records, and counts the records that the guardrails compare them with.
    fn diff_missing(&mut self) {
        let sync = self.sync;
        let marks = &sync.desired.marks;
        let removable = |candidate: &&CandidateRecord| {
            candidate.creator.is_none() && sync.may_remove(candidate)
        };
        if sync.spec.policy.may_remove() {
            self.plan.basis.deletable =
                sync.matcher.identified().map(|index| &self.pool[index]).filter(removable).count();
        }
        if sync.spec.policy.missing == OnMissing::Mark && sync.spec.target.view.is_none() {
            self.plan.basis.marked = Some(0);
        }
        let mut missing: Vec<(Key, &CandidateRecord, usize)> = (sync.missing())
            .filter(|index| removable(&&self.pool[*index]))
            .map(|index| (self.key(&self.pool[index]), &self.pool[index], index))
            .collect();
        missing.sort_unstable_by(|a, b| (&a.0, &a.1.id).cmp(&(&b.0, &b.1.id)));
        for (number, (key, candidate, pool_index)) in missing.into_iter().enumerate() {
            let after = marks.clone().filter(|field, mark| {
                self.memory.stored(field, mark) != candidate.cells.value(field)
            });
            let change = match sync.spec.policy.missing {
                OnMissing::Mark if after.is_empty() => {
                    self.plan.basis.deletable -= 1;
                    self.plan.basis.marked = self.plan.basis.marked.map(|marked| marked + 1);
                    continue;
                }
                OnMissing::Mark => Change::Update {
                    record: candidate.id.clone(),
                    before: self.cells_with_link_names(candidate, after.fields()),
                    after,
                },
                _ => self.delete(candidate),
            };
            let id = OpId((sync.row_matches.len() + sync.linked_creates.len() + number) as u32);
            let row = sync.filtered.get(&pool_index).copied();
            let why = match (row, &sync.spec.policy.identify) {
                (Some(row), _) => format!("row {row} does not pass `where`").into(),
                (None, Identify::Content) if sync.desired.filtered > 0 => {
                    "no row that passes `where` has its content".into()
                }
                (None, Identify::Content) => "no row has its content".into(),
                (None, _) => "not in the source".into(),
            };
            let op = Op::new(id, sync.spec.target.table.id, key, Origin::Missing, change);
            self.plan.changes.push(Op { row: row.map(|number| number.row), why: Some(why), ..op });
        }
    }

    fn delete(&self, candidate: &CandidateRecord) -> Change {
        Change::delete(
            candidate.id.clone(),
            self.cells_with_link_names(candidate, self.sync.desired.fields.iter().copied()),
        )
    }

    /// These cells of the record, with a name on each link.
    fn cells_with_link_names(
        &self,
        candidate: &CandidateRecord,
        fields: impl Iterator<Item = FieldId>,
    ) -> Cells {
        let cell = |field| {
            let value = candidate.cells.value(field);
            let link = value.links().next().and_then(|_| self.sync.spec.rule(field)?.link.as_ref());
            match link.and_then(|link| self.directories.get(&link.by.id)) {
                Some(directory) => {
                    (field, Value::set(value.links().map(|record| directory.link(record))))
                }
                None => (field, value.clone()),
            }
        };
        fields.map(cell).collect()
    }

    fn key(&self, candidate: &CandidateRecord) -> Key {
        let identity = &self.sync.spec.target.key;
        identity.key_of(&self.cells_with_link_names(candidate, identity.fields.iter().copied()))
    }

    /// Reports that the row is left out of the plan.
    fn leave_out(&mut self, row: &DesiredRow, severity: Severity, reason: &str) {
        let key = self.sync.spec.target.key.key_of(&row.cells);
        let key = if row.has_sound_key() && !key.is_blank() {
            format!(" ({key})")
        } else {
            String::new()
        };
        self.plan.problems.push(severity.problem(format!("row {}{key}: {reason}", row.number)));
    }
}

/// Adds a create for each record that `create_missing` planned, if some change still links to it.
fn add_linked_records(draft: &Draft, plans: &mut [SyncPlan]) {
    let needed = plans.iter().flat_map(|plan| &plan.changes).flat_map(Op::new_records);
    let needed: HashSet<Ref> = needed.map(|new| Ref::New(new.clone())).collect();
    for (sync, plan) in draft.syncs.iter().zip(plans) {
        for (table, index) in &sync.linked_creates {
            let CandidateRecord { id, cells, .. } = &draft.pools[table][*index];
            if !needed.contains(id) {
                continue;
            }
            let link = sync
                .spec
                .rules
                .iter()
                .filter_map(|rule| rule.link.as_ref())
                .find(|link| cells.get(link.by.id).is_some());
            let (Some(link), Some(new), Some(target)) = (link, id.as_new(), &mut plan.destination)
            else {
                continue;
            };
            if target.table(*table).is_none() {
                let key = Identity { fields: vec![link.by.id], case: Some(KeyCase::Insensitive) };
                target.tables.push(TargetTable { table: link.table.clone(), key, view: None });
            }
            let key =
                target.table(*table).map(|linked| linked.key.key_of(cells)).unwrap_or_default();
            let change = Change::Create { cells: cells.clone(), restores: None };
            plan.changes.push(Op::new(new.op, *table, key, Origin::Link, change));
        }
    }
}
