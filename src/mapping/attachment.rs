//! Reads the files that a text names: URLs, `name (URL)`, and local paths.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;
use url::Url;

use super::list::{is_literal_list, split};
use crate::model::{File, FileSource};

/// A gap between two files that is not one of a list's usual separators: a space or `|` before a URL,
/// or after `name (URL)`.
static GAP: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"[ \t|]+(?<url>https?://)|(?<named>\(https?://[^ ]+\))[ \t|]+").ok()
});

/// Splits a text into its files. `is_local` says whether a path names a local file.
pub fn split_files(
    text: &str,
    separator: Option<&str>,
    is_local: impl Fn(&str) -> bool,
) -> Vec<String> {
    let is_one_file = |name: &str| match (web_file(name), labelled(name)) {
        // A file's name may contain commas, unless what comes before one is a file of its own.
        (Some(_), Some((label, _))) => {
            !label.contains('\n')
                && label.split_once([',', ';']).is_none_or(|(first, _)| !is_local(first))
        }
        // A URL may contain commas, so it is kept whole unless it runs into the next URL.
        (Some(_), None) => name.matches("://").count() == 1 && !name.ends_with([',', ';']),
        (None, _) => name == text.trim() && name.contains([',', ';']) && is_local(name),
    };
    match &*GAP {
        Some(gap) if separator.is_none() && !is_literal_list(text) => {
            split(&gap.replace_all(text, "${named}\n${url}"), None, is_one_file)
        }
        _ => split(text, separator, is_one_file),
    }
}

/// Splits `label (URL)` into the label and the URL.
pub fn labelled(text: &str) -> Option<(&str, &str)> {
    text.strip_suffix(')')
        .and_then(|text| text.rsplit_once(" ("))
        .filter(|(_, url)| url.contains("://"))
}

/// A URL, or `name.png (URL)` as Airtable exports it. `None` if the text names several files.
pub fn web_file(text: &str) -> Option<File> {
    let named = labelled(text);
    let address = named.map_or(text, |(_, url)| url);
    let has_several = named.is_some_and(|(name, _)| name.contains("://"))
        || [", ", "; ", "\n", " http", "|http"].iter().any(|gap| address.contains(gap));
    let url = Url::parse(address)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && !has_several)?;
    let last = url.path_segments()?.rfind(|segment| !segment.is_empty()).or(url.host_str())?;
    let name =
        named.map_or_else(|| percent_decode_str(last).decode_utf8_lossy(), |(name, _)| name.into());
    Some(File {
        name: name.into_owned(),
        source: Some(FileSource::Url(address.to_owned())),
        ..File::default()
    })
}
