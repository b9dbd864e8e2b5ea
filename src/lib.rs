//! Makes an Airtable table match a source, shows what would change first, and can take a run back.
//!
//! An [`Engine`] is a config and its journal. [`Engine::plan`] writes nothing and gives a
//! [`model::Plan`]. [`Engine::prepare`], [`Engine::prepare_saved`] and [`Engine::prepare_revert`]
//! take the lock of each base and give a [`Prepared`] plan, which can be reviewed and then applied.
//! [`Engine::run`] is one unattended pass, and [`schedule::Daemon`] makes those on each sync's schedule.

//!
//! ```
//! use rowplan::{Approval, Engine, Options};
//!
//! # #[tokio::main]
//! # async fn main() -> rowplan::Result<()> {
//! # let state = tempfile::tempdir().unwrap();
//! let mut options = Options::new("sync.example.yaml");
//! # options.state = Some(state.path().to_owned());
//! let engine = Engine::open(options)?;
//!
//! let prepared = engine.prepare().await?;
//! assert!(prepared.plan().has_changes());
//! prepared.apply(Approval::ReadyOnly).await?;
//!
//! assert!(!engine.plan().await?.has_changes());
//! # Ok(())
//! # }
//! ```

mod apply;
mod config;
mod current;
mod destination;
mod engine;
mod error;
mod http;
mod job;
mod journal;
mod mapping;
pub mod model;
mod notify;
mod plan;
mod private;
pub mod render;
pub mod sandbox;
pub mod schedule;
mod source;
mod text;

pub use engine::{Approval, Engine, Options, Pass, Prepared, Report, Stored, SyncPass, SyncStatus};
pub use error::{Error, Result};
pub use journal::Pruned;
pub use text::parse_span;
