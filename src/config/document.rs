//! The config file as text, and errors that point into it.

use std::io::Read;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use regex_lite::{Captures, Regex};
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;
use serde_yaml::Value;

use super::locate::locate;
use crate::error::{Error, ErrorDetails, ErrorKind, Result};

const MAX_BYTES: u64 = 1 << 20;

#[derive(Debug)]
struct Text {
    name: String,
    text: String,
}

/// A setting's way down from the top of its file. Its line is looked up only for an error.
#[derive(Debug, Clone)]
pub struct ConfigPath {
    document: Arc<Text>,
    steps: Vec<String>,
}

impl ConfigPath {
    /// The top of a config with this text, and its tree with every scalar as text.
    pub(super) fn top(path: &Path, text: String) -> Result<(ConfigPath, Value)> {
        let name = path.display().to_string();
        let root = ConfigPath { document: Arc::new(Text { name, text }), steps: Vec::new() };
        let mut tree: Value = serde_yaml::from_str(&root.document.text).map_err(|cause| {
            let offset = cause.location().map(|location| location.index());
            if cause.to_string().contains("duplicate entry") {
                return root
                    .error_at(None, &format!("the config is not valid YAML: {cause}"))
                    .hint("keep one of the two");
            }
            root.error_at(offset, &format!("the config is not valid YAML: {cause}")).hint(
                if root
                    .document
                    .text
                    .lines()
                    .any(|line| line.trim_start_matches(' ').starts_with('\t'))
                {
                    "indent with spaces, not tabs"
                } else {
                    "check the indentation, and put quotes around text that holds `:`, `{` or `#`"
                },
            )
        })?;
        tree.apply_merge().map_err(|cause| root.error(cause.to_string()))?;
        Ok((root, scalars_as_text(tree, "")))
    }

    /// The place of a key, or of a list's index, below this one.
    #[must_use]
    pub fn at(&self, step: impl ToString) -> ConfigPath {
        let mut config_path = self.clone();
        config_path.steps.push(step.to_string());
        config_path
    }

    /// An error that shows this setting's line or, if it is not written out, its parent's.
    pub fn error(&self, message: impl AsRef<str>) -> Error {
        let mut ways = (1..=self.steps.len()).rev().map(|depth| &self.steps[..depth]);
        self.error_at(ways.find_map(|steps| locate(&self.document.text, steps)), message.as_ref())
    }

    /// What a hint has to add when it sends a config with no `fields` there.
    pub fn warning_of_fields(&self) -> &'static str {
        let lists_fields = self.steps.get(..2).is_some_and(|sync| {
            locate(&self.document.text, &[sync, &["fields".to_owned()]].concat()).is_some()
        });
        if lists_fields {
            ""
        } else {
            "; only what `fields` lists is written, so list the other fields there too"
        }
    }

    /// Whether this is a place for a cell's value, where null means empty.
    pub(super) fn may_be_null(&self) -> bool {
        let steps: Vec<&str> = self.steps.iter().map(String::as_str).collect();
        matches!(
            steps[..],
            [.., "fields", _, "value"]
                | [.., "fields", _, "map", _]
                | [.., "mark_missing", _]
                | [_, _, "source", "http", "body", _, ..]
        )
    }

    pub(super) fn parse<T: DeserializeOwned>(&self, tree: Value) -> Result<T> {
        serde_path_to_error::deserialize(tree).map_err(|failure| {
            let config_path =
                failure.path().iter().fold(self.clone(), |config_path, segment| match segment {
                    Segment::Seq { index } => config_path.at(index),
                    Segment::Map { key } | Segment::Enum { variant: key } => config_path.at(key),
                    Segment::Unknown => config_path,
                });
            config_path.reword(&failure.inner().to_string())
        })
    }

    /// Puts serde's message into the words of a config.
    fn reword(&self, message: &str) -> Error {
        let mut quoted = message.split('`').skip(1).step_by(2);
        let name = quoted.next().unwrap_or_default();
        let setting = self.steps.last().map_or(self.document.name.as_str(), String::as_str);
        if message.starts_with("unknown field") {
            let error =
                self.error(format!("unknown setting `{name}`")).of_kind(ErrorKind::UnknownSetting);
            match name {
                "view" | "table" | "base_id" | "token" | "typecast" => {
                    error.hint("put it under `destination.airtable`")
                }
                "key" | "fields" | "for_each" | "mode" | "delete_missing" | "guardrails" => {
                    error.hint("put it directly under the sync's name, beside `source`")
                }
                _ => error.suggest(name, quoted),
            }
        } else if setting == "auth" {
            // What stands here may be the token itself.
            self.error("`auth` is not one of its forms").hint(
                "write {bearer: TOKEN}, {basic: {username, password}} or {oauth2: {token_url, client_id, client_secret}}",
            )
        } else if message.starts_with("unknown variant") {
            self.error(format!("`{setting}` cannot be `{name}`")).suggest(name, quoted)
        } else if message.starts_with("missing field") {
            self.error(format!("`{setting}` lacks the setting `{name}`"))
                .hint(format!("add `{name}:`"))
        } else if let Some((_, wanted)) = message.rsplit_once(", expected ") {
            let wanted = match wanted {
                "a string" | "path string" => "one value",
                "a map" => "lines of the form `name: value`",
                other => other,
            };
            self.misshapen(format!("`{setting}` must be {wanted}"))
        } else {
            self.misshapen(format!("`{setting}` {message}"))
        }
    }

    fn misshapen(&self, message: String) -> Error {
        let hint = match self.steps.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["syncs", _, "source"] => "write it as `source: {file: items.csv}`, or `{http: URL}`",
            ["syncs", _, "destination"] => {
                "write `airtable:` below it, and below that `base_id` and `table`, each indented further"
            }
            [.., "max_delete_share" | "max_shrink_share" | "max_clear_share"] => "write it as 20%",
            [.., "guardrails", "allow"] => "write it as [short_read]",
            _ => return self.error(message),
        };
        self.error(message).hint(hint)
    }

    fn error_at(&self, offset: Option<usize>, message: &str) -> Error {
        let is_notify = self.steps.first().is_some_and(|first| first == "notify");
        let excerpt = offset.and_then(|offset| self.document.excerpt(offset, is_notify));
        let details =
            Some(Box::new(ErrorDetails { setting: self.steps.clone(), ..ErrorDetails::default() }));
        Error {
            excerpt,
            details,
            kind: ErrorKind::Config,
            ..Error::new(mask(message, &TOKEN_SHAPE))
        }
    }
}

impl Text {
    /// With `hides_paths`, as under `notify`, where a URL's path is its secret.
    fn excerpt(&self, offset: usize, hides_paths: bool) -> Option<String> {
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

/// Each pattern has what stays in group 1 and the secret in group 2. They allow for a misspelt
/// setting, because that is when its line is shown.
static SECRET_SETTING: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let name = r"\w*(?:t[oken]{2,5}\b|token|secret|passw|[-_?&]key|key_id|apikey|cookie|web_?hook|auth|bearer|\bpat\b)\w*";
    Regex::new(&format!(r#"(?i)({name}["']?\s*[:= ]\s*["']?)([^\s,}}$"'][^,}}"']*)"#)).ok()
});
static LOGIN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(://)(\S*@)").ok());
static URL_PATH: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(/)(\S+)").ok());
static TOKEN_SHAPE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\b(pat)(\w{8,}\.\w+)").ok());

/// Stars out secrets byte for byte, so that columns stay where they were.
fn mask(text: &str, pattern: &Option<Regex>) -> String {
    let Some(pattern) = pattern else { return String::new() };
    let starred = pattern.replace_all(text, |found: &Captures<'_>| {
        format!("{}{}", &found[1], "*".repeat(found[2].len()))
    });
    starred.into_owned()
}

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

/// With every scalar as text, a column can be called `2026` and a number can be `${NAME}`. Only a
/// request's body keeps its types.
fn scalars_as_text(tree: Value, parent: &str) -> Value {
    let entry = |(key, value): (Value, Value)| {
        let name = key.as_str().unwrap_or_default();
        let value =
            if (parent, name) == ("http", "body") { value } else { scalars_as_text(value, name) };
        (scalars_as_text(key, ""), value)
    };
    match tree {
        Value::Bool(truth) => truth.to_string().into(),
        Value::Number(number) => number.to_string().into(),
        Value::Sequence(items) => items.into_iter().map(|item| scalars_as_text(item, "")).collect(),
        Value::Mapping(entries) => Value::Mapping(entries.into_iter().map(entry).collect()),
        other => other,
    }
}
