//! Plans, runs and errors as text for a terminal, JSON, Markdown or HTML.
//!
//! The text contains colour codes. Print it through `anstream`, which keeps them only on a terminal.
//! Control characters in data are shown as escapes, so that data cannot send commands to the terminal.

mod changes;
mod check;
mod edit;
mod html;
mod markdown;
mod plan;
mod review;
mod run;
mod status;

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use comfy_table::{ContentArrangement, Table, presets};
use serde::Serialize;

pub use check::findings;
pub use html::{html, preformatted};
pub use markdown::{fenced, markdown};
pub use plan::{holds, plan};
pub use review::Review;
pub use run::{history, outcome, pruned, recovered, run, tally};
pub use status::{health, timeline};

use crate::error::Error;
use crate::model::Severity;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();
const RED: Style = AnsiColor::Red.on_default();

/// Options for terminal output: how much to show, and how wide.
#[derive(Debug, Clone)]
pub struct Layout {
    /// Whether to show every row and every value in full, instead of a summary that is quick to read.
    pub full: bool,
    /// The column at which to wrap lines. With `None`, lines are never wrapped.
    pub width: Option<u16>,
    /// Whether colours will be shown. If not, long tables are built without them, which is much faster.
    pub has_colours: bool,
    /// The start of a command that the reader can paste, such as `rowplan -c shop.yaml`.
    pub program: String,
}

impl Layout {
    /// How many rows one section lists.
    fn max_rows(&self) -> usize {
        if self.full { usize::MAX } else { 20 }
    }

    fn paint(&self, style: Style, text: &str) -> String {
        if self.has_colours { paint(style, text) } else { text.to_owned() }
    }

    fn table(&self, header: impl IntoIterator<Item = impl AsRef<str>>) -> Table {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).force_no_tty();
        table.set_header(
            header.into_iter().map(|name| paint(DIM, &safe(name.as_ref()))).collect::<Vec<_>>(),
        );
        if let Some(width) = self.width {
            table
                .set_content_arrangement(ContentArrangement::Dynamic)
                .set_width(width.saturating_sub(1));
        }
        table
    }
}

pub fn json(out: &mut dyn Write, document: &impl Serialize) -> io::Result<()> {
    let mut out = crate::model::buffered(out);
    serde_json::to_writer_pretty(&mut out, document)?;
    writeln!(out)?;
    out.flush()
}

/// Formats an error of one sync, or of the whole command if `sync` is `None`.
pub fn error(sync: Option<&str>, error: &Error) -> String {
    problem(sync, Severity::Error, error)
}

/// Formats a problem: a label for its severity, its message, and its excerpt and hint if it has them.
pub fn problem(sync: Option<&str>, severity: Severity, error: &Error) -> String {
    let label = match severity {
        Severity::Error => paint(RED.bold(), "error:"),
        Severity::Note => paint(DIM, "note:"),
        Severity::Warning => paint(YELLOW.bold(), "warning:"),
        Severity::Guardrail | Severity::Doubt => paint(YELLOW.bold(), "held:"),
        _ => paint(YELLOW.bold(), "skipped:"),
    };
    let sync = sync.map(|name| format!("{}: ", safe(name))).unwrap_or_default();
    let mut lines = vec![format!("{label} {sync}{}", safe(&error.message))];
    lines.extend(error.excerpt.iter().flat_map(|excerpt| excerpt.lines()).map(safe));
    lines.extend(error.hint.as_deref().map(hint));
    lines.join("\n")
}

fn hint(text: &str) -> String {
    format!("{} {}", paint(BOLD, "hint:"), safe(text))
}

/// One line for each record of a sandbox's tables, as [`crate::sandbox::Sandbox::tables`] gives them.
pub fn sandbox_tables(tables: &serde_json::Value, layout: &Layout) -> String {
    let items = |list: &serde_json::Value| list.as_array().cloned().unwrap_or_default();
    let text = |value: &serde_json::Value| match value {
        serde_json::Value::Null => String::new(),
        other => other.as_str().map_or_else(|| other.to_string(), str::to_owned),
    };
    let section = |table: serde_json::Value| {
        let fields: Vec<String> = items(&table["fields"]).iter().map(text).collect();
        let records = items(&table["records"]);
        let mut grid = layout.table(&fields);
        for record in &records {
            grid.add_row(
                fields
                    .iter()
                    .map(|field| safe(&text(&record["fields"][field])))
                    .collect::<Vec<_>>(),
            );
        }
        let title = format!(
            "{} ({})",
            safe(&text(&table["name"])),
            crate::text::count(records.len(), "record")
        );
        format!("{}\n{}", paint(BOLD, &title), indent(&grid))
    };
    items(tables).into_iter().map(section).collect::<Vec<_>>().join("\n\n")
}

/// Escapes the control, zero-width and text-direction characters in `text`, so that it is safe to print.
pub fn safe(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control()
            || matches!(letter, '\u{200b}' | '\u{feff}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            shown.extend(letter.escape_default());
        } else {
            shown.push(letter);
        }
    }
    shown
}

fn paint(style: Style, text: &str) -> String {
    format!("{style}{text}{style:#}")
}

fn indent(table: &Table) -> String {
    table.lines().map(|line| format!(" {}", line.trim_end())).collect::<Vec<_>>().join("\n")
}
