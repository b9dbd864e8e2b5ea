//! What `init` is given, made sense of.

use std::path::{Path, PathBuf};

use url::Url;

use crate::config::Variables;
use crate::connectors::airtable::{self, is_id};
use crate::connectors::socrata::{self, is_dataset_id};
use crate::error::{Error, Result};

#[derive(Default)]
pub struct Request {
    /// A URL, or a path from the config's folder.
    pub(super) source: String,
    /// A base's id, or a site of Socrata.
    pub(super) base: String,
    /// A table's name or id, or a dataset's id.
    pub(super) table: String,
    pub(super) view: Option<String>,
    pub(super) is_socrata: bool,
    pub api_base_url: Option<String>,
    pub(super) sandbox: Option<String>,
    /// Each as `name: value`, in YAML.
    pub source_settings: Vec<String>,
    pub key: Vec<String>,
    pub date_format: Option<String>,
}

impl Request {
    /// `table` is an address from the browser, or with `base`, a name. Paths are from the working folder.
    pub fn new(
        source: &str,
        table: &str,
        base: Option<&str>,
        sandbox: Option<&Path>,
        config: &Path,
    ) -> Result<Self> {
        let source =
            if is_url(source) { source.to_owned() } else { from_config(Path::new(source), config) };
        let given = Self {
            source,
            sandbox: sandbox.map(|file| from_config(file, config)),
            ..Self::default()
        };
        let id_in = |text: &str, prefix: &str| {
            text.trim().split(['/', '?', '#']).find(|part| is_id(part, prefix)).map(str::to_owned)
        };
        let dataset = Url::parse(table.trim()).ok().and_then(|url| {
            let id = url
                .path_segments()?
                .map(|part| part.trim_end_matches(".json"))
                .rfind(|part| is_dataset_id(part))?
                .to_owned();
            Some((url.origin().ascii_serialization().trim_start_matches("https://").to_owned(), id))
        });
        match (id_in(table, "app").zip(id_in(table, "tbl")), dataset, base) {
            (Some((base, id)), ..) => Ok(Self { base, table: id, view: id_in(table, "viw"), ..given }),
            (_, Some((base, table)), _) => Ok(Self { base, table, is_socrata: true, ..given }),
            (_, _, Some(base)) if !is_url(table) => Ok(Self { base: id_in(base, "app").unwrap_or_else(|| base.to_owned()), table: table.to_owned(), ..given }),
            _ => Err(Error::new("that names no table").hint(
                "open the table and paste its address, like https://airtable.com/app…/tbl…, which a shared link is not; or give its name with `--base app…`",
            )),
        }
    }

    /// The variables that the destination needs, and that neither the environment nor `.env` has.
    pub fn missing_secrets(&self, config: &Path) -> Result<Vec<&'static str>> {
        let variables = Variables::load(config.parent().unwrap_or(Path::new("")))?;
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

fn from_config(path: &Path, config: &Path) -> String {
    let whole = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let (path, folder): (PathBuf, _) = (whole(path), whole(config).with_file_name(""));
    path.strip_prefix(folder).unwrap_or(&path).to_string_lossy().into_owned()
}
