//! Works out which cells to write to revert one record.

use super::Undo;
use crate::model::{Cells, Change, Field, FieldId, File, Kind, Ref, Value};
use crate::planner::inverse::convert::convert;
use crate::planner::reconcile;
use crate::text::list;

/// A file, link or option that cannot be written back.
struct Unrestorable;

impl Undo<'_> {
    /// The cells that a deleted record had before the run. `deleted` has its cells when it was deleted,
    /// which the same run may have updated first.
    pub(super) fn cells_before_run(&self, index: usize, deleted: &Cells) -> Cells {
        let net = &self.net_changes[index];
        let mut cells = deleted.clone();
        for (field, before) in net.before.iter() {
            let others = Value::set(cells.value(field).without(net.stored.value(field)).cloned());
            let is_links = self.table(index).table.kind(field) == Some(Kind::Links);
            cells.set(field, if is_links { before.union(&others) } else { before.clone() });
        }
        cells
    }

    /// Updates a record that an earlier revert has restored, with the cells that earlier reverts did not
    /// reach or could not restore.
    pub(super) fn complete_restore(
        &mut self,
        index: usize,
        deleted: &Cells,
        now: &Cells,
    ) -> Option<Change> {
        let is_due = |field, value: &Value| match value {
            Value::Empty => false,
            // A link may have been written on its other side, which does not show as undone here.
            Value::Set(_) => {
                self.current.last_revert_was_cut_short && self.is_reverted_by_member(index, field)
            }
            _ => !self.is_undone(self.net_changes[index].record, Some(field)),
        };
        let due = self.cells_before_run(index, deleted).filter(is_due);
        let mut after = self.retry_members(index, now, &due);
        let mut conflicts = Vec::new();
        for (field, found) in self.restorable(index, due).iter() {
            let current = now.value(field);
            let wanted = if self.table(index).table.kind(field).is_some_and(Kind::is_set) {
                with_missing(current, found)
            } else if current.is_empty() || current == found || self.force {
                found.clone()
            } else {
                conflicts.push(field);
                continue;
            };
            if wanted != *current {
                after.set(field, wanted);
            }
        }
        self.report_edits(index, &conflicts);
        self.update_to(index, now, after)
    }

    /// If the table has an identifier, a record that someone has added under a deleted record's key
    /// counts as an edit of the deleted record. Only `--force` overwrites it.
    pub(super) fn overwrite_successor(
        &mut self,
        index: usize,
        deleted: &Cells,
        now: &Cells,
    ) -> Option<Change> {
        let found =
            self.cells_before_run(index, deleted).pick(self.table(index).table.writable_ids());
        let found = found.filter(|field, value| {
            !now.value(field).fulfils(value) && self.needs_revert(index, field)
        });
        let after = self.restorable(index, found);
        self.report_edits(index, &Vec::from_iter(after.fields()));
        if self.force { self.update_to(index, now, after) } else { None }
    }

    /// Reports that later edits of these fields are kept, unless the revert is forced.
    fn report_edits(&mut self, index: usize, edited: &[FieldId]) {
        if !edited.is_empty() && !self.force {
            let names = list(edited.iter().map(|field| self.table(index).table.field_name(field)));
            self.report_kept(
                index,
                format!("edited since ({names}); {} overwrites the edit", self.force_command),
            );
        }
    }

    /// Adds back the list members that earlier reverts had to leave out, if they can be restored now.
    /// Returns the lists that change. Skips the fields of `due`, which the caller restores whole.
    fn retry_members(&mut self, index: usize, now: &Cells, due: &Cells) -> Cells {
        let lost = self
            .current
            .unrestored
            .get(self.net_changes[index].record)
            .cloned()
            .unwrap_or_default();
        let members = self.restorable(index, lost.filter(|field, _| due.get(field).is_none()));
        let lists =
            members.iter().map(|(field, members)| (field, with_missing(now.value(field), members)));
        lists.filter(|(field, list)| list != now.value(*field)).collect()
    }

    /// The update that writes `after` to the record, or `None` if `after` is empty.
    fn update_to(&self, index: usize, now: &Cells, after: Cells) -> Option<Change> {
        (!after.is_empty()).then(|| Change::Update {
            record: Ref::Id(self.net_changes[index].record.clone()),
            before: self.pick(now, after.fields()),
            after,
        })
    }

    /// Whether the field is reverted one link or file at a time, rather than as a whole cell.
    fn is_reverted_by_member(&self, index: usize, field: FieldId) -> bool {
        matches!(self.table(index).table.kind(field), Some(Kind::Links | Kind::Attachments))
    }

    /// Whether the cell still has to be reverted. Links and files can take several calls, so a revert
    /// that was cut short may have restored only some of them.
    pub(super) fn needs_revert(&self, index: usize, field: FieldId) -> bool {
        !self.is_undone(self.net_changes[index].record, Some(field))
            || (self.current.last_revert_was_cut_short && self.is_reverted_by_member(index, field))
    }

    /// Whether `item`, from the table, is the list member that the journal has as `recorded`. A file that
    /// a revert has restored counts, although it has a new id. Any other file of that name is someone else's.
    pub(super) fn is_same_item(&self, item: &Value, recorded: &Value) -> bool {
        let id = item.as_file().and_then(|file| file.id.as_ref());
        item == recorded
            || (id.is_some_and(|id| self.current.restored_files.contains(id))
                && is_alike(item, recorded))
    }

    /// Reverts the cells that the run updated in a record that still exists.
    pub(super) fn update(&mut self, index: usize, now: &Cells) -> Option<Change> {
        let net = &self.net_changes[index];
        let due = net.before.clone().filter(|field, _| self.needs_revert(index, field));
        let whole = due.clone().filter(|field, _| !self.is_reverted_by_member(index, field));
        let lists = due.iter().filter(|(field, _)| self.is_reverted_by_member(index, *field));
        let removed_members: Cells = lists
            .map(|(field, value)| {
                (field, Value::set(value.without(net.stored.value(field)).cloned()))
            })
            .collect();

        let whole = self.restorable(index, whole);
        let removed_members = self.restorable(index, removed_members);
        let states = reconcile(&net.stored, &whole, now);
        let mut conflicts = states.conflicts;
        let mut to_write = states.pending;
        if self.force {
            to_write.extend(&conflicts);
        }
        let mut after = whole.pick(to_write);
        for (field, list) in self.retry_members(index, now, &due).iter() {
            after.set(field, list.clone());
        }
        for (field, removed) in removed_members.iter() {
            let before = net.before.value(field);
            let now = now.value(field);
            let added: Vec<&Value> = net.stored.value(field).without(before).collect();
            let is_added = |item: &&Value| {
                added
                    .iter()
                    .any(|member| self.is_same_item(item, member) && !before.items().contains(item))
            };
            let (from_run, mut staying): (Vec<&Value>, Vec<&Value>) =
                now.items().iter().partition(is_added);
            let was_there =
                |item: &Value| before.items().iter().any(|old| self.is_same_item(item, old));
            // The run replaced some members, and someone has since replaced the run's members too.
            let is_replaced = !added.is_empty()
                && from_run.is_empty()
                && !now.items().iter().all(was_there)
                && !removed.is_empty();
            if is_replaced {
                conflicts.push(field);
                staying.retain(|item| was_there(item));
            }
            let returning = removed
                .items()
                .iter()
                .filter(|item| !staying.iter().any(|member| is_alike(member, item)));
            let mut wanted: Vec<Value> =
                staying.iter().copied().chain(returning).cloned().collect();
            // Members get the order that they had before the run. Those added since come last.
            wanted.sort_by_cached_key(|item| {
                before.items().iter().position(|old| is_alike(old, item)).unwrap_or(usize::MAX)
            });
            let wanted = Value::set(wanted);
            if wanted != *now && (!is_replaced || self.force) {
                after.set(field, wanted);
            }
        }
        self.report_edits(index, &conflicts);
        self.update_to(index, now, after)
    }

    /// Converts `cells` to the form in which they can be written today. Any value that the table can no
    /// longer take is left out and reported.
    pub(super) fn restorable(&mut self, index: usize, cells: Cells) -> Cells {
        let net = &self.net_changes[index];
        let now = &self.table(index).table;
        let then = self.past[net.sync].then.table(net.op.table).map_or(now, |target| &target.table);
        let mut restored = Vec::new();
        let mut lost = Vec::new();
        let mut lost_members = Vec::new();
        for (id, value) in cells.iter().filter(|(id, _)| then.kind(*id) != Some(Kind::Computed)) {
            let mut lose = |value: &Value| lost.push(format!("{} = {value}", then.field_name(&id)));
            let field = now.field(id).filter(|field| field.kind != Kind::Computed);
            let converted =
                field.and_then(|field| Some((field, convert(value, then.kind(id)?, field.kind)?)));
            match converted {
                Some((field, value)) if field.kind.is_set() => {
                    let mut members = Vec::new();
                    for item in value.items() {
                        match self.restorable_member(field, item) {
                            Ok(member) => members.extend(member),
                            Err(Unrestorable) => {
                                lose(item);
                                lost_members.push((id, item.clone()));
                            }
                        }
                    }
                    restored.push((id, Value::set(members)));
                }
                Some((field, value)) if field.unknown_options(&value).next().is_none() => {
                    restored.push((id, value))
                }
                _ if value.is_empty() => {}
                _ => {
                    lose(value);
                    if matches!(value, Value::Set(_)) {
                        lost_members.push((id, value.clone()));
                    }
                }
            }
        }
        if !lost.is_empty() {
            self.report_kept(
                index,
                format!("cannot restore {}; `revert {}` tries again", list(lost), self.run),
            );
        }
        for (field, members) in lost_members {
            let unrestored = self.unrestored.entry(index).or_default();
            unrestored.set(field, unrestored.value(field).union(&members));
        }
        restored.into_iter().collect()
    }

    /// One member of a list, in the form in which it can be written today. `None` for a link to a record
    /// that this revert deletes.
    fn restorable_member(
        &self,
        field: &Field,
        item: &Value,
    ) -> Result<Option<Value>, Unrestorable> {
        match item {
            Value::File(file) if file.source.is_some() => {
                Ok(Some(File { id: None, download: None, ..(**file).clone() }.into()))
            }
            Value::File(_) => Err(Unrestorable),
            Value::Link(link) => match link.to.id().ok_or(Unrestorable)? {
                id if self.removed.contains(id) => Ok(None),
                id if self.current.linked.contains_key(id) => Ok(Some(self.with_link_names(item))),
                id => self
                    .restored
                    .get(id)
                    .map(|index| {
                        Some(Value::link(
                            self.new_record(*index),
                            &self.net_changes[*index].op.label(),
                        ))
                    })
                    .ok_or(Unrestorable),
            },
            _ if field.unknown_options(item).next().is_some() => Err(Unrestorable),
            _ => Ok(Some(item.clone())),
        }
    }

    /// `value`, with each link showing the name of its record if that name is known.
    fn with_link_names(&self, value: &Value) -> Value {
        match value {
            Value::Set(items) => Value::set(items.iter().map(|item| self.with_link_names(item))),
            Value::Link(link) => {
                let name = link.to.id().and_then(|id| self.current.linked.get(id));
                name.map_or_else(|| value.clone(), |name| Value::link(link.to.clone(), name))
            }
            other => other.clone(),
        }
    }

    /// These fields of `cells`, with names on their links.
    pub(super) fn pick(&self, cells: &Cells, fields: impl IntoIterator<Item = FieldId>) -> Cells {
        fields.into_iter().map(|field| (field, self.with_link_names(cells.value(field)))).collect()
    }
}

/// The members of `list`, followed by each of `members` that it lacks.
fn with_missing(list: &Value, members: &Value) -> Value {
    let missing = members
        .items()
        .iter()
        .filter(|member| !list.items().iter().any(|item| is_alike(item, member)));
    Value::set(list.items().iter().chain(missing).cloned())
}

/// Whether two values are equal, or are files that look the same apart from their ids.
fn is_alike(a: &Value, b: &Value) -> bool {
    a == b || a.as_file().zip(b.as_file()).is_some_and(|(a, b)| a.resembles(b))
}
