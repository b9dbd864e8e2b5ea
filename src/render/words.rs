//! A change to a long text, word by word.

use std::time::Duration;

use similar::{DiffTag, TextDiff};

use super::{GREEN, RED, paint, safe};
use crate::text::clip;

/// How many characters of unchanged text stay beside a change.
const CONTEXT: usize = 24;

/// The text with `[-removed-]` and `{+added+}` words. Unless `full`, long stretches are cut.
pub fn diff(old: &str, new: &str, full: bool) -> String {
    let diff = TextDiff::configure().timeout(Duration::from_millis(100)).diff_words(old, new);
    // A lone space between two changes is taken into them, so that a phrase changes as one.
    let mut runs: Vec<(bool, String, String)> = Vec::new();
    for (index, op) in diff.ops().iter().enumerate() {
        let old: String = op.old_range().filter_map(|at| diff.old_slice(at)).collect();
        let new: String = op.new_range().filter_map(|at| diff.new_slice(at)).collect();
        let is_inner = index > 0 && index + 1 < diff.ops().len();
        let is_change = op.tag() != DiffTag::Equal || (is_inner && old == " ");
        match runs.last_mut() {
            Some((true, removed, added)) if is_change => {
                removed.push_str(&old);
                added.push_str(&new);
            }
            _ => runs.push((is_change, old, new)),
        }
    }

    let (most_runs, most_letters) = if full { (usize::MAX, usize::MAX) } else { (13, 120) };
    let mut shown = String::new();
    for (index, (is_change, removed, added)) in runs.iter().enumerate().take(most_runs) {
        if !is_change {
            let kept = if full {
                removed.clone()
            } else {
                ends(removed, index > 0, index + 1 < runs.len())
            };
            shown += &safe(&kept);
            continue;
        }
        for (words, style, open, close) in [(removed, RED, "[-", "-]"), (added, GREEN, "{+", "+}")]
        {
            if !words.is_empty() {
                shown +=
                    &paint(style, &format!("{open}{}{close}", safe(&clip(words, most_letters))));
            }
        }
    }
    shown + if runs.len() > most_runs { " …" } else { "" }
}

/// Unchanged text, with only the whole words near its `start` and its `end`.
fn ends(text: &str, start: bool, end: bool) -> String {
    let letters: Vec<char> = text.chars().collect();
    let (head, tail) = (if start { CONTEXT } else { 0 }, if end { CONTEXT } else { 0 });
    if letters.len() <= head + tail + CONTEXT / 2 {
        return text.to_owned();
    }
    let (head, tail): (String, String) =
        (letters[..head].iter().collect(), letters[letters.len() - tail..].iter().collect());
    let head = head.rfind(' ').map_or(head.as_str(), |space| &head[..=space]);
    let tail = tail.find(' ').map_or(tail.as_str(), |space| &tail[space..]);
    format!("{head}…{tail}")
}
