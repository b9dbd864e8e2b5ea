//! A plan: the changes that would make tables match their sources.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Deserializer, Serialize, de};

use super::{
    Action, Address, Basis, FieldId, Identity, Learned, Op, Origin, PlanId, RunId, Schema, Step,
    Table, TableId, View,
};
use crate::error::Error;

pub(super) const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    #[serde(deserialize_with = "known_version")]
    pub format_version: u32,
    /// A hash of the destinations, the changes and the runs that they follow.
    pub id: PlanId,
    /// A hash of the counts and findings that decide whether the plan is held. Plans of version 0.1.0 have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) checksum: Option<String>,
    /// The run that this plan reverts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reverts: Option<RunId>,
    pub syncs: Vec<SyncPlan>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SyncPlan {
    pub name: String,
    pub status: Status,
    pub summary: Summary,
    pub cost: Cost,
    /// `None` when the sync failed before its table was known.
    pub destination: Option<Target>,
    /// The last run that wrote for this sync.
    pub follows: Option<RunId>,
    pub basis: Basis,
    /// Options that the changes add to selects. A revert cannot remove them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub new_options: Vec<NewOption>,
    /// What is done to the sync's own table, before and after its records.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    pub changes: Vec<Op>,
    pub problems: Vec<Problem>,
    /// What the journal is to remember of the source once this plan is applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) learned: Option<Learned>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ready,
    /// Applies only with a person's approval.
    Held,
    /// Cannot be applied.
    Blocked,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub create: usize,
    pub update: usize,
    pub delete: usize,
    pub unchanged: usize,
    pub skipped: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewOption {
    pub field: FieldId,
    pub name: String,
}

/// The estimated cost of applying the plan, including the reads before each write.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cost {
    pub api_calls: usize,
    pub seconds: u64,
}

/// Where a sync's changes go.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Target {
    #[serde(flatten)]
    pub address: Address,
    /// Every table that an op touches, the sync's own first.
    pub tables: Vec<TargetTable>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TargetTable {
    #[serde(flatten)]
    pub table: Table,
    pub key: Identity,
    /// Only records in this view may be deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub view: Option<View>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub severity: Severity,
    #[serde(flatten)]
    pub detail: Error,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Worth knowing; changes nothing.
    Note,
    /// Something may be wrong, though the plan does no harm. An unattended pass sends an alert.
    Warning,
    /// A row is left out, as the mode asks.
    Skip,
    /// A row is left out because something in it is wrong.
    Invalid,
    /// A record, or some of its cells, should change but will be kept as they are.
    Kept,
    /// Holds the plan, which exceeds one of the config's `guardrails`.
    Guardrail,
    /// Holds the plan, because its deletes may be caused by a misread source.
    Doubt,
    /// Blocks the plan.
    Error,
}

impl Severity {
    pub fn leaves_out(self) -> bool {
        matches!(self, Self::Skip | Self::Invalid | Self::Kept)
    }

    pub fn holds(self) -> bool {
        matches!(self, Self::Guardrail | Self::Doubt)
    }

    pub fn problem(self, message: impl Into<String>) -> Problem {
        Problem { severity: self, detail: Error::new(message) }
    }
}

impl From<Error> for Problem {
    fn from(detail: Error) -> Self {
        Self { severity: Severity::Error, detail }
    }
}

impl Target {
    /// The table of the sync itself.
    pub(crate) fn own(&self) -> Option<&TargetTable> {
        self.tables.first()
    }

    pub fn table(&self, id: TableId) -> Option<&TargetTable> {
        self.tables.iter().find(|target| target.table.id == id)
    }

    /// A copy with each table's current definition from `schema`. A table that is gone, or has lost a key
    /// field, is left out.
    #[must_use]
    pub(crate) fn refreshed(&self, schema: &Schema) -> Target {
        let refresh = |old: &TargetTable| {
            let table = schema.table(old.table.id)?;
            let has_key = old.key.fields.iter().all(|field| table.field(*field).is_some());
            has_key.then(|| TargetTable { table: table.clone(), ..old.clone() })
        };
        Target {
            address: self.address.clone(),
            tables: self.tables.iter().filter_map(refresh).collect(),
        }
    }
}

impl SyncPlan {
    /// A plan with no changes yet.
    pub fn new(name: &str, destination: Option<Target>) -> Self {
        Self {
            name: name.to_owned(),
            status: Status::Ready,
            summary: Summary::default(),
            cost: Cost::default(),
            destination,
            follows: None,
            basis: Basis::default(),
            new_options: Vec::new(),
            steps: Vec::new(),
            changes: Vec::new(),
            problems: Vec::new(),
            learned: None,
        }
    }

    /// The plan of a sync that could not be planned.
    pub fn failed(name: &str, error: Error) -> Self {
        let mut plan = Self::new(name, None);
        plan.problems.push(error.into());
        plan.recount();
        plan
    }

    /// How many records it deletes or marks as missing.
    pub(crate) fn removals(&self) -> usize {
        self.changes.iter().filter(|op| op.action().removes()).count()
    }

    /// Whether it deletes or marks a record because no row matches it.
    pub(crate) fn removes_missing(&self) -> bool {
        self.changes.iter().any(|op| op.origin == Origin::Missing)
    }

    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty() || !self.steps.is_empty()
    }

    /// Replaces the placeholder ids of planned fields, and of a planned table, with the real ids in `table`.
    /// Call it after the plan's steps have created them.
    pub(crate) fn bind(&mut self, table: &Table) -> Result<(), Error> {
        let Some(own) = self.destination.as_mut().and_then(|target| target.tables.first_mut())
        else {
            return Ok(());
        };
        let mut ids = HashMap::new();
        for planned in own.table.fields.iter().filter(|field| field.id.is_planned()) {
            let made = table.field_named(&planned.name).filter(|made| made.kind == planned.kind);
            let mismatch = || {
                Error::new(format!(
                    "the new field {} is missing, or has another type than the plan gave it",
                    planned.name
                ))
                .hint("plan again")
            };
            ids.insert(planned.id, made.ok_or_else(mismatch)?.id);
        }
        let real_id = |id: FieldId| ids.get(&id).copied().unwrap_or(id);
        let planned_table = own.table.id;
        own.table = table.clone();
        for id in &mut own.key.fields {
            *id = real_id(*id);
        }
        if let Some(learned) = &mut self.learned {
            learned.rename(real_id);
        }
        for op in self.changes.iter_mut().filter(|op| op.table == planned_table) {
            op.table = table.id;
            for id in &mut op.casts {
                *id = real_id(*id);
            }
            let (_, all_cells) = op.change.parts_mut();
            for cells in all_cells {
                cells.rename(real_id);
            }
        }
        Ok(())
    }

    pub fn problems_of(&self, severity: Severity) -> impl Iterator<Item = &Error> {
        self.problems
            .iter()
            .filter(move |problem| problem.severity == severity)
            .map(|problem| &problem.detail)
    }

    /// How many rows or records are left out although they were meant to be written.
    pub fn shortfall(&self) -> usize {
        self.problems_of(Severity::Invalid).count() + self.problems_of(Severity::Kept).count()
    }

    /// The other syncs whose new records this one needs.
    pub fn needs(&self) -> HashSet<&str> {
        let new = self.changes.iter().flat_map(Op::new_records);
        new.map(|new| new.sync.as_str()).filter(|sync| *sync != self.name).collect()
    }

    /// Computes `status` and `summary` from the changes and problems. If the plan is blocked, removes its changes.
    pub fn recount(&mut self) {
        if self.problems_of(Severity::Error).next().is_some() {
            self.steps = Vec::new();
            self.changes = Vec::new();
            self.new_options = Vec::new();
            self.cost = Cost::default();
        }
        let count = |action| self.changes.iter().filter(|op| op.action() == action).count();
        let edits = self
            .changes
            .iter()
            .filter(|op| op.origin != Origin::FollowUp && op.action() != Action::Delete);
        self.summary = Summary {
            create: count(Action::Create),
            update: edits.filter_map(|op| op.change.record()).collect::<HashSet<_>>().len(),
            delete: count(Action::Delete),
            unchanged: self.summary.unchanged,
            skipped: self.problems.iter().filter(|problem| problem.severity.leaves_out()).count(),
        };
        self.status = if self.problems_of(Severity::Error).next().is_some() {
            Status::Blocked
        } else if self.problems.iter().any(|problem| problem.severity.holds()) {
            Status::Held
        } else {
            Status::Ready
        };
    }
}

impl Plan {
    pub fn has_changes(&self) -> bool {
        self.syncs.iter().any(SyncPlan::has_changes)
    }

    pub fn any_is(&self, status: Status) -> bool {
        self.syncs.iter().any(|sync| sync.status == status)
    }
}

fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        FORMAT_VERSION => Ok(FORMAT_VERSION),
        other => Err(de::Error::custom(format!("it has format {other}, not {FORMAT_VERSION}"))),
    }
}
