//! What every destination provides: reading and writing records, changing tables, and perhaps a change feed.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;

use crate::error::{Error, Result};
use crate::model::{
    Address, Comment, Field, FieldId, File, Kind, Limits, NewField, Op, Position, Problem, Record,
    RecordId, Sample, Schema, Select, Step, Table, TableId, Touched, ViewId,
};
use crate::settings::FieldSettings;
use crate::text::suggest;

/// A client for one base, or for one dataset.
#[async_trait]
pub trait Destination: Send + Sync {
    fn address(&self) -> &Address;

    /// Whether this destination can read and write `table`. A single-table destination reaches only its own table.
    fn reaches(&self, _table: TableId) -> bool {
        true
    }

    /// For a single-table destination, returns a destination for another table on the same server, with the
    /// same credentials.
    fn sibling(&self, _table: TableId) -> Result<Option<Arc<dyn Destination>>> {
        Ok(None)
    }

    /// Tells a single-table destination the id of its table, once its sync has created that table.
    fn adopt(&self, _table: TableId) {}

    fn limits(&self) -> Limits;

    /// How many calls have been made so far.
    fn calls(&self) -> usize;

    async fn schema(&self) -> Result<Schema>;

    /// Streams the records page by page, each record once. If any could not be read, the stream ends with an error.
    fn read<'a>(&'a self, query: Query<'a>) -> BoxStream<'a, Result<Vec<Record>>>;

    /// Like [`Self::read`], but each record also comes with its cells as a source would give them, including
    /// computed cells. With a view, records come in the view's order. Without one, the same records always
    /// come in the same order.
    fn export<'a>(&'a self, query: Query<'a>) -> BoxStream<'a, Result<Vec<Exported>>> {
        Box::pin(futures_util::stream::iter([Err(Error::new(format!(
            "{} cannot be read as a source",
            query.table.name
        )))]))
    }

    /// Waits until a write may be sent, and returns the current time between two writes. It is separate
    /// from [`Self::write`] so that a run that stops during the wait knows that nothing was sent.
    async fn ready(&self) -> Result<Duration> {
        Ok(Duration::ZERO)
    }

    /// How often the server has made every call wait. A record that was read before such a pause may be stale.
    fn pauses(&self) -> usize {
        0
    }

    /// Called when the destination is no longer needed.
    async fn close(&self) {}

    /// Sends the batch in one call. The call is never repeated, even if its outcome is uncertain.
    async fn write(&self, table: &Table, batch: &Batch) -> WriteOutcome;

    /// Fetches a stored file, so that a revert can upload it again.
    async fn download(&self, _file: &File) -> Result<Download> {
        Ok(Download::Gone)
    }

    /// A record's comments, oldest first. `None` if the token may not read them.
    async fn comments(&self, _table: &Table, _record: &RecordId) -> Result<Option<Vec<Comment>>> {
        Ok(Some(Vec::new()))
    }

    /// The destination's change feed, if it has one.
    fn feed(&self) -> Option<&dyn Feed> {
        None
    }

    /// Only called if the settings allow a table to be created.
    fn schema_writer(&self) -> Result<&dyn SchemaWriter> {
        Err(Error::new("this destination cannot create tables or fields").hint("create them first"))
    }

    /// Reports the permissions that the credentials lack, using only calls that cannot change anything.
    async fn missing_rights(&self) -> Vec<Problem> {
        Vec::new()
    }

    async fn read_all(&self, query: Query<'_>) -> Result<Vec<Record>> {
        self.read(query).try_concat().await
    }
}

/// Creates tables and fields.
#[async_trait]
pub trait SchemaWriter: Send + Sync {
    /// Returns a definition for each of `field_specs`, in order, or `None` if no field type can hold its values.
    fn design(&self, field_specs: &[FieldSpec<'_>]) -> Vec<Result<Option<NewField>>>;

    /// The field as it will appear in the schema once it is created.
    fn preview(&self, field: &NewField) -> Field;

    /// The steps that can follow the creation of a table with these fields and this key.
    fn finishing_steps(&self, _fields: &[NewField], _key: &[String]) -> Vec<Step> {
        Vec::new()
    }

    /// Creates the table in one call, which is not repeated if its outcome is uncertain.
    async fn create_table(
        &self,
        name: &str,
        fields: &[&NewField],
    ) -> Result<TableId, CreateTableError>;

    /// Carries out any step other than creating the table. Returns a note for the user, if there is more to
    /// report than success.
    async fn apply_step(&self, table: &Table, step: &Step) -> Result<Option<String>>;
}

/// A field that is to be created.
pub struct FieldSpec<'a> {
    pub id: FieldId,
    pub name: &'a str,
    pub settings: &'a FieldSettings,
    pub sample: &'a Sample,
}

impl FieldSpec<'_> {
    /// Chooses the field's type: the entry of `types` that its `type` setting names, in any spelling, or else
    /// the type that `for_values` picks for its values. Each entry lists one type's names, the server's name first.
    pub fn kind(
        &self,
        types: &[&[&'static str]],
        for_values: fn(Kind) -> Option<&'static str>,
    ) -> Result<Option<&'static str>> {
        let Some(wanted) = &self.settings.kind else {
            return Ok(self.sample.kind.and_then(for_values));
        };
        let plain = |name: &str| name.replace(['_', ' ', '-'], "").to_lowercase();
        let found =
            types.iter().find(|names| names.iter().any(|name| plain(name) == plain(wanted)));
        let unknown = || {
            Error::new(format!("`type` cannot be `{wanted}`"))
                .hint(suggest(wanted, types.iter().map(|names| names[0])))
        };
        found.map(|names| Some(names[0])).ok_or_else(unknown)
    }
}

pub struct CreateTableError {
    /// Whether the table may have been created despite the error.
    pub may_exist: bool,
    pub error: Error,
}

/// Reports which records of a base were touched, perhaps late.
#[async_trait]
pub trait Feed: Send + Sync {
    /// Starts a feed. The call is never repeated, even if its outcome is uncertain.
    async fn open(&self) -> Result<Position>;

    /// Reports what was touched since `position`. If that would take more than `max_calls` calls, reading the
    /// tables is cheaper, and the result is [`Delta::Unknown`].
    async fn since(&self, position: &Position, max_calls: usize) -> Result<Delta>;

    async fn remove(&self, position: &Position) -> Result<()>;
}

/// What a change feed reports since some position.
pub enum Delta {
    /// The records that were touched, and the position to continue from.
    Known(Touched, Position),
    /// What happened up to this position is not known, for this reason.
    Unknown(&'static str, Position),
    /// The feed reports nothing any more, for this reason.
    Ended(&'static str),
}

/// A record of a table that is read as a source.
pub struct Exported {
    pub record: Record,
    /// Plain JSON for each of the query's fields, in order. A link is its record's id. An error or a
    /// value that is not known yet is one of the marks in [`crate::formats::json_rows`].
    pub values: Vec<serde_json::Value>,
}

/// The ops for one write call. They all have the same action, and refer to records only by id.
pub struct Batch {
    pub ops: Vec<Op>,
    /// The file's bytes, if the batch is a single op that attaches a file.
    pub upload: Vec<u8>,
}

/// The result of fetching a stored file.
pub enum Download {
    Bytes(Vec<u8>),
    /// The server has not yet fetched the file from this URL.
    Pending(String),
    /// The server no longer has the file's bytes.
    Gone,
    /// The file is too large to be uploaded again.
    TooLarge,
}

/// Which records and fields of a table to read.
#[derive(Debug, Clone, Copy)]
pub struct Query<'a> {
    pub table: &'a Table,
    pub select: Select<'a>,
    /// Leaves out the records that are not in this view.
    pub view: Option<ViewId>,
    pub fields: &'a [FieldId],
    pub count_comments: bool,
}

impl<'a> Query<'a> {
    pub fn new(table: &'a Table, select: Select<'a>, fields: &'a [FieldId]) -> Self {
        Self { table, select, view: None, fields, count_comments: false }
    }
}

/// What became of one write.
#[derive(Debug)]
pub enum WriteOutcome {
    /// A record for each change, in order, as it is now stored; for a delete, with no cells.
    Stored(Vec<Record>),
    /// The server has finished, but reports only how many changes it did not make, and why. The records have to
    /// be read back to learn which changes those are, and the ids of new records.
    Counted(usize, Option<Error>),
    /// Nothing was written: the call held more records than the server takes.
    TooMany,
    /// Nothing was written: the call held more bytes than the server takes.
    TooLarge(Error),
    /// Nothing was written, and the same call may work later.
    Later(Error),
    /// Nothing was written, because of something in the changes.
    Rejected(Error),
    /// Some change was refused, but the other changes may still have been written.
    RejectedInPart(Error),
    /// A record in the batch no longer exists. Its id is given if the server named it. In a batch of deletes,
    /// the other records may have been deleted. In any other batch, nothing was written.
    Gone(Option<RecordId>, Error),
    /// Nothing was written, and no other change would fare better.
    Refused(Error),
    /// The server reported that it carried out only some of the batch.
    Partial(Error),
    /// The write is uncertain: any of the batch may have been written, or may be written yet.
    Unknown(Error),
}
