//! The planner: matching, links, diffing, guardrails, cost, and the inverse of a run.
//!
//! Does no I/O and reads no clock. Rows and records are both in the destination's stored form, so
//! planning again after an apply finds nothing. The syncs of one base are planned together, since
//! one can link to, or write to, the records that another creates.

mod checks;
mod cost;
mod diff;
mod directory;
mod draft;
mod dropped;
mod files;
mod guardrails;
mod inverse;
mod learning;
mod links;
mod matching;
mod overlap;
mod reconcile;
mod remarks;
mod second_read;
mod sequence;

pub use cost::{CostInputs, cost};
pub use draft::{Draft, Work};
pub use guardrails::{hold_dependants, judge, records_to_stay, recount_changes, recount_table};
pub use inverse::{CurrentState, PastRun, convert_entries, inverse};
pub use overlap::may_undo;
pub use reconcile::{CellStates, rebase, reconcile};
