//! Reads a source to its end, or fails: a short read would look like deleted rows.
//!
//! Each kind of source gives documents, and one set of parsers turns those into rows.

pub mod airtable;
mod attachments;
mod builder;
pub mod command;
pub mod each;
mod fetched;
pub mod file;
mod format;
pub mod http;
mod listing;
pub mod postgres;
pub mod sqlite;
mod template;

pub use attachments::{inspect_file, load_file};
pub use fetched::Fetched;
