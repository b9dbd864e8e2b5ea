//! Reads a source to its end, or fails: a short read would look like deleted rows.

mod builder;
mod delimited;
mod file;
mod grid;
mod json;

pub use file::read;
