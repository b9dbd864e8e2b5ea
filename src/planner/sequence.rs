//! Splits each change that cannot be sent in one call into several ops.

use std::collections::{HashMap, HashSet};

use crate::model::{
    Cells, Change, FieldId, NewRecord, Op, OpId, Origin, Ref, SyncPlan, TableId, Value,
};

/// The index of a sync, and a table. The sync's creates in that table are sent together.
type Group = (usize, TableId);

/// Gives each of these an op of its own: an upload, the removal of files that new files replace, and the
/// links between new records that depend on each other in a cycle. Then numbers each plan's ops from 0,
/// so that a plan's id depends only on its changes.
pub fn sequence(plans: &mut [SyncPlan]) {
    let cycles = Cycles::of(plans);
    let mut new_ids: HashMap<NewRecord, OpId> = HashMap::new();
    for (index, plan) in plans.iter_mut().enumerate() {
        for mut op in std::mem::take(&mut plan.changes) {
            let own = Ref::new(&plan.name, op.id);
            let key = plan
                .destination
                .as_ref()
                .and_then(|destination| destination.table(op.table))
                .map_or(&[][..], |target| &target.key.fields);
            let group = (index, op.table);
            let links = defer_links(&mut op, &own, key, |new| cycles.leads_back(new, group));
            let removal = defer_removal(&mut op);
            let uploads = defer_uploads(&mut op, &own);
            let is_now_empty =
                matches!(&op.change, Change::Update { after, .. } if after.is_empty());
            let has_follow_up = links.is_some() || !uploads.is_empty();
            if op.change.record().is_none()
                && let Some(own) = own.as_new()
                && (has_follow_up || cycles.groups.contains_key(own))
            {
                new_ids.insert(own.clone(), OpId(plan.changes.len() as u32));
            }
            let mut push =
                |op: Op| plan.changes.push(Op { id: OpId(plan.changes.len() as u32), ..op });
            if !is_now_empty {
                push(op);
            }
            for deferred in links.into_iter().chain(uploads).chain(removal) {
                push(deferred);
            }
        }
    }
    if !new_ids.is_empty() {
        let renumber = |record: &Ref| {
            record.as_new().and_then(|new| Some(Ref::new(&new.sync, *new_ids.get(new)?)))
        };
        for op in plans.iter_mut().flat_map(|plan| &mut plan.changes) {
            op.relink(&renumber);
        }
    }
}

/// Which groups of creates link to which.
struct Cycles {
    /// The group of each new record that some op refers to.
    groups: HashMap<NewRecord, Group>,
    /// Has `(a, b)` if the group `a` links to a record of the group `b`, directly or through other groups.
    needs: HashSet<(Group, Group)>,
}

impl Cycles {
    fn of(plans: &[SyncPlan]) -> Self {
        let creates = || {
            let ops = plans
                .iter()
                .enumerate()
                .flat_map(|(index, plan)| plan.changes.iter().map(move |op| (index, op)));
            ops.filter(|(_, op)| op.change.record().is_none())
        };
        let referred: HashSet<&NewRecord> =
            plans.iter().flat_map(|plan| &plan.changes).flat_map(Op::new_records).collect();
        let named = creates().map(|(index, op)| {
            (NewRecord { sync: plans[index].name.as_str().into(), op: op.id }, (index, op.table))
        });
        let groups: HashMap<NewRecord, Group> =
            named.filter(|(new, _)| referred.contains(new)).collect();
        let mut needs: HashSet<(Group, Group)> = HashSet::new();
        for (index, op) in creates() {
            needs.extend(
                op.new_records().filter_map(|new| Some(((index, op.table), *groups.get(new)?))),
            );
        }
        // Add indirect needs until there are no more.
        loop {
            let further = needs.iter().flat_map(|(a, b)| {
                needs.iter().filter(move |(c, _)| c == b).map(|(_, d)| (*a, *d))
            });
            let further: Vec<_> = further.filter(|pair| !needs.contains(pair)).collect();
            if further.is_empty() {
                return Self { groups, needs };
            }
            needs.extend(further);
        }
    }

    /// Whether the group that creates `new` needs the group `to`.
    fn leads_back(&self, new: &NewRecord, to: Group) -> bool {
        self.groups.get(new).is_some_and(|group| self.needs.contains(&(*group, to)))
    }
}

/// Moves a create's circular links into an update that follows it. A link in the key is not moved, because
/// the record cannot be looked up without it. Such a create waits for the linked record instead.
fn defer_links(
    op: &mut Op,
    own: &Ref,
    key: &[FieldId],
    is_circular: impl Fn(&NewRecord) -> bool,
) -> Option<Op> {
    let Change::Create { cells, .. } = &mut op.change else { return None };
    let must_wait = |item: &Value| item.links().filter_map(Ref::as_new).any(&is_circular);
    let waiting = cells
        .iter()
        .filter(|(field, value)| value.items().iter().any(must_wait) && !key.contains(field));
    let after: Cells = waiting.map(|(field, value)| (field, value.clone())).collect();
    if after.is_empty() {
        return None;
    }
    for (field, value) in after.iter() {
        cells.set(field, Value::set(value.items().iter().filter(|item| !must_wait(item)).cloned()));
    }
    let before = cells.pick(after.fields());
    *cells = std::mem::take(cells).filter(|_, value| !value.is_empty());
    Some(follow_up(op, Origin::FollowUp, Change::Update { record: own.clone(), before, after }))
}

/// Moves the removal of replaced files into an op of its own. A new file may never arrive, so the files
/// that it replaces stay until it has. A revert does not need this: the files that it removes are in the
/// journal, and it can be run again.
fn defer_removal(op: &mut Op) -> Option<Op> {
    let (Change::Update { record, before, after }, Origin::Row) = (&mut op.change, op.origin)
    else {
        return None;
    };
    let replaces = |(field, wanted): &(FieldId, &Value)| {
        wanted.files().any(|file| file.id.is_none())
            && before.value(*field).without(wanted).next().is_some()
    };
    let wanted: Cells =
        after.iter().filter(replaces).map(|(field, value)| (field, value.clone())).collect();
    if wanted.is_empty() {
        return None;
    }
    for (field, files) in wanted.iter() {
        after.set(field, files.union(before.value(field)));
    }
    let removal = Change::Update {
        record: record.clone(),
        before: before.pick(wanted.fields()),
        after: wanted,
    };
    Some(follow_up(op, Origin::Replaced, removal))
}

/// Moves each file that has to be uploaded into an op of its own. `own` refers to the record that `op`
/// creates, if it is a create.
fn defer_uploads(op: &mut Op, own: &Ref) -> Vec<Op> {
    let is_upload = |item: &&Value| item.as_file().is_some_and(|file| file.needs_upload());
    let cells = op
        .change
        .cells()
        .iter()
        .filter(|(_, value)| value.items().iter().any(|item| is_upload(&item)));
    let cells: Vec<(FieldId, Value)> = cells.map(|(field, value)| (field, value.clone())).collect();
    let (record, origin) = match op.change.record() {
        Some(record) => (record.clone(), op.origin),
        None => (own.clone(), Origin::FollowUp),
    };
    let mut uploads = Vec::new();
    for (field, value) in cells {
        let (files, rest): (Vec<&Value>, Vec<&Value>) = value.items().iter().partition(is_upload);
        let rest = Value::set(rest.into_iter().cloned());
        match &mut op.change {
            Change::Create { cells, .. } => {
                cells.set(field, rest.clone());
                *cells = std::mem::take(cells).filter(|_, value| !value.is_empty());
            }
            Change::Update { before, after, .. } => {
                after.set(field, rest.clone());
                *after = std::mem::take(after).filter(|field, value| value != before.value(field));
                *before = before.pick(after.fields());
            }
            _ => continue,
        }
        let cell = |value: Value| Cells::from_iter([(field, value)]);
        let attach = |file: &Value| Change::Attach {
            record: record.clone(),
            before: cell(rest.clone()),
            after: cell(Value::set([file.clone()])),
        };
        uploads.extend(files.into_iter().map(|file| follow_up(op, origin, attach(file))));
    }
    uploads
}

/// A further op for the same row and record as `op`.
fn follow_up(op: &Op, origin: Origin, change: Change) -> Op {
    Op { row: op.row, ..Op::new(op.id, op.table, op.key.clone(), origin, change) }
}
