//! A review in Markdown, cut to fit a pull-request comment.

use super::review::{Item, Review, Span, SyncReview};
use super::safe;
use crate::model::Summary;
use crate::text::clip;

/// In bytes, which are never fewer than the characters that GitHub counts.
const MOST: usize = 60_000;
/// Kept free for each block's word on what was left out of it, and for the closing lines.
const RESERVE: usize = 60;
const MOST_CELLS: usize = 12;

/// A heading, and lines of which as many are shown as fit.
struct Block<'a> {
    text: String,
    lines: Box<dyn ExactSizeIterator<Item = String> + 'a>,
    left_out: usize,
}

pub fn markdown(review: &Review<'_>, program: &str) -> String {
    let command = review
        .command
        .as_ref()
        .map(|(purpose, command)| format!("\n\n{purpose}: {}", code(command)))
        .unwrap_or_default();
    let opening = format!("## {}\n\n{}{command}\n", escape(&review.title), escape(&review.lead));
    let closing = format!(
        "\nCut to fit a comment. {} lists all.\n",
        code(&format!("{program} show {}", review.id))
    );
    let mut room = MOST.saturating_sub(opening.len() + closing.len() + RESERVE);
    let mut take = |size: usize| room.checked_sub(size).map(|left| room = left).is_some();

    let mut all = review.syncs.iter().flat_map(blocks).peekable();
    let mut shown: Vec<Block<'_>> =
        std::iter::from_fn(|| all.next_if(|block| take(block.text.len() + RESERVE))).collect();
    // A line of each in turn, so that a thousand creates cannot crowd out one delete.
    while shown.iter().any(|block| block.lines.len() > 0 && block.left_out == 0) {
        for block in shown.iter_mut().filter(|block| block.left_out == 0) {
            match block.lines.next() {
                Some(line) if take(line.len()) => block.text += &line,
                Some(_) => block.left_out = 1 + block.lines.len(),
                None => {}
            }
        }
    }
    let sections = all.count();
    let is_cut = sections > 0 || shown.iter().any(|block| block.left_out > 0);
    let more = |number: usize, what: &str| {
        if number == 0 {
            String::new()
        } else {
            format!("\n… and {number} more{what} left out.\n")
        }
    };
    let body: String =
        shown.into_iter().map(|block| block.text + &more(block.left_out, "")).collect();
    opening + &body + &more(sections, " sections") + if is_cut { &closing } else { "" }
}

fn blocks<'a>(part: &'a SyncReview<'_>) -> Vec<Block<'a>> {
    let block = |text: String, lines| Block { text, lines, left_out: 0 };
    let bullets =
        |lines: &'a [String]| Box::new(lines.iter().map(|line| format!("- {}\n", escape(line))));
    let (Summary { create, update, delete, unchanged, skipped }, [created, updated, deleted]) =
        (part.summary, part.words);
    let others: String = [(unchanged, "unchanged"), (skipped, "skipped")]
        .iter()
        .filter(|it| it.0 > 0)
        .map(|(number, word)| format!(", {number} {word}"))
        .collect();
    let place =
        if part.place.is_empty() { String::new() } else { format!(" → {}", escape(&part.place)) };
    let head = format!(
        "\n### {}{place}\n\n**{}.** {create} {created}, {update} {updated}, {delete} {deleted}{others}.\n",
        escape(part.name),
        part.verdict.title
    );
    let mut all = vec![block(
        head + if part.verdict.reasons.is_empty() { "" } else { "\n" },
        bullets(&part.verdict.reasons),
    )];
    if !part.fields.is_empty() {
        let lines = part
            .fields
            .iter()
            .map(|(field, records)| format!("| {} | {records} |\n", escape(field)));
        all.push(block("\n| Field | Records changed |\n|---|--:|\n".to_owned(), Box::new(lines)));
    }
    for group in
        part.changes.chunk_by(|a, b| (a.op.action(), a.op.table) == (b.op.action(), b.op.table))
    {
        let title = format!(
            "\n#### {} {}\n\n| Record | Cells |\n|---|---|\n",
            escape(&group[0].action()),
            group.len()
        );
        all.push(block(title, Box::new(group.iter().map(row))));
    }
    all.extend(
        part.lists
            .iter()
            .map(|(title, lines)| block(format!("\n#### {title}\n\n"), bullets(lines))),
    );
    all
}

fn row(item: &Item<'_>) -> String {
    let span = |span: Span| match span {
        Span::Plain(text) => escape(&text),
        Span::Removed { del } => format!("<del>{}</del>", escape(&del)),
        Span::Added { ins } => format!("<ins>{}</ins>", escape(&ins)),
    };
    let cells = item.cells(false);
    let more = cells
        .len()
        .checked_sub(MOST_CELLS)
        .filter(|more| *more > 0)
        .map(|more| format!("{more} more"));
    let cells = cells.into_iter().take(MOST_CELLS).map(|(field, spans)| {
        format!("<b>{}</b>: {}", escape(field), spans.into_iter().map(span).collect::<String>())
    });
    let result = item.result().map(|result| format!("<i>{}</i>", escape(&clip(&result, 300))));
    let label = escape(&clip(&item.op.label(), 120));
    let label = item.url().map_or_else(|| label.clone(), |url| format!("[{label}]({url})"));
    format!(
        "| {label} | {} |\n",
        result.into_iter().chain(cells).chain(more).collect::<Vec<_>>().join("<br>")
    )
}

/// Text that stays text: no markup, link, mention or reference to an issue.
fn escape(text: &str) -> String {
    let (mut escaped, mut before) = (String::with_capacity(text.len()), None::<char>);
    let text = safe(text);
    for (at, letter) in text.char_indices() {
        let starts_link = (letter == ':' && text[at..].starts_with("://"))
            || (letter == '.' && text[..at].ends_with("www"));
        match letter {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            // GitHub finds these in the rendered text, where only a break keeps it from notifying someone.
            '@' | '#' if before.is_none_or(|it| !it.is_alphanumeric()) => {
                escaped.extend(["\\", &letter.to_string(), "&#8288;"])
            }
            '\\' | '`' | '*' | '_' | '[' | ']' | '(' | ')' | '|' | '~' | '$' | '@' | '#' => {
                escaped.extend(['\\', letter])
            }
            _ if starts_link || (at == 0 && matches!(letter, '-' | '+')) => {
                escaped.extend(['\\', letter])
            }
            _ => escaped.push(letter),
        }
        before = Some(letter);
    }
    escaped
}

fn code(text: &str) -> String {
    if text.contains('`') { escape(text) } else { format!("`{}`", safe(text)) }
}

/// Text for a terminal, as it is.
pub fn fenced(text: &str) -> String {
    let longest = text.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{text}\n{fence}\n")
}
