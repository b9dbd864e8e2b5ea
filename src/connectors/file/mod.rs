//! A file on disk, or standard input.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::deadline::deadline_of;
use super::{ReadContext, Source, SourceContext, SourceData};
use crate::blocking::run_blocking;
use crate::error::{Error, ErrorKind, Result};
use crate::formats::builder::MAX_BYTES;
use crate::formats::layout::with_layout;
use crate::formats::{Document, Format};
use crate::settings::shapes::some_deadline;
use crate::settings::{ConfigPath, SourceInfo, SourceKind};

with_layout! {
    #[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
    #[serde(deny_unknown_fields)]
    #[schemars(rename = "SourceFile")]
    pub struct Settings {
        path: PathBuf,
        #[serde(default, deserialize_with = "some_deadline")]
        #[schemars(with = "String")]
        deadline: Option<Duration>,
    }
}

impl From<String> for Settings {
    fn from(path: String) -> Self {
        Self { path: path.into(), ..Self::default() }
    }
}

impl Settings {
    fn is_stdin(&self) -> bool {
        self.path.as_os_str() == "-"
    }
}

#[async_trait]
impl Source for Settings {
    fn prepare(&mut self, context: &SourceContext<'_>) {
        if !self.is_stdin() {
            self.path = context.folder.join(&self.path);
        }
    }

    fn check(&self, config_path: &ConfigPath) -> Result<()> {
        if self.path.to_string_lossy().contains("://") {
            return Err(config_path
                .error("`file` is an address, not a path")
                .hint("write `http:` instead of `file:`"));
        }
        Ok(())
    }

    fn info(&self) -> SourceInfo {
        SourceInfo {
            kind: SourceKind::File,
            file: (!self.is_stdin()).then(|| self.path.clone()),
            is_stdin: self.is_stdin(),
            is_local: true,
            ..SourceInfo::default()
        }
    }

    fn deadline(&self) -> Duration {
        deadline_of(self.deadline, None)
    }

    async fn read(&self, _context: &ReadContext<'_>) -> Result<SourceData> {
        read(self).await.map(SourceData::from)
    }
}

async fn read(file: &Settings) -> Result<Document> {
    let name = if file.is_stdin() { "stdin".into() } else { file.path.display().to_string() };
    let settings = file.clone();
    let cancellation = CancellationToken::new();
    let _cancel_on_drop = cancellation.clone().drop_guard();
    let bytes =
        run_blocking(move || Ok(read_bytes(&settings, &cancellation))).await?.map_err(|cause| {
            Error::new(format!("cannot read the source {name}: {cause}"))
                .hint("check `source.file`; a path is relative to the config")
        })?;
    let mut layout = file.layout();
    if layout.format.is_none() && !file.is_stdin() {
        layout.format = Some(format_of(file, &bytes).map_err(|error| error.within(&name))?);
    }
    layout.is_tsv =
        file.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("tsv"));
    Ok(Document { name, bytes, layout })
}

fn read_bytes(
    settings: &Settings,
    cancellation: &CancellationToken,
) -> io::Result<Cow<'static, [u8]>> {
    /// Standard input is kept, because it can be read only once and several syncs may need it.
    static STDIN: OnceLock<io::Result<Vec<u8>>> = OnceLock::new();
    if settings.is_stdin() {
        let bytes = STDIN.get_or_init(|| read_capped(io::stdin(), 0)).as_deref();
        return bytes.map(Cow::Borrowed).map_err(|cause| io::Error::other(cause.to_string()));
    }
    let file = File::open(&settings.path)?;
    // Opening a named pipe blocks until a writer connects. If this read was cancelled meanwhile,
    // the bytes must be left for a later read.
    if cancellation.is_cancelled() {
        return Err(io::ErrorKind::Interrupted.into());
    }
    read_capped(&file, file.metadata()?.len()).map(Cow::Owned)
}

/// Reads to the end, and fails beyond [`MAX_BYTES`]. `size` is 0 for a pipe, whose size is only
/// known once it has been read.
fn read_capped(reader: impl Read, size: u64) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other("it is larger than the limit of 2 GB");
    if size > MAX_BYTES {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(size as usize);
    reader.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(too_large());
    }
    Ok(bytes)
}

fn format_of(file: &Settings, bytes: &[u8]) -> Result<Format> {
    match file.path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        "csv" | "tsv" | "tab" | "txt" => Ok(Format::Csv),
        "json" | "geojson" => Ok(Format::Json),
        "jsonl" | "ndjson" => Ok(Format::Jsonl),
        // Many programs give that name to tab-separated text, so that a spreadsheet opens it.
        "xls" if is_delimited_text(bytes) => Ok(Format::Csv),
        "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" => Ok(Format::Workbook),
        "xml" | "rss" | "atom" => Ok(Format::Xml),
        "numbers" => {
            Err(Error::new("this kind of workbook is not supported")
                .hint("save it as .xlsx or .csv"))
        }
        _ => Err(Error::new("the file's format cannot be told from its name")
            .of_kind(ErrorKind::NeedsSourceSetting)
            .hint("name it: `file: {path: …, format: csv}`, or `json`, `jsonl`, `xlsx` or `xml`")),
    }
}

/// Whether the bytes are neither a workbook nor markup.
fn is_delimited_text(bytes: &[u8]) -> bool {
    !bytes.is_empty() && Format::guess(bytes) == Format::Csv
}
