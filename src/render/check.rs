//! The report of `check`.

use super::{Layout, hint, problem};
use crate::model::{Problem, Severity};
use crate::text::count;

const MAX_ROWS: usize = 20;

/// Formats what `check` found. Each problem comes with the name of its sync, if it belongs to one.
pub fn findings(problems: &[(Option<&str>, &Problem)], layout: &Layout) -> String {
    let line = |(sync, finding): (Option<&str>, &Problem)| {
        problem(sync, finding.severity, &finding.detail)
    };
    let (invalid, others): (Vec<_>, Vec<_>) =
        problems.iter().copied().partition(|(_, finding)| finding.severity == Severity::Invalid);
    let errors = others.iter().filter(|(_, finding)| finding.severity == Severity::Error).count();
    let rows = invalid.len();
    let mut blocks: Vec<String> = others.into_iter().map(line).collect();
    if rows > 0 {
        let mut lines: Vec<String> = invalid.into_iter().take(MAX_ROWS).map(line).collect();
        if rows > MAX_ROWS {
            lines.push(format!("… and {} more: `--format json` lists all", rows - MAX_ROWS));
        }
        lines.push(hint("fix these rows, or the field's settings; until then they are left out"));
        blocks.push(lines.join("\n"));
    }
    blocks.push(match (errors, rows) {
        (0, 0) => format!("No problems. `{} plan` shows what would change.", layout.program),
        (_, 0) => format!("Found {}.", count(errors, "error")),
        _ => format!("Found {} and {}.", count(errors, "error"), count(rows, "invalid row")),
    });
    blocks.join("\n\n")
}
