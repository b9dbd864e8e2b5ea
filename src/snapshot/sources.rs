//! Reads each source once, however many syncs have it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use tokio::sync::OnceCell;

use crate::blocking::run_blocking;
use crate::config::ParsedSync;
use crate::connectors::{
    DestinationSettings, ReadContext, SourceData, inspect_file, table_source, within_deadline,
};
use crate::error::{Error, Result};
use crate::mapping::{self, Desired};
use crate::model::{Events, Sheet};
use crate::session::{Connection, Session, Workspace};
use crate::spec::{SyncSpec, TableChoice};

/// What has been read of a session's sources so far, by [`Connection::source_id`].
#[derive(Default, Clone)]
pub struct Sources(HashMap<usize, SourceHandle>);

impl Sources {
    pub fn handle(&mut self, connection: &Connection) -> SourceHandle {
        self.0.entry(connection.source_id).or_default().clone()
    }
}

/// A source that is read on first use. Clones share that read, and its bytes are freed with the last of
/// them. The default is a new read.
#[derive(Default, Clone)]
pub struct SourceHandle(Arc<OnceCell<Result<Arc<SourceData>>>>);

impl SourceHandle {
    /// The cells that the source's rows ask for.
    pub async fn desired(
        self,
        session: &Session,
        connection: &Connection,
        spec: &SyncSpec,
    ) -> Result<Desired> {
        let wanted = mapping::wanted_columns(spec)?;
        let data = self.data(session, connection, &wanted).await?;
        drop(self);
        map_rows(&session.workspace, connection, spec, move |map| {
            match data.batches(&wanted, true, map)? {
                // A later batch had a column that the first lacked.
                None => data.batches(&wanted, false, map),
                mapped => Ok(mapped),
            }
        })
        .await
    }

    /// All of its rows, with the `wanted` columns or, with `every_column`, with all columns.
    pub async fn sheet(
        &self,
        session: &Session,
        connection: &Connection,
        wanted: Vec<String>,
        every_column: bool,
    ) -> Result<Sheet> {
        let data = self.data(session, connection, &wanted).await?;
        run_blocking(move || data.sheet(&wanted, every_column)).await
    }

    /// Reads the source, unless a clone already has.
    pub async fn data(
        &self,
        session: &Session,
        connection: &Connection,
        wanted: &[String],
    ) -> Result<Arc<SourceData>> {
        let read = || async {
            let data = match connection.sync.source.table() {
                Some(table) => Box::pin(read_table(session, connection, &*table)).await?,
                None => {
                    read_unconnected(&connection.sync, wanted, &session.workspace.options.events)
                        .await?
                }
            };
            Ok(Arc::new(data))
        };
        self.0.get_or_init(read).await.clone()
    }
}

/// Reads a source that is not a table. Reading a table needs a session, so here it gives no rows.
pub async fn read_unconnected(
    sync: &ParsedSync,
    wanted: &[String],
    events: &Events,
) -> Result<SourceData> {
    let context = ReadContext { secrets: &sync.source_secrets, wanted, events };
    within_deadline(sync.source.deadline(), sync.source.read(&context)).await
}

/// Reads only the fields that the syncs with this source need.
async fn read_table(
    session: &Session,
    connection: &Connection,
    settings: &dyn DestinationSettings,
) -> Result<SourceData> {
    let base = session.workspace.connect(settings).await?;
    let schema = match session.with_same_schema(base.address(), settings) {
        Some(other) => Arc::clone(other.schema().await?),
        None => Arc::new(base.schema().await?),
    };
    let choice = TableChoice {
        table: settings.table(),
        view: settings.view(),
        config_path: connection.sync.source_path.clone(),
    };
    let (table, view) = choice.find(&schema)?;

    let mut wanted = Vec::new();
    for other in session.connections().filter(|other| other.source_id == connection.source_id) {
        match other.spec(&[]).await.and_then(|spec| mapping::wanted_columns(&spec)) {
            Ok(columns) if other.sync.destination.new_table().is_none() => wanted.extend(columns),
            // A sync that has a mistake, or that may create fields, could need any field.
            _ => wanted.extend(table.fields.iter().map(|field| field.name.clone())),
        }
    }
    let id_column = settings.capabilities().dialect.id_column();
    let data = table_source::read(&*base, &schema, (table, view), &wanted, id_column).await;
    session.workspace.store.health.count_calls(connection.number, base.calls())?;
    data
}

/// [`mapping::map`], with everything but the rows filled in.
type MapBatches<'a> =
    &'a dyn Fn(&mut dyn Iterator<Item = Result<Sheet>>) -> Result<Option<Desired>>;

/// Maps rows on a thread of its own. `feed` passes its batches of rows to the function that it is given.
pub async fn map_rows(
    workspace: &Workspace,
    connection: &Connection,
    spec: &SyncSpec,
    feed: impl FnOnce(MapBatches<'_>) -> Result<Option<Desired>> + Send + 'static,
) -> Result<Desired> {
    let (spec, largest_upload) = (spec.clone(), connection.limits.largest_upload);
    let formats = workspace.store.observations.learned(connection.number)?.formats;
    let inspect = move |folder: &Path, path: &str| inspect_file(folder, path, largest_upload);
    let mapped =
        run_blocking(move || feed(&|batches| mapping::map(batches, &spec, &formats, &inspect)))
            .await?;
    mapped.ok_or_else(|| {
        Error::new("the source's columns changed while it was read").hint("try again")
    })
}
