//! A query on a PostgreSQL server.

mod password_file;
mod tls;
mod url;

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use tokio_postgres::Client;
use tokio_postgres::config::SslMode;

use super::deadline::{deadline_of, within_timeout};
use super::{ReadContext, Source, SourceContext, SourceData};
use crate::error::{Error, Result};
use crate::formats::json_rows::JsonRows;
use crate::secrets::Secrets;
use crate::settings::SourceInfo;
use crate::settings::shapes::{some_deadline, some_millis};

const NAME: &str = "PostgreSQL";
/// Starts a read-only transaction on one snapshot, and makes every server format values the same
/// way.
const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
    SET LOCAL extra_float_digits = 1; SET LOCAL IntervalStyle = 'postgres'; SET LOCAL bytea_output = 'hex'";

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "settings: `url` and `query`")]
#[schemars(rename = "Postgres")]
pub struct Settings {
    #[schemars(with = "String")]
    url: SecretString,
    query: String,
    #[serde(default, deserialize_with = "crate::formats::layout::null_values")]
    #[schemars(with = "serde_json::Value")]
    null_values: Option<Vec<String>>,
    #[serde(rename = "timeout_ms", default, deserialize_with = "some_millis")]
    #[schemars(with = "u32")]
    timeout: Option<Duration>,
    #[serde(default, deserialize_with = "some_deadline")]
    #[schemars(with = "String")]
    deadline: Option<Duration>,
    /// The folder that the paths in `url` are relative to.
    #[serde(skip)]
    folder: PathBuf,
}

#[async_trait]
impl Source for Settings {
    fn prepare(&mut self, context: &SourceContext<'_>) {
        self.folder = context.folder.to_owned();
    }

    fn info(&self) -> SourceInfo {
        SourceInfo::default()
    }

    fn deadline(&self) -> Duration {
        deadline_of(self.deadline, self.timeout)
    }

    fn secrets(&self, variables: &[(String, String)]) -> Secrets {
        let mut secrets = Secrets::of_variables(variables);
        secrets.note_url(self.url.expose_secret());
        if let Some(password) = url::password_in(self.url.expose_secret().trim()) {
            secrets.add(&password);
        }
        secrets
    }

    async fn read(&self, context: &ReadContext<'_>) -> Result<SourceData> {
        read(self, context.secrets).await
    }
}

async fn read(settings: &Settings, secrets: &Secrets) -> Result<SourceData> {
    let timed_out =
        || Error::new("the query took too long").hint("raise `source.postgres.timeout_ms`");
    let json_rows =
        within_timeout(settings.timeout, query(settings)).await.unwrap_or_else(|| Err(timed_out()));
    let json_rows = json_rows.map_err(|error| secrets.redact_error(error.within(NAME)))?;
    // A database has a real null, so by default no text stands for it.
    let null_values = settings.null_values.clone().unwrap_or_default();
    Ok(SourceData {
        secrets: secrets.clone(),
        ..json_rows.into_document(NAME, Some(null_values)).into()
    })
}

async fn query(settings: &Settings) -> Result<JsonRows> {
    let (mut config, tls) = url::parse(settings.url.expose_secret().trim(), &settings.folder)?;
    let connector = tls.connector()?;
    let mut connected = config.connect(connector.clone()).await;
    // A server can offer TLS and then accept this user only without it.
    if connected.is_err()
        && config.get_ssl_mode() == SslMode::Prefer
        && tls.verification == tls::Verification::None
    {
        connected = config.ssl_mode(SslMode::Disable).connect(connector).await.or(connected);
    }
    let (client, connection) = connected.map_err(|cause| {
        failed(&cause).within("cannot connect").hint(
            "check `source.postgres.url`; for a private certificate add `sslrootcert=FILE` to it, \
             to encrypt without verifying `sslmode=require`, and for a server with no TLS `sslmode=disable`",
        )
    })?;
    // If the connection breaks, reading the rows fails too, and the connection's error gives the
    // cause.
    let rows = async move { rows(&client, &settings.query).await };
    match tokio::join!(rows, connection) {
        (Err(_), Err(cause)) => Err(failed(&cause).hint("try again")),
        (rows, _) => rows,
    }
}

/// Runs the query. The server converts each row to JSON, because it can do so exactly for every
/// type.
async fn rows(client: &Client, query: &str) -> Result<JsonRows> {
    let failed =
        |cause| failed(&cause).hint("check `source.postgres.query`, which has to be one SELECT");
    client.batch_execute(BEGIN).await.map_err(failed)?;
    let query =
        query.trim_end_matches(|character: char| character == ';' || character.is_whitespace());
    let query = format!("SELECT row_to_json(rowplan_row)::text FROM ({query}\n) AS rowplan_row");
    let statement = client.prepare(&query).await.map_err(failed)?;
    let rows = client.query_raw(&statement, Vec::<&str>::new()).await.map_err(failed)?;
    let mut rows = std::pin::pin!(rows);
    let mut json_rows = JsonRows::new();
    while let Some(row) = rows.try_next().await.map_err(failed)? {
        json_rows.push_json(row.try_get(0).map_err(failed)?)?;
    }
    Ok(json_rows)
}

fn failed(cause: &tokio_postgres::Error) -> Error {
    let server_message = cause.as_db_error().map(|error| error.message().to_owned());
    Error::new(server_message.unwrap_or_else(|| crate::http::root_cause(cause)))
}
