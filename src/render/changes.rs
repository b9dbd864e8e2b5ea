//! Changes, record by record: each key with only the cells that change.

use super::{DIM, GREEN, Layout, RED, YELLOW, indent, paint, safe, words};
use crate::model::{Action, Cells, Change, FieldId, Op, Target, TargetTable, Value};
use crate::text::clip;

/// Text longer than this is clipped in a review, and its changes are shown word by word.
const LONG_TEXT: usize = 40;
const MOST_CELLS: usize = 8;

/// A section for each action that has ops, deletes last. Each op may come with a remark.
/// `id` is what `show` takes for the rest.
pub fn sections(
    ops: &[(&Op, Option<String>)],
    target: &Target,
    id: &str,
    layout: &Layout,
) -> Vec<String> {
    let mut sections = Vec::new();
    for action in Action::ALL {
        for table in &target.tables {
            let is_here =
                |(op, _): &&(&Op, _)| op.change.action() == action && op.table == table.table.id;
            let here: Vec<_> = ops.iter().filter(is_here).collect();
            if here.is_empty() {
                continue;
            }
            let (style, title) = match action {
                Action::Create => (GREEN, "+ Create"),
                Action::Update => (YELLOW, "~ Update"),
                Action::Delete => (RED, "- Delete"),
            };
            let place = if target.tables.len() > 1 {
                format!(" in {}", safe(&table.table.name))
            } else {
                String::new()
            };
            let title = paint(style.bold(), &format!("{title} {}{place}", here.len()));
            let shown = &here[..here.len().min(layout.most_rows())];
            let mut section = format!("{title}\n{}", grid(shown, action, table, layout));
            if shown.len() < here.len() {
                section += &format!(
                    "\n  … and {} more: `{} show {id}` lists all",
                    here.len() - shown.len(),
                    layout.program
                );
            }
            sections.push(section);
        }
    }
    sections
}

fn grid(
    ops: &[&(&Op, Option<String>)],
    action: Action,
    target: &TargetTable,
    layout: &Layout,
) -> String {
    let key = target
        .key
        .fields
        .iter()
        .map(|field| target.table.field_name(field))
        .collect::<Vec<_>>()
        .join(" / ");
    let columns: &[&str] = if action == Action::Update { &["Field", "Change"] } else { &["Cells"] };
    let remarks = ops.iter().any(|(_, remark)| remark.is_some()).then_some("Result");
    let mut grid =
        layout.table([key.as_str()].into_iter().chain(columns.iter().copied()).chain(remarks));
    for (op, remark) in ops.iter().copied() {
        let lines: Vec<Vec<String>> = match &op.change {
            Change::Update { before, after, .. } => {
                let line = |(field, new): (FieldId, &Value)| {
                    vec![
                        safe(target.table.field_name(&field)),
                        edit(before.value(field), new, layout),
                    ]
                };
                after.iter().map(line).collect()
            }
            whole => vec![vec![cells(whole.cells(), target, layout)]],
        };
        let (mut key, mut remark) = (Some(safe(&op.key.to_string())), remark.as_deref().map(safe));
        for line in lines {
            grid.add_row(
                [key.take().unwrap_or_default()]
                    .into_iter()
                    .chain(line)
                    .chain(remark.take())
                    .collect::<Vec<_>>(),
            );
        }
    }
    indent(&grid)
}

fn cells(cells: &Cells, target: &TargetTable, layout: &Layout) -> String {
    let filled = cells
        .iter()
        .filter(|(field, value)| !value.is_empty() && !target.key.fields.contains(field));
    let mut shown: Vec<String> = filled
        .map(|(field, it)| {
            format!(
                "{} {}",
                paint(DIM, &format!("{}:", safe(target.table.field_name(&field)))),
                value(it, layout)
            )
        })
        .collect();
    if !layout.full && shown.len() > MOST_CELLS {
        let more = shown.drain(MOST_CELLS..).count();
        shown.push(format!("{more} more"));
    }
    shown.join(" · ")
}

fn edit(old: &Value, new: &Value, layout: &Layout) -> String {
    match (old, new) {
        (Value::Checked, _) => format!("{} → {}", paint(RED, "checked"), paint(GREEN, "unchecked")),
        (_, Value::Checked) => format!("{} → {}", paint(RED, "unchecked"), paint(GREEN, "checked")),
        (Value::Text(old), Value::Text(new))
            if old.chars().count().max(new.chars().count()) > LONG_TEXT =>
        {
            words::diff(old, new, layout.full)
        }
        _ => format!("{} → {}", paint(RED, &value(old, layout)), paint(GREEN, &value(new, layout))),
    }
}

fn value(value: &Value, layout: &Layout) -> String {
    let text = value.to_string();
    let shown = safe(&clip(&text, if layout.full { usize::MAX } else { LONG_TEXT }));
    // Otherwise a change of only the spaces around a value would look like none.
    if text.trim() == text { shown } else { format!("\"{shown}\"") }
}
