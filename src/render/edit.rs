//! Describes the change to one cell in a form that every output format can show.

use std::time::{Duration, Instant};

use similar::algorithms::{Capture, Compact, Replace, myers};
use similar::{DiffOp, DiffTag, DiffableStr};

use crate::model::{Change, FieldId, Kind, Op, TargetTable, Value};
use crate::text::{clock, significant_digits};

/// Text longer than this is clipped in a review, and its changes are shown word by word.
pub const LONG_TEXT: usize = 40;

/// The change to one cell, with its values already formatted.
pub enum Edit {
    /// The value of a cell in a record that is created or deleted.
    Whole(String),
    /// The old value and the new value.
    Replaced(String, String),
    /// A word-by-word diff of a long text.
    Words(Vec<Segment>),
    /// The members that are removed from a set, and the members that are added.
    Members(Option<String>, Option<String>),
    /// The names of attachments that are replaced by files with the same names.
    SentAgain(String),
}

/// One piece of a word-by-word diff.
pub enum Segment {
    Kept(String),
    /// The removed text and the added text.
    Changed(String, String),
}

pub const SENT_AGAIN: &str = " (sent again: its source has changed)";

/// What follows a cell that did not fit its field as it was. `None` for any other cell.
pub fn cast_remark(op: &Op, target: &TargetTable, field: FieldId) -> Option<&'static str> {
    op.casts.contains(&field).then(|| match target.table.kind(field) {
        Some(Kind::Select | Kind::MultiSelect) => " (new option)",
        _ => " (cast)",
    })
}

/// The cells of `op` that are worth showing. For a created or deleted record, that leaves out blank
/// cells, and key fields unless they were cast.
pub fn edits<'a>(
    op: &'a Op,
    target: &'a TargetTable,
) -> impl Iterator<Item = (FieldId, Edit)> + 'a {
    op.change.cells().iter().filter_map(|(field, value)| {
        let kind = target.table.kind(field);
        let is_plain_key = target.key.fields.contains(&field) && !op.casts.contains(&field);
        match &op.change {
            Change::Update { before, .. } => {
                Some((field, Edit::of(before.value(field), value, kind)))
            }
            _ if value.is_empty() || is_plain_key => None,
            _ => Some((field, Edit::Whole(display_value(value, kind)))),
        }
    })
}

impl Edit {
    fn of(old: &Value, new: &Value, kind: Option<Kind>) -> Self {
        match (old, new) {
            (Value::Text(old), Value::Text(new))
                if old.chars().count().max(new.chars().count()) > LONG_TEXT =>
            {
                Self::Words(diff_words(old, new))
            }
            (Value::Set(_), Value::Set(_))
                if kind == Some(Kind::Attachments) && old.to_string() == new.to_string() =>
            {
                Self::SentAgain(display_value(new, kind))
            }
            (Value::Set(_), Value::Set(_)) => {
                let difference = |from: &Value, other| {
                    let members = Value::set(from.without(other).cloned());
                    if members.is_empty() { None } else { Some(display_value(&members, kind)) }
                };
                Self::Members(difference(old, new), difference(new, old))
            }
            _ => Self::Replaced(display_value(old, kind), display_value(new, kind)),
        }
    }
}

/// Formats a value as a field of this kind displays it.
fn display_value(value: &Value, kind: Option<Kind>) -> String {
    let text = match (kind, value) {
        (Some(Kind::Checkbox), Value::Empty) => "unchecked".to_owned(),
        (Some(Kind::Percent), Value::Number(fraction)) => {
            format!("{}%", significant_digits(fraction.0 * 100.0))
        }
        (Some(Kind::Duration), Value::Number(seconds)) => clock(seconds.0).into(),
        (Some(Kind::LocalTime), Value::Text(time)) => {
            time.trim_end_matches(".000").trim_end_matches("T00:00:00").to_owned()
        }
        _ => value.to_string(),
    };
    // Without the quotes, a change to only the spaces around a value would be invisible.
    if text.trim() == text { text } else { format!("\"{text}\"") }
}

/// Calls one algorithm directly, because `TextDiff` would compile all of them into the binary.
fn diff_ops(old: &[&str], new: &[&str]) -> Vec<DiffOp> {
    let deadline = Instant::now() + Duration::from_millis(100);
    let mut hook = Compact::new(Replace::new(Capture::new()), old, new);
    let Ok(()) =
        myers::diff_deadline(&mut hook, old, 0..old.len(), new, 0..new.len(), Some(deadline));
    hook.into_inner().into_inner().into_ops()
}

fn diff_words(old: &str, new: &str) -> Vec<Segment> {
    let old_words = old.tokenize_words();
    let new_words = new.tokenize_words();
    let ops = diff_ops(&old_words, &new_words);
    let mut segments = Vec::new();
    for (index, op) in ops.iter().enumerate() {
        let old = old_words[op.old_range()].concat();
        let new = new_words[op.new_range()].concat();
        // A single space between two changes is merged with them, so that a phrase shows as one change.
        let is_inner = index > 0 && index + 1 < ops.len();
        let is_change = op.tag() != DiffTag::Equal || (is_inner && old == " ");
        match (is_change, segments.last_mut()) {
            (true, Some(Segment::Changed(removed, added))) => {
                removed.push_str(&old);
                added.push_str(&new);
            }
            (true, _) => segments.push(Segment::Changed(old, new)),
            (false, _) => segments.push(Segment::Kept(old)),
        }
    }
    segments
}

/// Shortens a diff to its first few segments, and cuts unchanged text down to the words near a change.
pub fn shortened(segments: &[Segment]) -> Vec<Segment> {
    const MAX_SEGMENTS: usize = 13;
    let shorten = |(index, segment): (usize, &Segment)| match segment {
        Segment::Kept(text) => {
            Segment::Kept(keep_context(text, index > 0, index + 1 < segments.len()))
        }
        Segment::Changed(removed, added) => Segment::Changed(
            crate::text::clip(removed, 120).into(),
            crate::text::clip(added, 120).into(),
        ),
    };
    let mut short: Vec<Segment> =
        segments.iter().enumerate().take(MAX_SEGMENTS).map(shorten).collect();
    if segments.len() > MAX_SEGMENTS {
        short.push(Segment::Kept(" …".to_owned()));
    }
    short
}

/// Cuts unchanged text down to a few whole words at its start, its end, or both.
fn keep_context(text: &str, keep_start: bool, keep_end: bool) -> String {
    const CONTEXT: usize = 24;
    let letters: Vec<char> = text.chars().collect();
    let head_len = if keep_start { CONTEXT } else { 0 };
    let tail_len = if keep_end { CONTEXT } else { 0 };
    if letters.len() <= head_len + tail_len + CONTEXT / 2 {
        return text.to_owned();
    }
    let head: String = letters[..head_len].iter().collect();
    let tail: String = letters[letters.len() - tail_len..].iter().collect();
    let head = head.rfind(' ').map_or(head.as_str(), |space| &head[..=space]);
    let tail = tail.find(' ').map_or(tail.as_str(), |space| &tail[space..]);
    format!("{head}…{tail}")
}
