//! Reads a source to its end, or fails: a short read would look like deleted rows.

mod attachments;
mod builder;
mod delimited;
mod file;
mod grid;
mod header;
mod json;
mod workbook;
mod xml;

pub use attachments::{inspect_file, load_file};
pub use file::read;
