//! The planner on its own: each case is a snapshot and the plan that it must give.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod fixture;
mod guardrails;
mod inverse;
mod links;
mod modes;
mod overlap;
mod reads;
