//! The cells that take one record back.

use super::Undo;
use crate::model::{Cells, Change, Field, FieldId, File, Kind, Ref, Value};
use crate::planner::inverse::convert::convert;
use crate::planner::reconcile;
use crate::text::list;

impl Undo<'_> {
    /// A deleted record as the run found it, given what it held when it was deleted.
    pub(super) fn as_found(&self, at: usize, deleted: &Cells) -> Cells {
        let (net, mut cells) = (&self.nets[at], deleted.clone());
        for (field, before) in net.before.iter() {
            let others = Value::set(cells.value(field).without(net.stored.value(field)).cloned());
            let is_links = self.table(at).table.kind(field) == Some(Kind::Links);
            cells.set(field, if is_links { before.union(&others) } else { before.clone() });
        }
        cells
    }

    /// Gives a record that is back what earlier reverts did not get to, or could not restore.
    pub(super) fn complete(&mut self, at: usize, deleted: &Cells, now: &Cells) -> Option<Change> {
        let is_due = |field, value: &Value| match value {
            Value::Empty => false,
            // A link may have been written on its other side, which does not show as undone here.
            Value::Set(_) => self.present.resumes && self.is_by_member(at, field),
            _ => !self.is_undone(self.nets[at].record, Some(field)),
        };
        let due = self.as_found(at, deleted).filter(is_due);
        let (mut after, mut conflicts) = (self.retry_members(at, now, &due), Vec::new());
        for (field, found) in self.restorable(at, due).iter() {
            let there = now.value(field);
            let wanted = if self.table(at).table.kind(field).is_some_and(Kind::is_set) {
                with_missing(there, found)
            } else if there.is_empty() || there == found || self.force {
                found.clone()
            } else {
                conflicts.push(field);
                continue;
            };
            if wanted != *there {
                after.set(field, wanted);
            }
        }
        self.keep_edits(at, &conflicts);
        self.update_to(at, now, after)
    }

    /// Where the key is the record's id, a row that someone has added under a deleted one's key is
    /// that record, edited.
    pub(super) fn overwrite_successor(
        &mut self,
        at: usize,
        deleted: &Cells,
        now: &Cells,
    ) -> Option<Change> {
        let found = self.as_found(at, deleted).pick(self.table(at).table.writable_ids());
        let found =
            found.filter(|field, value| !now.value(field).fulfils(value) && self.is_due(at, field));
        let after = self.restorable(at, found);
        self.keep_edits(at, &Vec::from_iter(after.fields()));
        self.update_to(at, now, after).filter(|_| self.force)
    }

    fn keep_edits(&mut self, at: usize, edited: &[FieldId]) {
        if !edited.is_empty() && !self.force {
            let names = list(edited.iter().map(|field| self.table(at).table.field_name(field)));
            self.keep(at, format!("edited since ({names}); {} overwrites the edit", self.command));
        }
    }

    /// The lists that can now take members which earlier reverts had to leave out. Those of `due`
    /// are dealt with whole.
    fn retry_members(&mut self, at: usize, now: &Cells, due: &Cells) -> Cells {
        let lost = self.present.unrestored.get(self.nets[at].record).cloned().unwrap_or_default();
        let members = self.restorable(at, lost.filter(|field, _| due.get(field).is_none()));
        let lists =
            members.iter().map(|(field, members)| (field, with_missing(now.value(field), members)));
        lists.filter(|(field, list)| list != now.value(*field)).collect()
    }

    fn update_to(&self, at: usize, now: &Cells, after: Cells) -> Option<Change> {
        (!after.is_empty()).then(|| Change::Update {
            record: Ref::Id(self.nets[at].record.clone()),
            before: self.pick(now, after.fields()),
            after,
        })
    }

    fn is_by_member(&self, at: usize, field: FieldId) -> bool {
        matches!(self.table(at).table.kind(field), Some(Kind::Links | Kind::Attachments))
    }

    /// Links and files can take several calls, so a revert that was cut short may have done only some.
    pub(super) fn is_due(&self, at: usize, field: FieldId) -> bool {
        !self.is_undone(self.nets[at].record, Some(field))
            || (self.present.resumes && self.is_by_member(at, field))
    }

    /// Whether `item` is the one that the run put there. A file that a revert brought back has a new
    /// id; any other file of that name is someone else's.
    pub(super) fn is_ours(&self, item: &Value, ours: &Value) -> bool {
        let id = item.as_file().and_then(|file| file.id.as_ref());
        item == ours
            || (id.is_some_and(|id| self.present.restored_files.contains(id))
                && is_alike(item, ours))
    }

    pub(super) fn update(&mut self, at: usize, now: &Cells) -> Option<Change> {
        let net = &self.nets[at];
        let due = net.before.clone().filter(|field, _| self.is_due(at, field));
        let whole = due.clone().filter(|field, _| !self.is_by_member(at, field));
        let taken = due.iter().filter(|(field, _)| self.is_by_member(at, *field));
        let taken: Cells = taken
            .map(|(field, value)| {
                (field, Value::set(value.without(net.stored.value(field)).cloned()))
            })
            .collect();

        let (whole, taken) = (self.restorable(at, whole), self.restorable(at, taken));
        let states = reconcile(&net.stored, &whole, now);
        let mut conflicts = states.conflicts;
        let forced = conflicts.iter().copied().filter(|_| self.force);
        let mut after = whole.pick(states.pending.iter().copied().chain(forced));
        for (field, list) in self.retry_members(at, now, &due).iter() {
            after.set(field, list.clone());
        }
        for (field, taken) in taken.iter() {
            let (before, stored, now) =
                (net.before.value(field), net.stored.value(field), now.value(field));
            let added: Vec<&Value> = stored.without(before).collect();
            let is_added = |item: &&Value| {
                added.iter().any(|ours| self.is_ours(item, ours) && !before.items().contains(item))
            };
            let (ours, rest): (Vec<&Value>, Vec<&Value>) = now.items().iter().partition(is_added);
            let was_there = |item: &Value| before.items().iter().any(|old| self.is_ours(item, old));
            // Someone has put something else in the place of what the run put there.
            let is_replaced = !added.is_empty()
                && ours.is_empty()
                && !now.items().iter().all(was_there)
                && !taken.is_empty();
            if is_replaced {
                conflicts.push(field);
            }
            let rest: Vec<&Value> =
                rest.into_iter().filter(|item| !is_replaced || was_there(item)).collect();
            let back =
                taken.items().iter().filter(|item| !rest.iter().any(|there| is_alike(there, item)));
            let mut wanted: Vec<Value> = rest.iter().copied().chain(back).cloned().collect();
            // In the order that they had, with the later ones last.
            wanted.sort_by_cached_key(|item| {
                before.items().iter().position(|old| is_alike(old, item)).unwrap_or(usize::MAX)
            });
            let wanted = Value::set(wanted);
            if wanted != *now && (!is_replaced || self.force) {
                after.set(field, wanted);
            }
        }
        self.keep_edits(at, &conflicts);
        self.update_to(at, now, after)
    }

    /// The cells in the form that writes them back. What the table can no longer take is left out and reported.
    pub(super) fn restorable(&mut self, at: usize, cells: Cells) -> Cells {
        let (net, now) = (&self.nets[at], &self.table(at).table);
        let then = self.past[net.sync].then.table(net.op.table).map_or(now, |it| &it.table);
        let (mut restored, mut lost, mut lost_members) = (Vec::new(), Vec::new(), Vec::new());
        for (id, value) in cells.iter().filter(|(id, _)| then.kind(*id) != Some(Kind::Computed)) {
            let mut lose = |value: &Value| lost.push(format!("{} = {value}", then.field_name(&id)));
            let field = now.field(id).filter(|field| field.kind != Kind::Computed);
            let converted =
                field.and_then(|field| Some((field, convert(value, then.kind(id)?, field.kind)?)));
            match converted {
                Some((field, value)) if field.kind.is_set() => {
                    let members = value.items().iter().filter_map(|item| {
                        self.member(field, item).unwrap_or_else(|()| {
                            lose(item);
                            lost_members.push((id, item.clone()));
                            None
                        })
                    });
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
            self.keep(
                at,
                format!("cannot restore {}; `revert {}` tries again", list(lost), self.run),
            );
        }
        for (field, members) in lost_members {
            let unrestored = self.unrestored.entry(at).or_default();
            unrestored.set(field, unrestored.value(field).union(&members));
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

    pub(super) fn pick(&self, cells: &Cells, fields: impl IntoIterator<Item = FieldId>) -> Cells {
        fields.into_iter().map(|field| (field, self.named(cells.value(field)))).collect()
    }
}

/// The list `there`, followed by those of `members` that it lacks.
fn with_missing(there: &Value, members: &Value) -> Value {
    let missing = members
        .items()
        .iter()
        .filter(|member| !there.items().iter().any(|held| is_alike(held, member)));
    Value::set(there.items().iter().chain(missing).cloned())
}

fn is_alike(a: &Value, b: &Value) -> bool {
    a == b || a.as_file().zip(b.as_file()).is_some_and(|(a, b)| a.resembles(b))
}
