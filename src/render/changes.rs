//! Changes, record by record: each key with only the cells that change.

use super::edit::{Edit, LONG_TEXT, SENT_AGAIN, Segment, cast_remark, edits, shortened};
use super::{DIM, GREEN, Layout, RED, YELLOW, indent, paint, safe};
use crate::model::{Action, Change, FieldId, Op, Target, TargetTable};
use crate::text::clip;

const MAX_CELLS: usize = 8;

/// Formats one section for each action and table that has ops, with deletes last.
///
/// An op may come with a remark that says why it was not done. `id` is the plan or run to pass to
/// `show`, which lists the ops that do not fit here.
pub fn sections(
    ops: &[(&Op, Option<String>)],
    target: &Target,
    id: &str,
    layout: &Layout,
) -> Vec<String> {
    let mut sections = Vec::new();
    for action in Action::ALL {
        for (index, table) in target.tables.iter().enumerate() {
            let section_ops: Vec<_> = ops
                .iter()
                .filter(|(op, _)| op.action() == action && op.table == table.table.id)
                .collect();
            if section_ops.is_empty() {
                continue;
            }
            let (style, sign) = match action {
                Action::Create | Action::Attach | Action::Comment => (GREEN, '+'),
                Action::Update | Action::Link | Action::Detach => (YELLOW, '~'),
                Action::Mark | Action::Delete => (RED, '-'),
            };
            let verb = verb(action);
            let other_table =
                if index > 0 { format!(" in {}", safe(&table.table.name)) } else { String::new() };
            let not_done = if section_ops.iter().all(|(_, remark)| remark.is_some()) {
                ", not done"
            } else {
                ""
            };
            let title = paint(
                style.bold(),
                &format!("{sign} {verb} {}{other_table}{not_done}", section_ops.len()),
            );
            let shown = &section_ops[..section_ops.len().min(layout.max_rows())];
            let mut section = format!("{title}\n{}", grid(shown, table, layout));
            if shown.len() < section_ops.len() {
                section += &format!(
                    "\n  … and {} more: `{} show {id}` lists all",
                    section_ops.len() - shown.len(),
                    layout.program
                );
            }
            sections.push(section);
        }
    }
    sections
}

/// Lays out one section's ops in columns. An update takes a line for each changed cell.
fn grid(ops: &[&(&Op, Option<String>)], target: &TargetTable, layout: &Layout) -> String {
    let key: Vec<&str> =
        target.key.fields.iter().map(|field| target.table.field_name(field)).collect();
    let key = if key.is_empty() { "Record".to_owned() } else { key.join(" / ") };
    let is_update = ops.iter().any(|(op, _)| matches!(op.change, Change::Update { .. }));
    let columns: &[&str] = if is_update { &["Field", "Change"] } else { &["Cells"] };
    let has_remarks = ops.iter().any(|(_, remark)| remark.is_some());
    let has_reasons = ops.iter().any(|(op, _)| op.why.is_some());
    let mut header = vec![key.as_str()];
    if has_reasons {
        header.push("Why");
    }
    header.extend(columns);
    if has_remarks {
        header.push("Result");
    }
    let mut grid = layout.table(header);
    for (op, remark) in ops.iter().copied() {
        let lines: Vec<Vec<String>> = match &op.change {
            Change::Update { .. } => {
                let line = |(field, edit)| {
                    vec![
                        safe(target.table.field_name(&field)),
                        format_edit(edit, layout) + &cast_label(op, target, field),
                    ]
                };
                edits(op, target).map(line).collect()
            }
            Change::Comment { text, .. } => {
                vec![vec![safe(&clip(text, if layout.full { usize::MAX } else { 3 * LONG_TEXT }))]]
            }
            _ => vec![vec![cells(op, target, layout)]],
        };
        // The key, the reason and the remark appear only on the op's first line.
        let mut key = Some(safe(&op.label()));
        let mut reason = op.why.as_deref().map(safe);
        let mut remark = remark.as_deref().map(safe);
        for line in lines {
            let mut row = vec![key.take().unwrap_or_default()];
            if has_reasons {
                row.push(reason.take().unwrap_or_default());
            }
            row.extend(line);
            row.extend(remark.take());
            grid.add_row(row);
        }
    }
    indent(&grid)
}

fn cast_label(op: &Op, target: &TargetTable, field: FieldId) -> String {
    cast_remark(op, target, field).map(|remark| paint(YELLOW, remark)).unwrap_or_default()
}

/// The cells of a created or deleted record, on one line.
fn cells(op: &Op, target: &TargetTable, layout: &Layout) -> String {
    let cell = |(field, edit)| {
        let name = layout.paint(DIM, &format!("{}:", safe(target.table.field_name(&field))));
        format!("{name} {}{}", format_edit(edit, layout), cast_label(op, target, field))
    };
    let mut cells: Vec<String> = edits(op, target).map(cell).collect();
    if !layout.full && cells.len() > MAX_CELLS {
        let more = cells.drain(MAX_CELLS..).count();
        cells.push(format!("{more} more"));
    }
    cells.join(" · ")
}

fn format_edit(edit: Edit, layout: &Layout) -> String {
    let marked = |style, open: &str, text: &str, close: &str| {
        if text.is_empty() {
            String::new()
        } else {
            paint(style, &format!("{open}{}{close}", safe(text)))
        }
    };
    let segment = |segment: &Segment| match segment {
        Segment::Kept(text) => safe(text),
        Segment::Changed(removed, added) => {
            marked(RED, "[-", removed, "-]") + &marked(GREEN, "{+", added, "+}")
        }
    };
    match edit {
        Edit::Whole(text) => clipped(&text, layout),
        Edit::Replaced(old, new) => format!(
            "{} → {}",
            layout.paint(RED, &clipped(&old, layout)),
            layout.paint(GREEN, &clipped(&new, layout))
        ),
        Edit::Words(segments) if layout.full => segments.iter().map(segment).collect(),
        Edit::Words(segments) => shortened(&segments).iter().map(segment).collect(),
        Edit::Members(removed, added) => {
            let members = |sign, style, text: Option<String>| {
                text.map(|text| paint(style, &format!("{sign} {}", clipped(&text, layout))))
            };
            members('-', RED, removed)
                .into_iter()
                .chain(members('+', GREEN, added))
                .collect::<Vec<_>>()
                .join("  ")
        }
        Edit::SentAgain(names) => clipped(&names, layout) + SENT_AGAIN,
    }
}

fn clipped(text: &str, layout: &Layout) -> String {
    safe(&clip(text, if layout.full { usize::MAX } else { LONG_TEXT }))
}

pub fn verb(action: Action) -> &'static str {
    match action {
        Action::Create => "Create",
        Action::Update => "Update",
        Action::Link => "Link",
        Action::Attach => "Upload",
        Action::Detach => "Replace files",
        Action::Comment => "Comment",
        Action::Mark => "Mark as missing",
        Action::Delete => "Delete",
    }
}
