//! The data types of plans, runs, schemas and values. Nothing here does I/O.
//!
//! A [`Plan`] has a [`SyncPlan`] of [`Op`]s for each sync; applying it leaves a [`Run`] with an
//! [`Entry`] for each op.

mod basis;
mod capabilities;
mod cells;
mod event;
mod geo;
mod health;
mod id;
mod key;
mod learned;
mod limits;
mod member;
mod memory;
mod mirror;
mod op;
mod plan;
mod plan_file;
mod run;
mod schema;
mod sheet;
mod step;
mod sync_id;
mod value;

pub use basis::{Basis, Check, Suspicion};
pub(crate) use capabilities::{Capabilities, Dialect, Select};
pub use cells::Cells;
pub(crate) use cells::Record;
pub use event::{Event, Events, Phase};
pub use geo::{Location, Postal, Shape};
pub(crate) use health::{Alert, Channel};
pub use health::{Condition, Standing, SyncHealth};
pub use id::{FieldId, NewRecord, OpId, PlanId, RecordId, Ref, RunId, TableId, ViewId};
pub use key::{Identity, Key, KeyCase};
pub(crate) use learned::{Formats, Learned};
pub(crate) use limits::Limits;
pub use member::{Barcode, File, FileSource, Link, WebLink};
pub(crate) use memory::{Convention, Fetch, FileObservations, Memory, Recreated};
pub(crate) use mirror::{FeedState, Mirror, Position, Touched};
pub use op::{Action, Belongings, Change, Comment, Inbound, Op, Origin};
pub use plan::{
    Cost, NewOption, Plan, Problem, Severity, Status, Summary, SyncPlan, Target, TargetTable,
};
pub(crate) use plan_file::buffered;
pub use run::{Entry, Run, RunSync, State, Tally};
pub use schema::{Address, Field, Kind, Table, View};
pub(crate) use schema::{Details, Linked, Schema};
pub(crate) use sheet::{Datum, Defect, DefectKind, Ending, Facet, Row, RowNumber, Sheet};
pub use step::{NewField, Step};
pub(crate) use step::{Sample, TableCreation};
pub(crate) use sync_id::{SyncId, TableAddress};
pub use value::{Members, Value};
