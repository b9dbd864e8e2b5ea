//! A proposal as the text of a config.

use super::request::is_url;
use super::{Line, Proposal};
use crate::config::{quoted, scalar};
use crate::text::{clip, list, words};

/// YAML text that is built line by line. A line's `remark`, unless empty, becomes a comment beside it.
#[derive(Default)]
struct Lines(String);

impl Lines {
    fn add(&mut self, depth: usize, line: &str, remark: &str) {
        let line = format!("{}{line}", "  ".repeat(depth));
        self.0 += &match remark {
            "" => format!("{line}\n"),
            _ => format!("{line:<31} # {}\n", remark.replace(char::is_control, " ")),
        };
    }

    fn set(&mut self, depth: usize, name: &str, value: &str, remark: &str) {
        self.add(depth, &format!("{name}: {}", scalar(value)), remark);
    }
}

impl Proposal {
    /// The config as YAML. Without a `key`, it is the draft that `init` uses to read the source and the
    /// table.
    pub(super) fn text(&self, source: &str, key: Option<&[String]>) -> String {
        let mut lines = Lines::default();
        lines.add(0, "# `rowplan plan` shows what would change, and `rowplan apply` does it.", "");
        if let Some(file) = &self.request.sandbox {
            lines.set(0, "sandbox", file, "stands in for the real service");
        }
        lines.add(0, "syncs:", "");
        let name = words(&self.table).join("-");
        lines.add(1, &format!("{}:", scalar(if name.is_empty() { "table" } else { &name })), "");
        lines.add(2, &format!("source: {}", self.source(source)), "");
        self.add_destination(&mut lines);
        if let Some(key) = key {
            let key: Vec<String> = key.iter().map(|name| scalar(name)).collect();
            let remark = "a row and a record that agree in this are the same";
            lines.add(2, &format!("key: [{}]", key.join(", ")), remark);
            lines.add(2, "# delete_missing: true", "delete the records that no row names");
        } else {
            lines.add(2, "mode: create", "");
        }
        self.add_fields(&mut lines);
        lines.0
    }

    fn source(&self, source: &str) -> String {
        // A `${NAME}` in a URL is meant as a variable, so it is not escaped as it is in a path.
        let (kind, name, value) = if is_url(source) {
            ("http", "url", quoted(source))
        } else {
            ("file", "path", scalar(source))
        };
        match self.request.source_settings.join(", ").as_str() {
            "" => format!("{{{kind}: {value}}}"),
            more => format!("{{{kind}: {{{name}: {value}, {more}}}}}"),
        }
    }

    fn add_destination(&self, lines: &mut Lines) {
        let request = &self.request;
        lines.add(2, "destination:", "");
        if request.is_socrata {
            let remark =
                "the key is SOCRATA_KEY_ID and SOCRATA_KEY_SECRET, in the environment or in .env";
            lines.add(3, "socrata:", remark);
            lines.set(4, "domain", &request.base, "");
            lines.set(4, "dataset", &request.table, "");
            return;
        }
        lines.add(3, "airtable:", "the token is AIRTABLE_TOKEN, in the environment or in .env");
        lines.set(4, "base_id", &request.base, "");
        lines.set(4, "table", &self.table, "");
        if let Some(url) = &request.api_base_url {
            lines.set(4, "api_base_url", url, "");
        }
        if let Some(view) = &self.view {
            lines.set(4, "# view", view, "only records in this view could be deleted");
        }
    }

    fn add_fields(&self, lines: &mut Lines) {
        if !self.lines.is_empty() {
            lines.add(2, "fields:", "field: column. Other fields are left alone");
        }
        for Line { field, column, setting, choices, example, pairing_reason, remark, .. } in
            &self.lines
        {
            let (field, column) = (scalar(field), scalar(column));
            let choice = choices.as_ref().map(|(name, values)| {
                let settings: Vec<String> =
                    values.iter().map(|value| format!("{name}: {}", scalar(value))).collect();
                format!("`{}` reads two ways: add {}", clip(example, 30), settings.join(" or "))
            });
            let line = match setting {
                Some((name, value)) => {
                    let value = if value == "true" { value.clone() } else { scalar(value) };
                    format!("{field}: {{from: {column}, {name}: {value}}}")
                }
                None if choice.is_some() => format!("{field}: {{from: {column}}}"),
                None => format!("{field}: {column}"),
            };
            lines.add(
                3,
                &line,
                choice.as_deref().or(*pairing_reason).or(*remark).unwrap_or_default(),
            );
        }
        let mut unused = Vec::new();
        for (column, field) in &self.unpaired {
            match field {
                Some(field) => lines.set(
                    3,
                    &format!("# {}", scalar(field)),
                    column,
                    "if these belong together",
                ),
                None => unused.push(scalar(column)),
            }
        }
        if !unused.is_empty() {
            lines.add(3, &format!("# Columns with no field: {}", list(unused)), "");
        }
    }
}
