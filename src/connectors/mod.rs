//! The systems that rows come from and records go to.
//!
//! Each system has one folder, which owns its settings, ids, wire format and the form in which it
//! stores values. The rest of the program sees only [`Source`], [`DestinationSettings`] and
//! [`Destination`]. To add a system, write its folder and add a line to [`built_in`].

pub mod airtable;
mod attachments;
mod command;
mod data;
mod deadline;
mod destination;
mod destination_settings;
mod file;
mod http;
pub mod lookups;
mod postgres;
mod registry;
pub mod socrata;
mod source;
mod sqlite;
mod substitution;
pub mod table_source;

use crate::settings::shapes::Short;

pub use attachments::{inspect_file, load_file};
pub use command::kill_all_commands;
pub use data::SourceData;
pub use deadline::within_deadline;
pub use destination::{
    Batch, CreateTableError, Delta, Destination, Download, Exported, Feed, FieldSpec, Query,
    SchemaWriter, WriteOutcome,
};
pub use destination_settings::{ConnectContext, DestinationSettings, Lifecycle, SandboxAccess};
pub use registry::{Connector, Registry};
pub use source::{ReadContext, Source, SourceContext};

/// Messages list the kinds in this order.
pub fn built_in() -> Registry {
    Registry::default()
        .source::<Short<file::Settings>>("file")
        .source::<Short<http::Settings>>("http")
        .source::<command::Settings>("command")
        .source::<sqlite::Settings>("sqlite")
        .source::<postgres::Settings>("postgres")
        .source::<airtable::SourceSettings>("airtable")
        .destination::<airtable::Settings>("airtable")
        .destination::<socrata::Settings>("socrata")
}
