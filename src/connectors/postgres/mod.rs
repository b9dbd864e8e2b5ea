//! A query on a PostgreSQL server.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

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
    #[serde(rename = "timeout_ms", default, deserialize_with = "some_millis")]
    #[schemars(with = "u32")]
    timeout: Option<Duration>,
    #[serde(default, deserialize_with = "some_deadline")]
    #[schemars(with = "String")]
    deadline: Option<Duration>,
    /// The folder that the path in `sslrootcert` is relative to.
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
    Ok(SourceData { secrets: secrets.clone(), ..json_rows.into_document(NAME).into() })
}

async fn query(settings: &Settings) -> Result<JsonRows> {
    let (config, roots) = configure(settings)?;
    let tls = tls(config.get_ssl_mode(), roots)?;
    let (client, connection) = config.connect(tls).await.map_err(|cause| {
        failed(&cause).within("cannot connect").hint(
            "check `source.postgres.url`; for a private certificate add `sslrootcert=FILE` to it, \
             and for a server with no TLS `sslmode=disable`",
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

/// Parses `url` into the connection's settings and, if the URL names one, the file of root
/// certificates. Unless the URL says otherwise, TLS is required for a server on another machine,
/// and is not used for a server on this machine.
fn configure(settings: &Settings) -> Result<(Config, Option<PathBuf>)> {
    let url = settings.url.expose_secret().trim();
    let (address, parameters) = url.split_once('?').unwrap_or((url, ""));
    let mut kept = Vec::new();
    let mut roots = None;
    for parameter in parameters.split('&').filter(|parameter| !parameter.is_empty()) {
        match parameter.split_once('=') {
            Some(("sslrootcert", "system")) => kept.push("sslmode=require"),
            Some(("sslrootcert", path)) => {
                roots = Some(settings.folder.join(&*percent_decode_str(path).decode_utf8_lossy()));
            }
            // `require` is enough, because our TLS client always verifies the certificate and its
            // host name.
            Some(("sslmode", "verify-ca" | "verify-full")) => kept.push("sslmode=require"),
            _ => kept.push(parameter),
        }
    }
    let url =
        if kept.is_empty() { address.to_owned() } else { format!("{address}?{}", kept.join("&")) };
    // The parser's own message may quote a part of the password.
    let mut config: Config = url.parse().map_err(|_| {
        Error::new("`url` cannot be read, or has a parameter that is not known").hint(
            "write it as postgres://user:password@host/database, with any @, /, ? or % in the password percent-encoded",
        )
    })?;
    let is_local_host = |host: &Host| match host {
        Host::Tcp(name) => crate::http::is_loopback_name(name),
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    if config.get_ssl_mode() == SslMode::Prefer {
        let is_local = config.get_hosts().iter().all(is_local_host)
            && config.get_hostaddrs().iter().all(|ip| ip.is_loopback());
        config.ssl_mode(if is_local && roots.is_none() {
            SslMode::Disable
        } else {
            SslMode::Require
        });
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(Duration::from_secs(10));
    }
    Ok((config, roots))
}

fn tls(mode: SslMode, file: Option<PathBuf>) -> Result<MakeRustlsConnect> {
    let certificates = match file {
        _ if mode == SslMode::Disable => Vec::new(),
        Some(file) => {
            CertificateDer::pem_file_iter(&file).and_then(Iterator::collect).map_err(|cause| {
                Error::new(format!("cannot read the certificates in {}: {cause}", file.display()))
                    .hint("check `sslrootcert`; a path is relative to the config")
            })?
        }
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    let builder =
        ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .map_err(|cause| Error::new(format!("cannot set up TLS: {cause}")))?;
    Ok(MakeRustlsConnect::new(builder.with_root_certificates(roots).with_no_client_auth()))
}
