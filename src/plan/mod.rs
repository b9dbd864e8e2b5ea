//! The planner: matching, diffing, guardrails, cost, and the inverse of a run.
//!
//! Does no I/O and reads no clock. Rows and records are both in the destination's stored form, so
//! planning again after an apply finds nothing.

mod cost;
mod diff;
mod guardrails;
mod inverse;
mod matching;
mod reconcile;

pub use cost::cost;
pub use diff::diff;
pub use guardrails::judge;
pub use inverse::{Past, Present, inverse};
pub use matching::Matching;
pub use reconcile::reconcile;
