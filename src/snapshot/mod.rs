//! Performs the reads that planning needs: sources, tables and the store. It makes no planning decision, and
//! writes nothing but the mirrors.
//!
//! [`read_base`] builds the planner's [`Snapshot`](crate::planner::Snapshot), and its [`Reader`] then serves
//! the further reads that the planner asks for. [`read_inverse`] does the same for a revert.

mod base;
pub mod current;
mod feed;
mod file_check;
mod inverse;
mod lookups;
mod prefetch;
mod reader;
pub mod saved;
mod setup;
mod sources;
mod tables;

pub use base::{BaseSnapshot, SyncSource, read_base};
pub use file_check::FirstRead;
pub use inverse::read_inverse;
pub use lookups::applied_lookups;
pub use prefetch::{Prefetched, prefetch};
pub use reader::Reader;
pub use sources::{SourceHandle, read_unconnected};
pub use tables::EmptyTable;

/// What a plan is made for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// To be looked at. No lock is held.
    Preview,
    /// To be applied by a person.
    Apply,
    /// To be applied by a pass.
    Unattended,
}
