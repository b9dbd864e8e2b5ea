//! A plan: the changes that would make tables match their sources.

use serde::{Deserialize, Serialize};

use super::{
    Address, Cells, Identity, Key, OpId, PlanId, RecordId, RunId, Schema, Table, TableId, View,
};
use crate::error::Error;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub format_version: u32,
    /// A hash of the destinations, the changes and the runs that they follow.
    pub id: PlanId,
    /// The run that this plan takes back.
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
    /// How many records the sync was allowed to delete: the base of `max_delete_share`.
    pub deletable: usize,
    pub changes: Vec<Op>,
    pub problems: Vec<Problem>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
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

/// What applying is expected to take, with the reads that guard the writes.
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

/// One change to one record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Op {
    pub id: OpId,
    pub table: TableId,
    pub key: Key,
    /// The row of the source that asks for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row: Option<u32>,
    /// The op that it takes back, in the same sync of the reverted run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undoes: Option<OpId>,
    #[serde(flatten)]
    pub change: Change,
}

/// An update or a delete cannot be built without what it replaces.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Change {
    Create {
        cells: Cells,
        /// The deleted record that this one brings back.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        restores: Option<RecordId>,
    },
    /// `before` and `after` hold the same fields: those that differ.
    Update {
        record: RecordId,
        before: Cells,
        after: Cells,
    },
    Delete {
        record: RecordId,
        seen: Cells,
    },
}

/// The kinds of [`Change`], in the order in which they are applied.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Create,
    Update,
    Delete,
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
    /// One row or record is left as it is.
    Skip,
    /// Holds the plan, which is past one of the config's `guardrails`.
    Guardrail,
    /// Holds the plan, whose deletes may rest on a misread source.
    Doubt,
    /// Blocks the plan.
    Error,
}

impl Severity {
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

impl Action {
    pub const ALL: [Action; 3] = [Self::Create, Self::Update, Self::Delete];

    pub fn verb(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Delete => "delete",
        }
    }
}

impl Change {
    pub fn action(&self) -> Action {
        match self {
            Self::Create { .. } => Action::Create,
            Self::Update { .. } => Action::Update,
            Self::Delete { .. } => Action::Delete,
        }
    }

    /// The existing record that the change is about.
    pub fn record(&self) -> Option<&RecordId> {
        match self {
            Self::Create { .. } => None,
            Self::Update { record, .. } | Self::Delete { record, .. } => Some(record),
        }
    }

    /// The cells that the change writes or, for a delete, expects to find.
    pub fn cells(&self) -> &Cells {
        match self {
            Self::Create { cells, .. } => cells,
            Self::Update { after, .. } => after,
            Self::Delete { seen, .. } => seen,
        }
    }
}

impl Summary {
    pub fn of(&self, action: Action) -> usize {
        match action {
            Action::Create => self.create,
            Action::Update => self.update,
            Action::Delete => self.delete,
        }
    }
}

impl Target {
    pub fn table(&self, id: TableId) -> Option<&TargetTable> {
        self.tables.iter().find(|target| target.table.id == id)
    }

    /// With each table as `schema` has it. One that is gone, or has lost a key field, is left out.
    #[must_use]
    pub fn refreshed(&self, schema: &Schema) -> Target {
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
            deletable: 0,
            changes: Vec::new(),
            problems: Vec::new(),
        }
    }

    /// The plan of a sync that could not be planned.
    pub fn failed(name: &str, error: Error) -> Self {
        let mut plan = Self::new(name, None);
        plan.problems.push(error.into());
        plan.recount();
        plan
    }

    pub fn problems_of(&self, severity: Severity) -> impl Iterator<Item = &Error> {
        self.problems.iter().filter(move |it| it.severity == severity).map(|it| &it.detail)
    }

    /// Brings `status` and `summary` in line with the changes and problems.
    pub fn recount(&mut self) {
        let [create, update, delete] = Action::ALL
            .map(|action| self.changes.iter().filter(|op| op.change.action() == action).count());
        let skipped = self.problems_of(Severity::Skip).count();
        self.summary = Summary { create, update, delete, skipped, ..self.summary };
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
        self.syncs.iter().any(|sync| !sync.changes.is_empty())
    }

    pub fn any_is(&self, status: Status) -> bool {
        self.syncs.iter().any(|sync| sync.status == status)
    }
}
