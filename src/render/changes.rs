//! Changes, record by record: each key with only the cells that change.

use super::edit::{Edit, LONG_TEXT, SENT_AGAIN, Stretch, edits, shortened};
use super::{DIM, GREEN, Layout, RED, YELLOW, indent, paint, safe};
use crate::model::{Action, Change, FieldId, Op, Target, TargetTable};
use crate::text::clip;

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
            let (style, sign) = match action {
                Action::Create | Action::Attach | Action::Comment => (GREEN, '+'),
                Action::Update | Action::Link | Action::Detach => (YELLOW, '~'),
                Action::Mark | Action::Delete => (RED, '-'),
            };
            let verb = verb(action);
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
    let why = ops.iter().any(|(op, _)| op.why.is_some()).then_some("Why");
    let mut grid = layout
        .table([key.as_str()].into_iter().chain(why).chain(columns.iter().copied()).chain(remarks));
    for (op, remark) in ops.iter().copied() {
        let lines: Vec<Vec<String>> = match &op.change {
            Change::Update { .. } => {
                let line = |(field, it)| {
                    vec![safe(target.table.field_name(&field)), edit(it, layout) + &cast(op, field)]
                };
                edits(op, target).map(line).collect()
            }
            Change::Comment { text, .. } => {
                vec![vec![safe(&clip(text, if layout.full { usize::MAX } else { 3 * LONG_TEXT }))]]
            }
            _ => vec![vec![cells(op, target, layout)]],
        };
        let (mut key, mut remark) = (Some(safe(&op.label())), remark.as_deref().map(safe));
        let mut reason = op.why.as_deref().map(safe);
        for line in lines {
            grid.add_row(
                [key.take().unwrap_or_default()]
                    .into_iter()
                    .chain(why.map(|_| reason.take().unwrap_or_default()))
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
    let cell = |(field, it)| {
        let name = paint(DIM, &format!("{}:", safe(target.table.field_name(&field))));
        format!("{name} {}{}", edit(it, layout), cast(op, field))
    };
    let mut cells: Vec<String> = edits(op, target).map(cell).collect();
    if !layout.full && cells.len() > MOST_CELLS {
        let more = cells.drain(MOST_CELLS..).count();
        cells.push(format!("{more} more"));
    }
    cells.join(" · ")
}

fn edit(edit: Edit, layout: &Layout) -> String {
    let marked = |style, open: &str, text: &str, close: &str| {
        if text.is_empty() {
            String::new()
        } else {
            paint(style, &format!("{open}{}{close}", safe(text)))
        }
    };
    let stretch = |stretch: &Stretch| match stretch {
        Stretch::Kept(text) => safe(text),
        Stretch::Changed(removed, added) => {
            marked(RED, "[-", removed, "-]") + &marked(GREEN, "{+", added, "+}")
        }
    };
    match edit {
        Edit::Whole(text) => fitted(&text, layout),
        Edit::Replaced(old, new) => format!(
            "{} → {}",
            paint(RED, &fitted(&old, layout)),
            paint(GREEN, &fitted(&new, layout))
        ),
        Edit::Words(all) if layout.full => all.iter().map(stretch).collect(),
        Edit::Words(all) => shortened(&all).iter().map(stretch).collect(),
        Edit::Members(removed, added) => {
            let members = |sign, style, text: Option<String>| {
                text.map(|text| paint(style, &format!("{sign} {}", fitted(&text, layout))))
            };
            members('-', RED, removed)
                .into_iter()
                .chain(members('+', GREEN, added))
                .collect::<Vec<_>>()
                .join("  ")
        }
        Edit::SentAgain(names) => fitted(&names, layout) + SENT_AGAIN,
    }
}

fn fitted(text: &str, layout: &Layout) -> String {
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
