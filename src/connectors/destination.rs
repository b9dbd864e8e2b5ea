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

/// One base, or one dataset.
#[async_trait]
pub trait Destination: Send + Sync {
    fn address(&self) -> &Address;

    /// Whether the schema has room for this table. A destination that is one table reaches only that.
    fn reaches(&self, _table: TableId) -> bool {
        true
    }

    /// For a destination that is one table, another on the same server, with the same credentials.
    fn sibling(&self, _table: TableId) -> Result<Option<Arc<dyn Destination>>> {
        Ok(None)
    }

    /// Tells a destination that has only one table, which its sync creates, the id that the table got.
    fn adopt(&self, _table: TableId) {}

    fn limits(&self) -> Limits;

    /// How many calls have been made so far.
    fn calls(&self) -> usize;

    async fn schema(&self) -> Result<Schema>;

    /// The records, page by page and each once. Ends in an error unless all of them were read.
    fn read<'a>(&'a self, query: Query<'a>) -> BoxStream<'a, Result<Vec<Record>>>;

    /// As [`Self::read`], each record with its cells as a source would give them, computed ones too.
    /// The order is the view's if there is one, and else the same for the same records.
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

    /// Sends the batch in one call, once: never again on doubt.
    async fn write(&self, table: &Table, batch: &Batch) -> WriteOutcome;

    /// What it takes to send a stored file again.
    async fn download(&self, _file: &File) -> Result<Download> {
        Ok(Download::Gone)
    }

    /// A record's comments, oldest first. `None` if the token may not read them.
    async fn comments(&self, _table: &Table, _record: &RecordId) -> Result<Option<Vec<Comment>>> {
        Ok(Some(Vec::new()))
    }

    fn feed(&self) -> Option<&dyn Feed> {
        None
    }

    /// Only called if the settings allow a table to be created.
    fn schema_writer(&self) -> Result<&dyn SchemaWriter> {
        Err(Error::new("this destination cannot create tables or fields").hint("create them first"))
    }

    /// What the credentials may not do, found by calls that cannot change anything.
    async fn missing_rights(&self) -> Vec<Problem> {
        Vec::new()
    }

    async fn read_all(&self, query: Query<'_>) -> Result<Vec<Record>> {
        self.read(query).try_concat().await
    }
}

/// Makes tables and fields.
#[async_trait]
pub trait SchemaWriter: Send + Sync {
    /// The definition of each of `wishes`, in order. `None` where no type holds the field's values.
    fn design(&self, field_specs: &[FieldSpec<'_>]) -> Vec<Result<Option<NewField>>>;

    /// The field as the schema will have it.
    fn preview(&self, field: &NewField) -> Field;

    /// The steps that can follow the creation of a table with these fields and this key.
    fn finishing(&self, _fields: &[NewField], _key: &[String]) -> Vec<Step> {
        Vec::new()
    }

    /// Sends one call, once.
    async fn create_table(
        &self,
        name: &str,
        fields: &[&NewField],
    ) -> Result<TableId, CreateTableError>;

    /// Takes any step but that of creating the table. Returns what is worth saying beyond that it is done.
    async fn take(&self, table: &Table, step: &Step) -> Result<Option<String>>;
}

/// A field that is to be created.
pub struct FieldSpec<'a> {
    pub id: FieldId,
    pub name: &'a str,
    pub settings: &'a FieldSettings,
    pub sample: &'a Sample,
}

impl FieldSpec<'_> {
    /// The entry of `types` that the field's `type` names, in any spelling, or else the one for its
    /// values. Each entry has its names, the server's first.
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
    pub may_exist: bool,
    pub error: Error,
}

/// Reports which records of a base were touched, perhaps late.
#[async_trait]
pub trait Feed: Send + Sync {
    /// Starts a feed. Never tried twice on doubt.
    async fn open(&self) -> Result<Position>;

    /// `worth` is the number of calls past which reading the tables would be cheaper.
    async fn since(&self, position: &Position, worth: usize) -> Result<Delta>;

    async fn remove(&self, position: &Position) -> Result<()>;
}

pub enum Delta {
    Known(Touched, Position),
    /// What happened up to this position is not known, for this reason.
    Unknown(&'static str, Position),
    /// The feed reports nothing any more, for this reason.
    Ended(&'static str),
}

pub struct Exported {
    pub record: Record,
    /// Plain JSON for each of the query's fields, in order. A link is its record's id.
    pub values: Vec<serde_json::Value>,
}

/// Ops of one action, with every record that they refer to under its id.
pub struct Batch {
    pub ops: Vec<Op>,
    /// The bytes of the file, if the one op attaches one.
    pub upload: Vec<u8>,
}

pub enum Download {
    Bytes(Vec<u8>),
    /// The server has not yet fetched it from this URL.
    Pending(String),
    /// The server no longer has its bytes.
    Gone,
    /// It could not be sent again.
    TooLarge,
}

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
    /// The server has finished, and tells only how many changes it did not make, and why. Reading
    /// back shows which those are, and the ids of new records.
    Counted(usize, Option<Error>),
    /// Nothing was written: the call held more records than the server takes.
    TooMany,
    /// Nothing was written: the call held more bytes than the server takes.
    TooLarge(Error),
    /// Nothing was written, and the same call may work on a later turn.
    Later(Error),
    /// Nothing was written, because of something in the changes.
    Rejected(Error),
    /// Something in the changes was refused, and others of them may have been written all the same.
    RejectedInPart(Error),
    /// A record that it names is gone: this one, if the server says which. The rest of a batch of
    /// deletes may have been done; of any other, nothing was.
    Gone(Option<RecordId>, Error),
    /// Nothing was written, and no other change would fare better.
    Refused(Error),
    /// The server returned that it did only a part of it.
    Partial(Error),
    /// Any part of it may have been written, or may still be.
    Unknown(Error),
}
