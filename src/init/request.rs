//! The arguments of `init`, parsed into a source and a destination.

use std::path::Path;

use url::Url;

use crate::config::Variables;
use crate::connectors::airtable::{self, is_id};
use crate::connectors::socrata::{self, is_dataset_id};
use crate::error::{Error, Result};

#[derive(Default)]
pub struct Request {
    /// A URL, or a path relative to the config's folder.
    pub(super) source: String,
    /// A base's id, or a Socrata site.
    pub(super) base: String,
    /// A table's name or id, or a dataset's id.
    pub(super) table: String,
    pub(super) view: Option<String>,
    pub(super) is_socrata: bool,
    pub api_base_url: Option<String>,
    pub(super) sandbox: Option<String>,
    /// Extra settings of the source, each written in YAML as `name: value`.
    pub source_settings: Vec<String>,
    pub key: Vec<String>,
    pub date_format: Option<String>,
}

impl Request {
    /// `table` is an address copied from the browser, or a table's name if `base` is given. Paths are
    /// relative to the working folder.
    pub fn new(
        source: &str,
        table: &str,
        base: Option<&str>,
        sandbox: Option<&Path>,
        config: &Path,
    ) -> Result<Self> {
        let source = if is_url(source) {
            source.to_owned()
        } else {
            relative_to_config(Path::new(source), config)
        };
        let given = Self {
            source,
            sandbox: sandbox.map(|file| relative_to_config(file, config)),
            ..Self::default()
        };
        let id_in = |text: &str, prefix: &str| {
            text.trim()
                .split(['/', '?', '#'])
                .find(|segment| is_id(segment, prefix))
                .map(str::to_owned)
        };
        let dataset = Url::parse(table.trim()).ok().and_then(|url| {
            let id = url
                .path_segments()?
                .map(|segment| segment.trim_end_matches(".json"))
                .rfind(|segment| is_dataset_id(segment))?
                .to_owned();
            Some((url.origin().ascii_serialization().trim_start_matches("https://").to_owned(), id))
        });
        if let (Some(base), Some(id)) = (id_in(table, "app"), id_in(table, "tbl")) {
            return Ok(Self { base, table: id, view: id_in(table, "viw"), ..given });
        }
        if let Some((site, id)) = dataset {
            return Ok(Self { base: site, table: id, is_socrata: true, ..given });
        }
        if let Some(base) = base
            && !is_url(table)
        {
            let base = id_in(base, "app").unwrap_or_else(|| base.to_owned());
            return Ok(Self { base, table: table.to_owned(), ..given });
        }
        Err(Error::new("the value of `--table` does not identify a table").hint(
"open the table and paste its address, like https://airtable.com/app…/tbl… (a shared link does not work); or give its name with `--base app…`",
))
    }

    /// The variables that the destination needs, and that neither the environment nor `.env` has.
    pub fn missing_secrets(&self, config: &Path) -> Result<Vec<&'static str>> {
        let variables = Variables::load(config.parent().unwrap_or(Path::new("")))?;
        // Socrata's third credential, the app token, is optional.
        let credentials =
            if self.is_socrata { &socrata::CREDENTIALS[..2] } else { &[airtable::TOKEN] };
        Ok(credentials
            .iter()
            .map(|credential| credential.variable)
            .filter(|name| self.sandbox.is_none() && variables.get(name).is_none())
            .collect())
    }
}

pub fn is_url(text: &str) -> bool {
    text.starts_with("http://") || text.starts_with("https://")
}

/// `path` relative to the config's folder, or as an absolute path if it is outside that folder.
fn relative_to_config(path: &Path, config: &Path) -> String {
    let absolute = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let path = absolute(path);
    let folder = absolute(config).with_file_name("");
    path.strip_prefix(folder).unwrap_or(&path).to_string_lossy().into_owned()
}
