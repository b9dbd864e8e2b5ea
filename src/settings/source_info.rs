//! What the rest of the program needs to know about a sync's source, whatever its connector.

use std::path::PathBuf;

#[derive(Debug, Clone, Default)]
pub struct SourceInfo {
    pub kind: SourceKind,
    /// The file, if the source is one. It is read again after planning, to check that it has not changed.
    pub file: Option<PathBuf>,
    /// Standard input can be read only once.
    pub is_stdin: bool,
    /// Whether it is read page by page. Pages can shift during a read, which then misses a row.
    pub is_paged: bool,
    /// Whether it is on this machine, and so quick to read.
    pub is_local: bool,
    /// Whether the source needs the list of wanted columns before it is read.
    pub needs_columns: bool,
    /// The fields that its templates read from a record, as in `{{ record.Domain }}`.
    pub record_fields: Vec<String>,
}

/// What the built-in checks need to know about where the rows came from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum SourceKind {
    File,
    /// One HTTP response, with no `paginate` to say whether more could follow.
    UnpagedResponse,
    #[default]
    Other,
}
