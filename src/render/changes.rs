//! Changes, record by record: each key with only the cells that change.

use super::{DIM, GREEN, Layout, RED, YELLOW, indent, paint, safe, words};
use crate::model::{Action, Change, FieldId, Kind, Op, Target, TargetTable, Value};
use crate::text::{clip, clock, significant_digits};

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
        for (index, table) in target.tables.iter().enumerate() {
            let here: Vec<_> = ops
                .iter()
                .filter(|(op, _)| op.action() == action && op.table == table.table.id)
                .collect();
            if here.is_empty() {
                continue;
            }
            let (style, sign, verb) = match action {
                Action::Create => (GREEN, '+', "Create"),
                Action::Update => (YELLOW, '~', "Update"),
                Action::Link => (YELLOW, '~', "Link"),
                Action::Attach => (GREEN, '+', "Upload"),
                Action::Comment => (GREEN, '+', "Comment"),
                Action::Mark => (RED, '-', "Mark as missing"),
                Action::Delete => (RED, '-', "Delete"),
            };
            let place =
                if index > 0 { format!(" in {}", safe(&table.table.name)) } else { String::new() };
            let undone =
                if here.iter().all(|(_, remark)| remark.is_some()) { ", not done" } else { "" };
            let title =
                paint(style.bold(), &format!("{sign} {verb} {}{place}{undone}", here.len()));
            let shown = &here[..here.len().min(layout.most_rows())];
            let mut section = format!("{title}\n{}", grid(shown, table, layout));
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

fn grid(ops: &[&(&Op, Option<String>)], target: &TargetTable, layout: &Layout) -> String {
    let key: Vec<&str> =
        target.key.fields.iter().map(|field| target.table.field_name(field)).collect();
    let key = if key.is_empty() { "Record".to_owned() } else { key.join(" / ") };
    let is_update = ops.iter().any(|(op, _)| matches!(op.change, Change::Update { .. }));
    let columns: &[&str] = if is_update { &["Field", "Change"] } else { &["Cells"] };
    let remarks = ops.iter().any(|(_, remark)| remark.is_some()).then_some("Result");
    let mut grid =
        layout.table([key.as_str()].into_iter().chain(columns.iter().copied()).chain(remarks));
    for (op, remark) in ops.iter().copied() {
        let lines: Vec<Vec<String>> = match &op.change {
            Change::Update { before, after, .. } => {
                let line = |(field, new): (FieldId, &Value)| {
                    let edit = edit(before.value(field), new, target.table.kind(field), layout);
                    vec![safe(target.table.field_name(&field)), edit + &cast(op, field)]
                };
                after.iter().map(line).collect()
            }
            Change::Comment { text, .. } => {
                vec![vec![safe(&clip(text, if layout.full { usize::MAX } else { 3 * LONG_TEXT }))]]
            }
            _ => vec![vec![cells(op, target, layout)]],
        };
        let (mut key, mut remark) = (Some(safe(&op.label())), remark.as_deref().map(safe));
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

fn cast(op: &Op, field: FieldId) -> String {
    if op.casts.contains(&field) { paint(YELLOW, " (cast)") } else { String::new() }
}

fn cells(op: &Op, target: &TargetTable, layout: &Layout) -> String {
    let is_shown = |field: &FieldId| !target.key.fields.contains(field) || op.casts.contains(field);
    let cell = |(field, it): (FieldId, &Value)| {
        let name = paint(DIM, &format!("{}:", safe(target.table.field_name(&field))));
        format!("{name} {}{}", value(it, target.table.kind(field), layout), cast(op, field))
    };
    let mut shown: Vec<String> = op
        .change
        .cells()
        .iter()
        .filter(|(field, it)| !it.is_empty() && is_shown(field))
        .map(cell)
        .collect();
    if !layout.full && shown.len() > MOST_CELLS {
        let more = shown.drain(MOST_CELLS..).count();
        shown.push(format!("{more} more"));
    }
    shown.join(" · ")
}

fn edit(old: &Value, new: &Value, kind: Option<Kind>, layout: &Layout) -> String {
    match (old, new) {
        (Value::Text(old), Value::Text(new))
            if old.chars().count().max(new.chars().count()) > LONG_TEXT =>
        {
            words::diff(old, new, layout.full)
        }
        (Value::Set(_), Value::Set(_))
            if old.to_string() == new.to_string() && kind == Some(Kind::Attachments) =>
        {
            format!("{} (sent again: its source has changed)", value(new, kind, layout))
        }
        (Value::Set(_), Value::Set(_)) => {
            let members = |sign, style, from: &Value, other| {
                let members = Value::set(from.without(other).cloned());
                (!members.is_empty())
                    .then(|| paint(style, &format!("{sign} {}", value(&members, kind, layout))))
            };
            members('-', RED, old, new)
                .into_iter()
                .chain(members('+', GREEN, new, old))
                .collect::<Vec<_>>()
                .join("  ")
        }
        _ => format!(
            "{} → {}",
            paint(RED, &value(old, kind, layout)),
            paint(GREEN, &value(new, kind, layout))
        ),
    }
}

fn value(value: &Value, kind: Option<Kind>, layout: &Layout) -> String {
    let text = match (kind, value) {
        (Some(Kind::Checkbox), Value::Empty) => "unchecked".to_owned(),
        (Some(Kind::Percent), Value::Number(fraction)) => {
            format!("{}%", significant_digits(fraction.0 * 100.0))
        }
        (Some(Kind::Duration), Value::Number(seconds)) => clock(seconds.0).into(),
        _ => value.to_string(),
    };
    let shown = safe(&clip(&text, if layout.full { usize::MAX } else { LONG_TEXT }));
    // Otherwise a change of only the spaces around a value would look like none.
    if text.trim() == text { shown } else { format!("\"{shown}\"") }
}
