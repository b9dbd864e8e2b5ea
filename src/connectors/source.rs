//! What every source provides. A source is read to its end or fails, since a short read would look
//! like deleted rows.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;

use super::substitution::Substitution;
use super::{DestinationSettings, SourceData};
use crate::error::{Error, Result};
use crate::formats::Document;
use crate::model::Events;
use crate::secrets::{Credential, Secrets};
use crate::settings::shapes::Short;
use crate::settings::{ConfigPath, SourceInfo};

/// A source: its settings, and the code that reads it. Each read gives documents, which `formats` turns into rows.
#[async_trait]
pub trait Source: Send + Sync {
    fn credentials() -> &'static [Credential]
    where
        Self: Sized,
    {
        &[]
    }

    /// Called once after parsing, for what the settings take from their surroundings.
    fn prepare(&mut self, _context: &SourceContext<'_>) {}

    /// Checks these settings. `config_path` points to them in the config.
    fn check(&self, _config_path: &ConfigPath) -> Result<()> {
        Ok(())
    }

    fn info(&self) -> SourceInfo;

    /// How long a whole read may take. For a table, or with `for_each`, it limits each request instead.
    fn deadline(&self) -> Duration;

    /// What the source sends and may get echoed back. `variables` are the names and values of those
    /// that its settings use.
    fn secrets(&self, _variables: &[(String, String)]) -> Secrets {
        Secrets::default()
    }

    /// The caller applies the deadline, by dropping the future.
    async fn read(&self, context: &ReadContext<'_>) -> Result<SourceData>;

    /// Set if the source is a table of a system that is also a destination. The caller then connects
    /// to it and uses `table_source`, so that it shares the rate limit with the syncs that write there.
    fn table(&self) -> Option<Box<dyn DestinationSettings>> {
        None
    }

    /// A client for `for_each`.
    fn lookup_client<'a>(
        &'a self,
        _context: &ReadContext<'a>,
    ) -> Result<Box<dyn LookupClient + 'a>> {
        Err(Error::new("this source cannot send a request for each record")
            .hint("use `http` or `command`"))
    }
}

pub struct SourceContext<'a> {
    /// The config's folder, which paths are relative to.
    pub folder: &'a Path,
    /// The environment variables that hold the credentials of destinations.
    pub credential_variables: &'a [&'static str],
}

pub struct ReadContext<'a> {
    pub secrets: &'a Secrets,
    /// The columns that the sync needs.
    pub wanted: &'a [String],
    pub events: &'a Events,
}

/// Sends the requests of `for_each`. Each call applies the source's deadline itself.
#[async_trait]
pub trait LookupClient: Send + Sync {
    /// Called before the first request, so that a refused login fails the sync and not each record.
    async fn log_in(&self) -> Result<()> {
        Ok(())
    }

    /// `None` if the response says that there is no data.
    async fn request(&self, substitution: Substitution<'_>) -> Result<Option<Document>>;

    /// The source's secrets, with any token that was granted since.
    fn secrets(&self) -> Secrets;
}

/// Lets a source be written in its short form, such as `file: items.csv`.
#[async_trait]
impl<S: Source> Source for Short<S> {
    fn prepare(&mut self, context: &SourceContext<'_>) {
        self.0.prepare(context);
    }

    fn check(&self, config_path: &ConfigPath) -> Result<()> {
        self.0.check(config_path)
    }

    fn info(&self) -> SourceInfo {
        self.0.info()
    }

    fn deadline(&self) -> Duration {
        self.0.deadline()
    }

    fn secrets(&self, variables: &[(String, String)]) -> Secrets {
        self.0.secrets(variables)
    }

    async fn read(&self, context: &ReadContext<'_>) -> Result<SourceData> {
        self.0.read(context).await
    }

    fn lookup_client<'a>(
        &'a self,
        context: &ReadContext<'a>,
    ) -> Result<Box<dyn LookupClient + 'a>> {
        self.0.lookup_client(context)
    }
}
