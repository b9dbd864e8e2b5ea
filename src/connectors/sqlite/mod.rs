//! A query on a SQLite file.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, InterruptHandle, OpenFlags};
use serde::{Deserialize, Serialize, Serializer, ser};
use serde_json::value::RawValue;

use super::deadline::deadline_of;
use super::{ReadContext, Source, SourceContext, SourceData};
use crate::blocking::run_blocking;
use crate::error::{Error, Result};
use crate::formats::json_rows::JsonRows;
use crate::settings::shapes::some_deadline;
use crate::settings::{ConfigPath, SourceInfo};

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "settings: `path` and `query`")]
#[schemars(rename = "Sqlite")]
pub struct Settings {
    path: PathBuf,
    query: String,
    #[serde(default, deserialize_with = "crate::formats::layout::null_values")]
    #[schemars(with = "serde_json::Value")]
    null_values: Option<Vec<String>>,
    #[serde(default, deserialize_with = "some_deadline")]
    #[schemars(with = "String")]
    deadline: Option<Duration>,
}

#[async_trait]
impl Source for Settings {
    fn prepare(&mut self, context: &SourceContext<'_>) {
        self.path = context.folder.join(&self.path);
    }

    fn check(&self, config_path: &ConfigPath) -> Result<()> {
        if self.path.to_string_lossy().contains("://") {
            let error = config_path.at("path").error("`path` is an address, not a file");
            return Err(error.hint("for a PostgreSQL server, write `postgres: {url: …, query: …}`"));
        }
        Ok(())
    }

    fn info(&self) -> SourceInfo {
        SourceInfo { is_local: true, ..SourceInfo::default() }
    }

    fn deadline(&self) -> Duration {
        deadline_of(self.deadline, None)
    }

    async fn read(&self, _context: &ReadContext<'_>) -> Result<SourceData> {
        read(self).await
    }
}

/// Dropping the future stops the query.
async fn read(settings: &Settings) -> Result<SourceData> {
    let name = settings.path.display().to_string();
    let query = settings.query.clone();
    let db = Connection::open_with_flags(&settings.path, OpenFlags::SQLITE_OPEN_READ_ONLY)
        .map_err(|cause| {
            failed("check `source.sqlite.path`; it is relative to the config")(cause).within(&name)
        })?;
    let _interrupt = InterruptOnDrop(db.get_interrupt_handle());
    let json_rows = run_blocking(move || rows(&db, &query)).await;
    // A database has a real null, so by default no text stands for it.
    let null_values = settings.null_values.clone().unwrap_or_default();
    Ok(json_rows
        .map_err(|error| error.within(&name))?
        .into_document(&name, Some(null_values))
        .into())
}

struct InterruptOnDrop(InterruptHandle);

impl Drop for InterruptOnDrop {
    fn drop(&mut self) {
        self.0.interrupt();
    }
}

/// Returns a function that turns SQLite's error into ours, with `hint`.
fn failed(hint: &'static str) -> impl Fn(rusqlite::Error) -> Error {
    move |cause| Error::new(cause.to_string()).hint(hint)
}

fn rows(db: &Connection, query: &str) -> Result<JsonRows> {
    // By default, SQLite takes a misspelt column name in double quotes for a string, which would
    // then be written to every record.
    db.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_DQS_DML, false)
        .map_err(failed("check `source.sqlite.path`"))?;
    let mut statement = db.prepare(query).map_err(failed("check `source.sqlite.query`"))?;
    if !statement.readonly() || statement.column_count() == 0 {
        return Err(Error::new("the query would change the database, and a source may only read")
            .hint("write one SELECT"));
    }
    let column = |column: rusqlite::Column<'_>| {
        let is_json =
            column.decl_type().is_some_and(|declared| declared.to_uppercase().starts_with("JSON"));
        (column.name().to_owned(), is_json)
    };
    let columns: Vec<(String, bool)> = statement.columns().map(column).collect();
    let mut rows = statement.query([]).map_err(failed("check `source.sqlite.query`"))?;
    let mut json_rows = JsonRows::new();
    while let Some(row) = rows.next().map_err(failed("fix the query or the file, or try again"))? {
        json_rows.push(columns.iter().enumerate().map(|(index, (name, is_json))| {
            (name.as_str(), Cell { value: row.get_ref_unwrap(index), name, is_json: *is_json })
        }))?;
    }
    Ok(json_rows)
}

struct Cell<'a> {
    value: ValueRef<'a>,
    name: &'a str,
    /// Whether the column was declared to hold JSON.
    is_json: bool,
}

impl Serialize for Cell<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.value {
            ValueRef::Null => out.serialize_none(),
            ValueRef::Integer(number) => out.serialize_i64(number),
            ValueRef::Real(number) if number.is_finite() => out.serialize_f64(number),
            // JSON has no infinity. Serialized as a number, it would become null and clear its
            // cell.
            ValueRef::Real(number) => out.collect_str(&number),
            ValueRef::Text(bytes) => {
                let text = str::from_utf8(bytes).map_err(|_| {
                    ser::Error::custom(format!("column `{}` is not UTF-8 text", self.name))
                })?;
                if self.is_json
                    && let Ok(json) = serde_json::from_str::<&RawValue>(text)
                {
                    json.serialize(out)
                } else {
                    out.serialize_str(text)
                }
            }
            // A blob is written in hex, in the same form as PostgreSQL's `bytea`.
            ValueRef::Blob(bytes) => {
                let digits: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
                out.collect_str(&format_args!("\\x{digits}"))
            }
        }
    }
}
