//! Where a sync's rows come from.

use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexMap;
use secrecy::SecretString;
use serde::Deserialize;

use super::layout::with_layout;
use super::shapes::{Short, millis, names, some_deadline, some_millis};
use super::{Airtable, ConfigPath, Http};
use crate::error::Result;

const USUAL_DEADLINE: Duration = Duration::from_secs(600);

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "Kinds")]
pub enum Source {
    File(SourceFile),
    Http(Box<Http>),
    Command(Command),
    Sqlite(Sqlite),
    Postgres(Postgres),
    Airtable(Airtable),
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a kind of source, such as {file: items.csv}")]
struct Kinds {
    file: Option<Short<SourceFile>>,
    http: Option<Short<Http>>,
    command: Option<Command>,
    sqlite: Option<Sqlite>,
    postgres: Option<Postgres>,
    airtable: Option<Airtable>,
}

with_layout! {
    #[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
    #[serde(deny_unknown_fields)]
    pub struct SourceFile {
    pub path: PathBuf,
    #[serde(default, deserialize_with = "some_deadline")]
    #[schemars(with = "String")]
    deadline: Option<Duration>,
    }
}

with_layout! {
    #[derive(Debug, Deserialize, schemars::JsonSchema)]
    #[serde(deny_unknown_fields, expecting = "settings, such as {run: [program, argument]}")]
    pub struct Command {
        /// The program, then its arguments.
                #[serde(deserialize_with = "names")]
    #[schemars(with = "super::schema::Names")]
        pub run: Vec<String>,
        #[serde(default)]
    #[schemars(with = "IndexMap<String, String>")]
        pub env: IndexMap<String, SecretString>,
        #[serde(rename = "timeout_ms", default, deserialize_with = "some_millis")]
    #[schemars(with = "u32")]
    pub timeout: Option<Duration>,
    #[serde(default, deserialize_with = "some_deadline")]
    #[schemars(with = "String")]
    deadline: Option<Duration>,
    #[serde(rename = "request_interval_ms", default, deserialize_with = "millis")]
    #[schemars(with = "u32")]
        pub request_interval: Duration,
        /// Where it runs.
        #[serde(skip)]
        pub folder: PathBuf,
    }
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "settings: `path` and `query`")]
pub struct Sqlite {
    pub path: PathBuf,
    pub query: String,
    #[serde(default, deserialize_with = "some_deadline")]
    #[schemars(with = "String")]
    deadline: Option<Duration>,
}

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "settings: `url` and `query`")]
pub struct Postgres {
    #[schemars(with = "String")]
    pub url: SecretString,
    pub query: String,
    #[serde(rename = "timeout_ms", default, deserialize_with = "some_millis")]
    #[schemars(with = "u32")]
    pub timeout: Option<Duration>,
    #[serde(default, deserialize_with = "some_deadline")]
    #[schemars(with = "String")]
    deadline: Option<Duration>,
    /// What the path of a root certificate is relative to.
    #[serde(skip)]
    pub folder: PathBuf,
}

impl TryFrom<Kinds> for Source {
    type Error = &'static str;

    fn try_from(kinds: Kinds) -> Result<Self, Self::Error> {
        let given = [
            kinds.file.map(|Short(file)| Self::File(file)),
            kinds.http.map(|Short(http)| Self::Http(http.into())),
            kinds.command.map(Self::Command),
            kinds.sqlite.map(Self::Sqlite),
            kinds.postgres.map(Self::Postgres),
            kinds.airtable.map(Self::Airtable),
        ];
        let mut given = given.into_iter().flatten();
        given.next().filter(|_| given.next().is_none()).ok_or(
            "must have exactly one of `file`, `http`, `command`, `sqlite`, `postgres` and `airtable`",
        )
    }
}

impl Source {
    pub fn is_stdin(&self) -> bool {
        matches!(self, Self::File(file) if file.is_stdin())
    }

    /// Whether a read can miss a row and not know it, because pages can shift while they are read.
    pub fn is_paged(&self) -> bool {
        match self {
            Self::Http(http) => http.is_paged(),
            Self::Airtable(_) => true,
            Self::File(_) | Self::Command(_) | Self::Sqlite(_) | Self::Postgres(_) => false,
        }
    }

    /// How long the whole read may take; with `for_each`, or of an Airtable table, each request.
    /// A `timeout_ms` that is set is not cut short by the default.
    pub fn deadline(&self) -> Duration {
        let (deadline, timeout) = match self {
            Self::File(SourceFile { deadline, .. }) | Self::Sqlite(Sqlite { deadline, .. }) => {
                (deadline, None)
            }
            Self::Command(Command { deadline, timeout, .. })
            | Self::Postgres(Postgres { deadline, timeout, .. }) => (deadline, *timeout),
            Self::Http(http) => (&http.deadline, Some(http.timeout())),
            Self::Airtable(airtable) => (&airtable.deadline, Some(airtable.timeout)),
        };
        deadline.unwrap_or(USUAL_DEADLINE.max(timeout.unwrap_or_default()))
    }

    /// Makes its paths relative to the config's folder.
    pub(super) fn anchor(&mut self, config_folder: &Path) {
        match self {
            Self::File(file) if file.is_stdin() => {}
            Self::File(SourceFile { path, .. })
            | Self::Sqlite(Sqlite { path, .. })
            | Self::Command(Command { folder: path, .. })
            | Self::Postgres(Postgres { folder: path, .. }) => *path = config_folder.join(&*path),
            Self::Http(_) | Self::Airtable(_) => {}
        }
    }

    pub(super) fn check(&self, config_path: &ConfigPath) -> Result<()> {
        match self {
            Self::File(file) if is_url(&file.path) => Err(config_path
                .at("file")
                .error("`file` is an address, not a path")
                .hint("write `http:` in the place of `file:`")),
            Self::Sqlite(sqlite) if is_url(&sqlite.path) => {
                let error =
                    config_path.at("sqlite").at("path").error("`path` is an address, not a file");
                Err(error.hint("for a PostgreSQL server, write `postgres: {url: …, query: …}`"))
            }
            Self::Http(http) => http.check(&config_path.at("http")),
            Self::Airtable(airtable) => airtable.check(&config_path.at("airtable")),
            Self::Command(command) if command.run.first().is_none_or(|it| it.contains("{{")) => {
                let error =
                    config_path.at("command").at("run").error("`run` must start with a program");
                Err(error.hint("write it as [program, argument, argument]"))
            }
            _ => Ok(()),
        }
    }
}

fn is_url(path: &Path) -> bool {
    path.to_string_lossy().contains("://")
}

impl SourceFile {
    pub fn is_stdin(&self) -> bool {
        self.path.as_os_str() == "-"
    }
}

impl From<String> for SourceFile {
    fn from(path: String) -> Self {
        Self { path: path.into(), ..Self::default() }
    }
}
