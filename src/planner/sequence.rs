//! Makes changes sendable: what one call cannot carry becomes an op of its own.

use std::collections::{HashMap, HashSet};

use crate::model::{
    Cells, Change, FieldId, NewRecord, Op, OpId, Origin, Ref, SyncPlan, TableId, Value,
};

/// The creates of one sync, by its index, in one table. They are sent together.
type Group = (usize, TableId);

/// Splits off uploads, the removal of the files that new ones replace, and the links of new records
/// that could not all be created before one another. Then numbers each plan's ops from 0, so that a plan's id rests on its changes alone.
pub fn sequence(plans: &mut [SyncPlan]) {
    let cycles = Cycles::of(plans);
    let mut numbers: HashMap<NewRecord, OpId> = HashMap::new();
    for (index, plan) in plans.iter_mut().enumerate() {
        for mut op in std::mem::take(&mut plan.changes) {
            let own = Ref::new(&plan.name, op.id);
            let key = plan
                .destination
                .as_ref()
                .and_then(|it| it.table(op.table))
                .map_or(&[][..], |it| &it.key.fields);
            let group = (index, op.table);
            let links = defer_links(&mut op, &own, key, |new| cycles.leads_back(new, group));
            let removal = defer_removal(&mut op);
            let uploads = defer_uploads(&mut op, &own);
            let is_spent = matches!(&op.change, Change::Update { after, .. } if after.is_empty());
            let has_sequel = links.is_some() || !uploads.is_empty();
            if let Some(own) = own.as_new().filter(|own| {
                op.change.record().is_none() && (has_sequel || cycles.groups.contains_key(own))
            }) {
                numbers.insert(own.clone(), OpId(plan.changes.len() as u32));
            }
            let own = if is_spent { None } else { Some(op) };
            for op in own.into_iter().chain(links).chain(uploads).chain(removal) {
                plan.changes.push(Op { id: OpId(plan.changes.len() as u32), ..op });
            }
        }
    }
    if !numbers.is_empty() {
        let renumber = |record: &Ref| {
            record.as_new().and_then(|new| Some(Ref::new(&new.sync, *numbers.get(new)?)))
        };
        plans.iter_mut().flat_map(|plan| &mut plan.changes).for_each(|op| op.relink(&renumber));
    }
}

/// Which groups of creates link to which.
struct Cycles {
    /// The group of each new record that some op refers to.
    groups: HashMap<NewRecord, Group>,
    /// Each group that a group needs, directly or through others.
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

    fn leads_back(&self, new: &NewRecord, to: Group) -> bool {
        self.groups.get(new).is_some_and(|group| self.needs.contains(&(*group, to)))
    }
}

/// A link in the key stays: the record cannot be looked up without it, so it waits its turn instead.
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
    Some(sequel(op, Origin::FollowUp, Change::Update { record: own.clone(), before, after }))
}

/// A new file may never arrive, so those that it replaces stay until it has. A revert has no need
/// of that: what it removes is in the journal, and it can be run again.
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
    Some(sequel(op, Origin::Replaced, removal))
}

fn defer_uploads(op: &mut Op, own: &Ref) -> Vec<Op> {
    let is_upload = |item: &&Value| item.as_file().is_some_and(|file| file.needs_upload());
    let cells = op
        .change
        .cells()
        .iter()
        .filter(|(_, value)| value.items().iter().any(|item| is_upload(&item)));
    let cells: Vec<(FieldId, Value)> = cells.map(|(field, value)| (field, value.clone())).collect();
    let (record, origin) = op
        .change
        .record()
        .map_or((own.clone(), Origin::FollowUp), |record| (record.clone(), op.origin));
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
        uploads.extend(files.into_iter().map(|file| sequel(op, origin, attach(file))));
    }
    uploads
}

fn sequel(op: &Op, origin: Origin, change: Change) -> Op {
    Op { row: op.row, ..Op::new(op.id, op.table, op.key.clone(), origin, change) }
}
