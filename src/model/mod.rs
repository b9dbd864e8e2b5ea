//! The data that the other modules pass to one another. No I/O.
//!
//! A source gives a [`Sheet`]; a destination gives a [`Schema`] and [`Record`]s; planning turns the
//! two into a [`Plan`] of [`Op`]s; applying it leaves a [`Run`] with an [`Entry`] for each op.

mod cells;
mod event;
mod id;
mod key;
mod plan;
mod plan_file;
mod run;
mod schema;
mod sheet;
mod value;

pub use cells::{Cells, Record};
pub use event::{Event, Events};
pub use id::{FieldId, OpId, PlanId, RecordId, RunId, TableId, ViewId};
pub use key::{Identity, Key, KeyCase};
pub use plan::{
    Action, Change, Cost, Op, Plan, Problem, Severity, Status, Summary, SyncPlan, Target,
    TargetTable,
};
pub use run::{Entry, Run, RunSync, State, Tally};
pub use schema::{Address, Field, Kind, Limits, Schema, Table, View};
pub use sheet::{Datum, Row, Sheet};
pub use value::{Barcode, Value};
