//! The config file as text: reading it, and showing its lines with their secrets starred out.

use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use regex::{Captures, Regex};

use super::locate::locate;
use crate::settings::ConfigText;

const MAX_BYTES: u64 = 1 << 20;

#[derive(Debug)]
pub struct Text {
    /// The file's path, as messages show it.
    pub name: String,
    pub text: String,
}

impl ConfigText for Text {
    fn contains(&self, keys: &[String]) -> bool {
        locate(&self.text, keys).is_some()
    }

    fn excerpt(&self, keys: &[String]) -> Option<String> {
        let offset = (1..=keys.len()).rev().find_map(|depth| locate(&self.text, &keys[..depth]))?;
        self.line_at(offset, keys[0] == "notify")
    }

    fn mask(&self, message: &str) -> String {
        mask(message, &TOKEN_SHAPE)
    }
}

impl Text {
    /// The line at `offset`, rendered for an error message with its secrets masked. `hides_paths` also masks the
    /// paths of URLs, which under `notify` are secrets.
    pub fn line_at(&self, offset: usize, hides_paths: bool) -> Option<String> {
        let before = self.text.get(..offset.min(self.text.trim_end().len()))?;
        let start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let line = self.text[start..].lines().next()?;
        let line = mask(&mask(&mask(line, &LOGIN), &SECRET_SETTING), &TOKEN_SHAPE);
        let line = if hides_paths { mask(&line, &URL_PATH) } else { line };
        let column = before.len() - start;
        let rest = line.get(column..)?;
        let width = rest.find([':', ',', ']', '}']).unwrap_or(rest.len());
        let snippet = Snippet::source(&line)
            .path(&self.name)
            .line_start(before.matches('\n').count() + 1)
            .annotation(AnnotationKind::Primary.span(column..column + width));
        Some(Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)]))
    }
}

/// In each pattern, group 1 is text to keep and group 2 is the secret. The patterns also match misspelt
/// settings, because a misspelling is a common reason to show a line.
static SECRET_SETTING: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let name = r"[[:word:]]*(?:t[oken]{2,5}(?-u:\b)|token|secret|passw|[-_?&]key|key_id|apikey|cookie|web_?hook|auth|bearer|(?-u:\b)pat(?-u:\b))[[:word:]]*";
    Regex::new(&format!(r#"(?i)({name}["']?\s*[:= ]\s*["']?)([^\s,}}$"'][^,}}"']*)"#)).ok()
});
static LOGIN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(://)(\S*@)").ok());
static URL_PATH: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(/)(\S+)").ok());
static TOKEN_SHAPE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?-u:\b)(pat)([[:word:]]{8,}\.[[:word:]]+)").ok());

/// Replaces each byte of a secret with `*`, so that the rest of the line keeps its columns.
fn mask(text: &str, pattern: &Option<Regex>) -> String {
    let Some(pattern) = pattern else { return String::new() };
    let starred = pattern.replace_all(text, |found: &Captures<'_>| {
        format!("{}{}", &found[1], "*".repeat(found[2].len()))
    });
    starred.into_owned()
}

/// Reads a text file of at most 1 MB.
pub(super) fn read_small(path: &Path) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(std::io::Error::other("it is larger than the limit of 1 MB"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, _, true) => Err(std::io::Error::other("it is not UTF-8 text")),
    }
}
