//! Finds the rows that describe a table instead of belonging to it: totals, the headings that they name,
//! and footnotes. A row is judged by how it differs from the other rows, and never by one word alone.

use std::collections::HashMap;

use super::figures::{Figure, Sum};
use crate::text::words;

const TOTALS: &str = "it is a row of totals";
const HEADING: &str = "it is a heading that a row of totals names";
const UNITS: &str = "it gives the units of the numbers below it";
const REMARK: &str = "it is a remark below the totals";
const FOOTNOTE: &str = "it is a note below the last row";

#[rustfmt::skip]
const TOTAL_WORDS: [&str; 20] = [
    "total", "totals", "subtotal", "sum", "average", "summe", "gesamt", "gesamtsumme", "zwischensumme", "gesamtergebnis",
    "totaal", "totale", "totales", "totalt", "totaux", "suma", "summa", "razem", "итого", "合計",
];
/// The words of a total's label that do not say what it is the total of.
const FILLER_WORDS: [&str; 8] = ["for", "of", "für", "grand", "general", "général", "sub", "sous"];
const NOTE_WORDS: [&str; 5] = ["note", "notes", "source", "sources", "disclaimer"];
/// How many sections back a total may begin, unless it begins at the first row.
const MAX_SECTIONS: usize = 100;

/// Takes a table's rows in order. A row is known by the index that the caller gives it.
pub struct Annotations {
    columns: Vec<Column>,
    /// How many rows were taken for data.
    rows: usize,
    /// Each column's sum at the start of each section. A section ends with a row of totals.
    section_starts: Vec<Vec<Sum>>,
    /// The rows that have only one cell, by the words in it.
    lone_cells: HashMap<Vec<String>, usize>,
    /// A first row with a total's label, which may be the total of the rows below it.
    opening_total: Option<(usize, Vec<Option<Figure>>)>,
    /// A first row with no number and no name of its own, which may give units, with the columns that it fills.
    opening_units: Option<(usize, Vec<usize>)>,
    /// The rows that are annotations only if no data follows them, each with its cells.
    closing: Vec<(usize, &'static str, Vec<String>)>,
    is_below_total: bool,
    found: Vec<(usize, &'static str)>,
}

/// What the rows of data have shown of one column.
#[derive(Clone, Default)]
struct Column {
    filled: usize,
    sum: Sum,
    largest: Figure,
    max_words: usize,
}

/// A cell such as `Total`, `Total for Lamps` or `Lamps total`.
struct Label {
    column: usize,
    /// What it is the total of.
    subject: Vec<String>,
    /// Whether it could be an ordinary name, such as `Total` or `Total Recall`.
    may_be_name: bool,
}

enum Verdict {
    Data,
    Total { heading: Option<usize> },
    IfLast(&'static str),
}

impl Annotations {
    pub fn new(width: usize) -> Self {
        Self {
            columns: vec![Column::default(); width],
            rows: 0,
            section_starts: vec![vec![Sum::default(); width]],
            lone_cells: HashMap::new(),
            opening_total: None,
            opening_units: None,
            closing: Vec::new(),
            is_below_total: false,
            found: Vec::new(),
        }
    }

    /// Whether [`Self::finish`] may name any of the rows so far.
    pub fn has_candidates(&self) -> bool {
        let has_opening_row = self.opening_total.is_some() || self.opening_units.is_some();
        has_opening_row
            || !self.found.is_empty()
            || !self.closing.is_empty()
            || !self.lone_cells.is_empty()
    }

    /// `cells` are trimmed, and at least one is not blank. Returns whether the row seems to be an annotation so far.
    pub fn push(&mut self, index: usize, cells: &[&str], is_after_blank_row: bool) -> bool {
        let mut filled = cells.iter().enumerate().filter(|(_, cell)| !cell.is_empty());
        let is_unnamed =
            |cell: &str| ["", "unit", "units"].iter().any(|word| word.eq_ignore_ascii_case(cell));
        if self.rows == 0
            && is_unnamed(cells[0])
            && cells.iter().all(|cell| Figure::of(cell).is_none())
        {
            self.opening_units = Some((
                index,
                filled.clone().map(|(column, _)| column).filter(|column| *column > 0).collect(),
            ));
        }
        let verdict = match (filled.next(), filled.next()) {
            // A lone figure outside the first column may be a total with no label.
            (Some((column, text)), None) if column == 0 || text.contains(char::is_alphabetic) => {
                if self.columns.len() > 1 {
                    self.lone_cells.insert(words(text), index);
                }
                self.judge_lone_cell(column, text, is_after_blank_row)
            }
            // The commas of a note that has no quotes around it split it into cells.
            (Some((_, text)), _)
                if self.rows > 0 && is_note(text) && cells.len() != self.columns.len() =>
            {
                Verdict::IfLast(FOOTNOTE)
            }
            _ => self.judge_figures(index, cells),
        };
        match verdict {
            Verdict::Data => {
                for (.., cells) in std::mem::take(&mut self.closing) {
                    self.add(&cells.iter().map(String::as_str).collect::<Vec<_>>());
                }
                self.add(cells);
                self.is_below_total = false;
                return false;
            }
            Verdict::Total { heading } => {
                self.found.push((index, TOTALS));
                self.found.extend(heading.map(|heading| (heading, HEADING)));
                self.section_starts.push(self.columns.iter().map(|column| column.sum).collect());
                self.is_below_total = true;
            }
            Verdict::IfLast(reason) => {
                self.closing.push((
                    index,
                    reason,
                    cells.iter().map(|cell| (*cell).to_owned()).collect(),
                ));
                self.is_below_total |= reason == TOTALS;
            }
        }
        true
    }

    /// Each annotation's index, and what it is.
    pub fn finish(mut self) -> Vec<(usize, &'static str)> {
        if let Some((index, figures)) = self.opening_total {
            let is_sum_of_rest = |(figure, column): (Option<Figure>, &Column)| {
                figure.is_some_and(|figure| {
                    let mut own = Sum::default();
                    own.add(figure);
                    column.sum.count > 2 && column.sum.since(own).is(figure)
                })
            };
            if figures.into_iter().zip(&self.columns).any(is_sum_of_rest) {
                self.found.push((index, TOTALS));
            }
        }
        if let Some((index, columns)) = self.opening_units {
            let has_only_numbers_below = |column: &usize| {
                self.columns.get(*column).is_some_and(|column| {
                    column.sum.count >= 2 && column.sum.count + 1 == column.filled
                })
            };
            if columns.iter().filter(|column| has_only_numbers_below(column)).count() * 2
                > columns.len()
            {
                self.found.push((index, UNITS));
            }
        }
        self.found.extend(self.closing.into_iter().map(|(index, reason, _)| (index, reason)));
        self.found
    }

    fn add(&mut self, cells: &[&str]) {
        self.rows += 1;
        for (column, cell) in
            self.columns.iter_mut().zip(cells).filter(|(_, cell)| !cell.is_empty())
        {
            column.filled += 1;
            if cell.len() > column.max_words * 2 {
                column.max_words = column.max_words.max(word_count(cell));
            }
            if let Some(figure) = Figure::of(cell) {
                column.sum.add(figure);
                column.largest = column.largest.max(figure);
            }
        }
    }

    /// A lone cell is data, unless it is a sentence after the last row and the column's other cells are not.
    fn judge_lone_cell(&self, column: usize, text: &str, is_after_blank_row: bool) -> Verdict {
        let usual_words = self.columns.get(column).map_or(0, |column| column.max_words).max(1);
        let words = word_count(text);
        let is_set_apart = is_after_blank_row || self.is_below_total;
        let is_punctuated = text.contains(": ")
            || text.starts_with(['*', '©', '†', '(', '#'])
            || (words >= 3 && text.ends_with(['.', '!']));
        let is_sentence = match (is_set_apart, is_punctuated) {
            _ if is_note(text) => true,
            _ if words >= 2 && !self.closing.is_empty() => true,
            (true, true) => words >= 2 && (words > usual_words || self.columns.len() > 1),
            (true, false) => words >= 3 && words > usual_words,
            (false, true) => words >= 2 * usual_words,
            // Without punctuation, a title such as `Gone with the Wind` is told by its capitals.
            (false, false) => {
                words >= 3 * usual_words
                    && text
                        .rsplit(' ')
                        .next()
                        .is_some_and(|last| !last.starts_with(char::is_uppercase))
            }
        };
        match is_sentence && self.rows > 0 {
            true => Verdict::IfLast(if self.is_below_total { REMARK } else { FOOTNOTE }),
            false => Verdict::Data,
        }
    }

    /// Judges a row of several cells, which may be a row of totals.
    fn judge_figures(&mut self, index: usize, cells: &[&str]) -> Verdict {
        let is_usually_filled =
            |column: &Column| column.filled * 10 >= self.rows * 9 && column.filled > 0;
        let has_gap = (self.columns.iter().enumerate()).any(|(position, column)| {
            cells.get(position).is_none_or(|cell| cell.is_empty()) && is_usually_filled(column)
        });
        let filled = || cells.iter().enumerate().filter(|(_, cell)| !cell.is_empty());
        let label = filled().take(2).find_map(|(column, text)| Label::of(column, text));
        if label.is_none() && !has_gap {
            return Verdict::Data;
        }
        let figures: Vec<Option<Figure>> = cells.iter().map(|cell| Figure::of(cell)).collect();
        let Some(label) = label else {
            // In any language, a last row is a total if it adds up the others and lacks what they all have.
            let name = filled().next().filter(|(column, _)| figures[*column].is_none());
            let has_only_figures = filled()
                .skip(usize::from(name.is_some()))
                .all(|(column, _)| figures[column].is_some());
            let min_rows = match name {
                None if cells[0].is_empty() => 2,
                Some((_, name))
                    if name.len() > 2
                        && !name.contains(|character: char| character.is_ascii_digit()) =>
                {
                    3
                }
                _ => return Verdict::Data,
            };
            let is_total = has_only_figures
                && self.rows_added_up(&figures, &self.section_starts[..1], false) >= min_rows;
            return if is_total { Verdict::IfLast(TOTALS) } else { Verdict::Data };
        };

        let is_other_text = |(column, text): &(usize, &&str)| {
            figures[*column].is_none()
                && **text != cells[label.column]
                && text.chars().filter(|letter| letter.is_alphabetic()).count() > 3
        };
        let other_texts = filled().filter(is_other_text).count();
        let recent = &self.section_starts[self.section_starts.len().saturating_sub(MAX_SECTIONS)..];
        let is_mean = cells[label.column].to_lowercase().contains("average");
        let added_up = self.rows_added_up(&figures, recent, is_mean).max(self.rows_added_up(
            &figures,
            &self.section_starts[..1],
            is_mean,
        ));
        let heading =
            self.lone_cells.get(&label.subject).copied().filter(|_| !label.subject.is_empty());
        let is_bare = label.subject.is_empty();
        let differs = has_gap || !label.may_be_name;
        if other_texts > 1
            || (other_texts == 1 && !(is_bare && added_up >= 2 && (has_gap || label.column > 0)))
        {
            Verdict::Data
        } else if heading.is_some()
            || (added_up >= 2 && (is_bare || differs))
            || (added_up == 1 && differs && is_bare)
            || (has_gap && !label.may_be_name)
        {
            Verdict::Total { heading }
        } else if self.rows == 0 {
            self.opening_total = Some((index, figures));
            Verdict::Data
        } else if added_up >= 2
            || !label.may_be_name
            || (is_bare && (added_up == 1 || has_gap || self.may_be_total(&figures)))
        {
            Verdict::IfLast(TOTALS)
        } else {
            Verdict::Data
        }
    }

    /// The most rows that any of `figures` is the sum or the mean of, counting from any of `starts`.
    fn rows_added_up(
        &self,
        figures: &[Option<Figure>],
        starts: &[Vec<Sum>],
        is_mean: bool,
    ) -> usize {
        let mut most = 0;
        for start in starts {
            for ((figure, column), start) in figures.iter().zip(&self.columns).zip(start) {
                let sum = column.sum.since(*start);
                if figure.is_some_and(
                    |figure| if is_mean { sum.mean().is(figure) } else { sum.is(figure) },
                ) {
                    most = most.max(sum.count);
                }
            }
        }
        most
    }

    /// Whether a figure may be a total although it is not the sum: it is above all the others, as the
    /// total of a longer list is, or some cells of its column could not be added.
    fn may_be_total(&self, figures: &[Option<Figure>]) -> bool {
        figures.iter().zip(&self.columns).any(|(figure, column)| {
            figure.is_some_and(|figure| {
                column.sum.count < column.filled
                    || (column.sum.count >= 2 && figure.exceeds(column.largest))
            })
        })
    }
}

impl Label {
    fn of(column: usize, text: &str) -> Option<Self> {
        let is_total_word = |word: &str| {
            let is_same = |known: &&str| {
                known.len() == word.len()
                    && word.chars().flat_map(char::to_lowercase).eq(known.chars())
            };
            TOTAL_WORDS.iter().any(is_same)
        };
        if text.len() > 200
            || !text.split(|character: char| !character.is_alphanumeric()).any(is_total_word)
        {
            return None;
        }
        let all = words(text);
        let is_label_word =
            |word: &String| is_total_word(word) || FILLER_WORDS.contains(&word.as_str());
        let start = all.iter().position(|word| !is_label_word(word)).unwrap_or(all.len());
        let end = all.iter().rposition(|word| !is_label_word(word)).map_or(start, |last| last + 1);
        let subject = all[start..end].to_vec();
        let label_words = all.len() - subject.len();
        // As in `Grand total`, `Total for Lamps`, `Subtotal` and `Total:`.
        let is_emphatic = all.iter().any(|word| word == "subtotal")
            || text.ends_with(':')
            || (label_words > 1 && (subject.is_empty() || all.iter().any(|word| word == "for")));
        (label_words > 0).then_some(Self { column, subject, may_be_name: !is_emphatic })
    }
}

/// Whether `text` starts as `Note: …` or `Source: …` does.
fn is_note(text: &str) -> bool {
    let is_lead_in = |word: &&str| {
        text.split_at_checked(word.len()).is_some_and(|(start, rest)| {
            (rest == ":" || rest.starts_with(": ")) && start.eq_ignore_ascii_case(word)
        })
    };
    NOTE_WORDS.iter().any(is_lead_in)
}

fn word_count(text: &str) -> usize {
    1 + text.bytes().filter(|byte| *byte == b' ').count()
}
