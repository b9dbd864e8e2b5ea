//! Reads a source to its end, or fails: a short read would look like deleted rows.
//!
//! Each kind of source gives documents, and one set of parsers turns those into rows.

pub mod airtable;
mod attachments;

pub mod command;
mod deadline;
pub mod each;
mod fetched;
pub mod file;

pub mod http;

pub mod postgres;
mod process_group;
pub mod sqlite;
mod template;

pub use attachments::{inspect_file, load_file};
pub use deadline::within_deadline;
pub use fetched::SourceData;
pub use process_group::kill_all_commands;
