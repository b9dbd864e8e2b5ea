//! Makes an Airtable table or a Socrata dataset match a source, shows what would change first, and
//! can revert a run.
//!
//! An [`Engine`] is a config and its journal. [`Engine::plan`] writes nothing and gives a
//! [`model::Plan`]. [`Engine::prepare`], [`Engine::prepare_saved`] and [`Engine::prepare_revert`]
//! take the lock of each base and give a [`Prepared`] plan, which can be reviewed and then applied.
//! [`Engine::run`] is one unattended pass, and [`Engine::check`] lists the problems of a config.
//! Nothing is printed: progress comes as [`model::Event`]s.
//!
//! The engine needs a Tokio runtime. An `Engine` can be cloned and shared between tasks, and a `Prepared` plan
//! can be moved to another task. Branch on [`Error::kind`], never on an error's text.
//!
//! This runs the example config, whose base is a built-in stand-in for Airtable:
//!
//! ```
//! use std::sync::Arc;
//!
//! use rowplan::model::Event;
//! use rowplan::{Approval, Engine, Options};
//!
//! # #[tokio::main]
//! # async fn main() -> rowplan::Result<()> {
//! # let state = tempfile::tempdir().unwrap();
//! let mut options = Options::new("sync.example.yaml");
//! # options.state = Some(state.path().to_owned());
//! options.events = Arc::new(|event| {
//!     if let Event::Applying { sync, done, total } = event {
//!         eprintln!("{sync}: {done} of {total}");
//!     }
//! });
//! let engine = Engine::open(options)?;
//!
//! let prepared = engine.prepare().await?;
//! assert_eq!(prepared.plan().syncs[0].summary.create, 2);
//! let report = prepared.apply(Approval::ReadyOnly).await?;
//! assert!(report.run.is_some_and(|run| run.syncs[0].summary.is_complete()));
//! assert!(!engine.plan().await?.has_changes());
//!
//! engine.prepare_revert("last", false).await?.apply(Approval::ReadyOnly).await?;
//! assert!(engine.plan().await?.has_changes());
//! # Ok(())
//! # }
//! ```

mod apply;
mod blocking;
mod config;
mod connectors;
mod engine;
mod error;
mod formats;
mod http;
mod init;
mod mapping;
pub mod model;
mod notify;
mod planner;
mod private;
mod render;
mod secrets;
mod session;
mod settings;
mod snapshot;
mod spec;
mod store;
mod text;

// Reachable for the binary and the tests, and no part of the API.
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod daemon;
#[doc(hidden)]
pub mod sandbox;

pub use engine::{
    Approval, Engine, Finding, Pass, PassUnderWay, Prepared, Report, Stored, SyncPass, SyncStatus,
};
pub use error::{Error, ErrorKind, Result};
pub use session::Options;
pub use store::Pruned;
