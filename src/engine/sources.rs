//! Reads each source once, however many syncs have it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use tokio::sync::OnceCell;

use super::Engine;
use super::connection::Connection;
use super::each::LookupRound;
use super::session::Session;
use crate::blocking::run_blocking;
use crate::config::ParsedSync;
use crate::connectors::{
    DestinationSettings, ReadContext, SourceData, inspect_file, table_source, within_deadline,
};
use crate::error::{Error, Result};
use crate::mapping::{self, Desired};
use crate::model::{Events, Sheet};
use crate::spec::{SyncSpec, TableChoice};

type Slot = Arc<OnceCell<Result<Arc<SourceData>>>>;

/// What has been read of a session's sources so far.
#[derive(Default)]
pub struct Sources {
    /// By [`config::SyncConfig::source_id`].
    fetched: HashMap<usize, Slot>,
    /// The responses of `for_each`, by the sync's name.
    pub lookups: HashMap<String, Result<(Desired, LookupRound)>>,
}

/// A sync's share in a source. What was read is freed when the last share is used.
pub struct SourceHandle<'a> {
    session: &'a Session<'a>,
    fetched: Slot,
}

/// A sync's rows, or the way to them.
pub enum Rows<'a> {
    Unread(SourceHandle<'a>),
    Read(Box<Result<(Desired, LookupRound)>>),
}

impl<'a> Rows<'a> {
    /// With no `fields`, only the source tells which fields and linked tables have to be read. It is
    /// then read first where that is quick, or may spare whole tables.
    pub async fn of(
        share: SourceHandle<'a>,
        connection: &Connection<'_>,
        spec: &mut SyncSpec,
    ) -> Self {
        let is_quick = connection.parsed.source_info.is_local;
        let has_links = spec.rules.iter().any(|rule| rule.link.is_some());
        if spec.lists_fields || spec.each.is_some() || !(is_quick || has_links) {
            return Self::Unread(share);
        }
        let desired = share.desired(connection, spec).await;
        spec.narrow(desired.as_ref().map_or(&[], |it| &it.fields));
        Self::Read(desired.map(|desired| (desired, LookupRound::default())).into())
    }
}

impl Sources {
    pub fn share<'a>(
        &mut self,
        session: &'a Session<'a>,
        connection: &Connection<'_>,
    ) -> SourceHandle<'a> {
        SourceHandle {
            session,
            fetched: Arc::clone(self.fetched.entry(connection.sync.source_id).or_default()),
        }
    }

    /// For a second plan from the same reads. It has no responses of `for_each`.
    pub fn for_reuse(&self) -> Self {
        Self { fetched: self.fetched.clone(), lookups: HashMap::new() }
    }
}

impl<'a> SourceHandle<'a> {
    /// For a read of its own.
    pub fn fresh(session: &'a Session<'a>) -> Self {
        Self { session, fetched: Arc::default() }
    }

    pub async fn desired(self, connection: &Connection<'_>, spec: &SyncSpec) -> Result<Desired> {
        let wanted = mapping::wanted_columns(spec)?;
        let fetched = self.fetched(connection, &wanted).await?;
        drop(self.fetched);
        map(self.session.engine, connection, spec, move |map| {
            match fetched.batches(&wanted, true, map)? {
                None => fetched.batches(&wanted, false, map),
                mapped => Ok(mapped),
            }
        })
        .await
    }

    /// All of its rows, with the `wanted` columns or, with `every_column`, with all.
    pub async fn sheet(
        &self,
        connection: &Connection<'_>,
        wanted: Vec<String>,
        every_column: bool,
    ) -> Result<Sheet> {
        let fetched = self.fetched(connection, &wanted).await?;
        run_blocking(move || fetched.sheet(&wanted, every_column)).await
    }

    /// Reads the source, unless another share has. `wanted` finds the rows of an HTTP page, to count them.
    pub async fn fetched(
        &self,
        connection: &Connection<'_>,
        wanted: &[String],
    ) -> Result<Arc<SourceData>> {
        self.fetched
            .get_or_init(|| async { self.fetch(connection, wanted).await.map(Arc::new) })
            .await
            .clone()
    }

    async fn fetch(&self, connection: &Connection<'_>, wanted: &[String]) -> Result<SourceData> {
        match connection.parsed.source.table() {
            Some(table) => self.table(connection, &*table).await,
            None => fetch_outside(connection.parsed, wanted, &self.session.engine.events).await,
        }
    }

    /// Only the fields that are needed are read, so those of every sync that shares it.
    async fn table(
        &self,
        connection: &Connection<'_>,
        settings: &dyn DestinationSettings,
    ) -> Result<SourceData> {
        let base = self.session.reach(settings).await?;
        let own;
        let schema = match self.session.twin(base.address(), settings) {
            Some(twin) => twin.schema().await?,
            None => {
                own = base.schema().await?;
                &own
            }
        };
        let table = TableChoice {
            table: settings.table(),
            view: settings.view(),
            config_path: connection.parsed.source_path.clone(),
        }
        .find(schema)?;
        let mut wanted = Vec::new();
        for other in
            self.session.connections().filter(|it| it.sync.source_id == connection.sync.source_id)
        {
            // Which fields a sync needs is not known while it is at fault, or may create some.
            let columns = other.spec(&[]).await.and_then(|spec| mapping::wanted_columns(&spec));
            let columns = columns.ok().filter(|_| other.parsed.destination.new_table().is_none());
            wanted.extend(columns.unwrap_or_else(|| {
                table.0.fields.iter().map(|field| field.name.clone()).collect()
            }));
        }
        let fetched = table_source::read(
            &*base,
            schema,
            table,
            &wanted,
            settings.capabilities().dialect.id_column(),
        )
        .await;
        self.session.engine.store.health.count_calls(connection.number, base.calls())?;
        fetched
    }
}

/// Reads a source that needs no connection to a base. Any other gives no rows.
pub async fn fetch_outside(
    sync: &ParsedSync,
    wanted: &[String],
    events: &Events,
) -> Result<SourceData> {
    let context = ReadContext { secrets: &sync.source_secrets, wanted, events };
    within_deadline(sync.source.deadline(), sync.source.read(&context)).await
}

type Map<'a> = &'a dyn Fn(&mut dyn Iterator<Item = Result<Sheet>>) -> Result<Option<Desired>>;

/// The cells that a source's rows ask for. `feed` gives its batches to [`mapping::map`].
pub async fn map(
    engine: &Engine,
    connection: &Connection<'_>,
    spec: &SyncSpec,
    feed: impl FnOnce(Map<'_>) -> Result<Option<Desired>> + Send + 'static,
) -> Result<Desired> {
    let (spec, most_bytes) = (spec.clone(), connection.limits.largest_upload);
    let formats = engine.store.observations.learned(connection.number)?.formats;
    let inspect = move |folder: &Path, path: &str| inspect_file(folder, path, most_bytes);
    let mapped =
        run_blocking(move || feed(&|batches| mapping::map(batches, &spec, &formats, &inspect)))
            .await?;
    mapped.ok_or_else(|| {
        Error::new("the source's columns changed while it was read").hint("try again")
    })
}
