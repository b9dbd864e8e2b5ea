//! A sync's settings as the user wrote them, apart from those of its source and its destination, which
//! belong to their connectors. `spec` resolves them against a schema.

mod config_path;
mod field;
mod for_each;
mod language;
mod parse;
mod schedule;
pub mod shapes;
mod source_info;
mod sync;

pub use config_path::{ConfigPath, ConfigText};
pub use field::{DecimalMark, FieldSettings, Percent, Write};
pub use for_each::ForEach;
pub use language::Language;
pub use parse::{ParseError, ShapeError, parse};
pub use shapes::Constant;
pub use source_info::{SourceInfo, SourceKind};
pub use sync::{
    DEFAULT_PAUSE_AFTER_FAILURES, Guardrails, Mode, OnInvalid, OnRejected, SyncSettings, Unlisted,
};
