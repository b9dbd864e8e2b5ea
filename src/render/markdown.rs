//! A review in Markdown, cut to fit a pull-request comment.

use super::review::{Item, Review, Span, SyncReview};
use super::safe;
use crate::model::Summary;
use crate::text::clip;

/// The size limit of the document. GitHub's limit is in characters, and a text never has more
/// characters than bytes.
const MAX_BYTES: usize = 60_000;
/// Room for one "… and N more left out" line. It is reserved for each block, and once for the end.
const RESERVED_BYTES: usize = 60;
const MAX_CELLS: usize = 12;

/// A section of the document. `text` starts as the heading, and takes as many of `lines` as fit.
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
    let mut room = MAX_BYTES.saturating_sub(opening.len() + closing.len() + RESERVED_BYTES);
    let mut try_reserve = |size: usize| {
        let fits = size <= room;
        if fits {
            room -= size;
        }
        fits
    };

    let mut remaining = review.syncs.iter().flat_map(blocks).peekable();
    let mut shown: Vec<Block<'_>> = Vec::new();
    while let Some(block) =
        remaining.next_if(|block| try_reserve(block.text.len() + RESERVED_BYTES))
    {
        shown.push(block);
    }
    // Each round adds one line to every block, so that a thousand creates cannot crowd out one delete.
    while shown.iter().any(|block| block.lines.len() > 0 && block.left_out == 0) {
        for block in shown.iter_mut().filter(|block| block.left_out == 0) {
            match block.lines.next() {
                Some(line) if try_reserve(line.len()) => block.text += &line,
                Some(_) => block.left_out = 1 + block.lines.len(),
                None => {}
            }
        }
    }
    let sections_left_out = remaining.count();
    let is_cut = sections_left_out > 0 || shown.iter().any(|block| block.left_out > 0);
    let more = |number: usize, what: &str| {
        if number == 0 {
            String::new()
        } else {
            format!("\n… and {number} more{what} left out.\n")
        }
    };
    let body: String =
        shown.into_iter().map(|block| block.text + &more(block.left_out, "")).collect();
    opening + &body + &more(sections_left_out, " sections") + if is_cut { &closing } else { "" }
}

fn blocks<'a>(sync: &'a SyncReview<'_>) -> Vec<Block<'a>> {
    let block = |text: String, lines| Block { text, lines, left_out: 0 };
    let bullets =
        |lines: &'a [String]| Box::new(lines.iter().map(|line| format!("- {}\n", escape(line))));
    let Summary { create, update, delete, unchanged, skipped } = sync.summary;
    let [created, updated, deleted] = sync.words;
    let others: String = [(unchanged, "unchanged"), (skipped, "skipped")]
        .iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, word)| format!(", {number} {word}"))
        .collect();
    let destination =
        if sync.place.is_empty() { String::new() } else { format!(" → {}", escape(&sync.place)) };
    let head = format!(
        "\n### {}{destination}\n\n**{}.** {create} {created}, {update} {updated}, {delete} {deleted}{others}.\n",
        escape(sync.name),
        sync.verdict.title
    );
    let mut blocks = vec![block(
        head + if sync.verdict.reasons.is_empty() { "" } else { "\n" },
        bullets(&sync.verdict.reasons),
    )];
    if !sync.fields.is_empty() {
        let lines = sync
            .fields
            .iter()
            .map(|(field, records)| format!("| {} | {records} |\n", escape(field)));
        blocks
            .push(block("\n| Field | Records changed |\n|---|--:|\n".to_owned(), Box::new(lines)));
    }
    for group in
        sync.changes.chunk_by(|a, b| (a.op.action(), a.op.table) == (b.op.action(), b.op.table))
    {
        let title = format!(
            "\n#### {} {}\n\n| Record | Cells |\n|---|---|\n",
            escape(&group[0].action()),
            group.len()
        );
        blocks.push(block(title, Box::new(group.iter().map(row))));
    }
    for (title, lines) in &sync.lists {
        blocks.push(block(format!("\n#### {title}\n\n"), bullets(lines)));
    }
    blocks
}

fn row(item: &Item<'_>) -> String {
    let span = |span: Span| match span {
        Span::Plain(text) => escape(&text),
        Span::Removed { del } => format!("<del>{}</del>", escape(&del)),
        Span::Added { ins } => format!("<ins>{}</ins>", escape(&ins)),
    };
    let cells = item.cells(false);
    let hidden = cells.len().saturating_sub(MAX_CELLS);
    let more = (hidden > 0).then(|| format!("{hidden} more"));
    let cells = cells.into_iter().take(MAX_CELLS).map(|(field, spans)| {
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

/// Escapes `text` so that GitHub makes no markup, link, mention or issue reference out of it.
fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    let mut previous: Option<char> = None;
    let text = safe(text);
    for (offset, letter) in text.char_indices() {
        let starts_link = (letter == ':' && text[offset..].starts_with("://"))
            || (letter == '.' && text[..offset].ends_with("www"));
        match letter {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            // GitHub looks for mentions and issue numbers in the rendered text, so a backslash is not
            // enough. An invisible word joiner after the sign keeps GitHub from notifying someone.
            '@' | '#' if previous.is_none_or(|previous| !previous.is_alphanumeric()) => {
                escaped.extend(["\\", &letter.to_string(), "&#8288;"])
            }
            '\\' | '`' | '*' | '_' | '[' | ']' | '(' | ')' | '|' | '~' | '$' | '@' | '#' => {
                escaped.extend(['\\', letter])
            }
            _ if starts_link || (offset == 0 && matches!(letter, '-' | '+')) => {
                escaped.extend(['\\', letter])
            }
            _ => escaped.push(letter),
        }
        previous = Some(letter);
    }
    escaped
}

fn code(text: &str) -> String {
    if text.contains('`') { escape(text) } else { format!("`{}`", safe(text)) }
}

/// Wraps terminal output in a code block, whose fence is longer than any run of backticks in `text`.
pub fn fenced(text: &str) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{text}\n{fence}\n")
}
