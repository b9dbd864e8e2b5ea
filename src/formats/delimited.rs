//! Parses CSV and other delimited text: detects the delimiter and the header's line.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::Layout;
use super::builder::SheetBuilder;
use super::grid::{Grid, Placement};
use super::header::{self, Candidate, MAX_TITLE_ROWS};
use super::quotes::Quoting;
use crate::error::{Error, Result};
use crate::model::{Ending, RowNumber, Sheet};
use crate::text::text_in_formula;

pub fn parse(text: &str, layout: &Layout, sheet: SheetBuilder) -> Result<Sheet> {
    let text = with_unix_line_ends(text);
    let Some(Candidate {
        cells: width, found: HeaderStart { offset, number, delimiter, .. }, ..
    }) = find_header(&text, layout, &sheet)?
    else {
        return Ok(sheet.finish());
    };
    let line = number.line as usize;
    let quoting = Quoting::of(layout, delimiter);
    let body = quoting
        .map_or(Ok(text[offset..].into()), |quoting| quoting.check(&text[offset..], line, width))?;
    let open = || {
        let mut reader = csv::ReaderBuilder::new();
        reader
            .delimiter(delimiter)
            .quoting(quoting.is_some())
            .quote(quoting.map_or(0, |quoting| quoting.quote as u8));
        reader.flexible(true).from_reader(body.as_bytes())
    };
    let broken = |cause: csv::Error| Error::new(format!("the CSV is broken: {cause}"));
    let mut record = csv::StringRecord::new();

    if memchr::memchr_iter(b'\n', body.as_bytes()).count() > Sheet::MAX_ROWS {
        let mut reader = open();
        let mut rows = 0;
        while reader.read_record(&mut record).map_err(broken)? {
            rows += usize::from(!record.as_slice().trim().is_empty());
            SheetBuilder::check_row_count(rows)?;
        }
    }

    let mut reader = open();
    let names = reader.headers().map_err(broken)?.iter();
    let names: Vec<String> =
        names.map(|name| text_in_formula(name).unwrap_or(name).to_owned()).collect();
    // How many lines so far do not start a row, because they continue a cell.
    let mut extra_lines =
        names.concat().matches('\n').count() + (number.line - number.row) as usize;
    // A file that separates cells with commas is taken to use a decimal point, not a decimal comma.
    let mut grid =
        Grid::new(names, sheet.with_decimal_point(delimiter == b','), Placement::Counted, layout);
    let has_formulas = body.contains("=\"");
    while reader.read_record(&mut record).map_err(broken)? {
        // The reader reports the position before any blank lines that it skipped, so those are added.
        let (byte, line_in_body) = record
            .position()
            .map_or((0, 1), |position| (position.byte() as usize, position.line() as usize));
        let blank_lines = body.bytes().skip(byte).take_while(|byte| *byte == b'\n').count();
        let line = line - 1 + line_in_body + blank_lines;
        let number = RowNumber { row: (line - extra_lines) as u32, line: line as u32 };
        extra_lines +=
            (reader.position().line() as usize).saturating_sub(line_in_body + blank_lines + 1);

        let mut cells: Vec<&str> = record.iter().collect();
        for cell in &mut cells {
            if has_formulas && let Some(text) = text_in_formula(cell.trim()) {
                *cell = text;
                grid.note(
                    "a value that is written as =\"…\" is read as the text between the quotes",
                );
            }
        }
        grid.push(number, &mut cells)?;
    }
    Ok(grid.finish())
}

fn with_unix_line_ends(text: &str) -> Cow<'_, str> {
    let mut lines = text.split('\r');
    let first = lines.next().unwrap_or_default();
    if first.len() == text.len() {
        return text.into();
    }
    let mut converted = String::with_capacity(text.len());
    converted.push_str(first);
    for line in lines {
        if !line.starts_with('\n') {
            converted.push('\n');
        }
        converted.push_str(line);
    }
    converted.into()
}

pub fn ending(text: &str) -> Ending {
    if text.ends_with(['\n', '\r']) { Ending::LineEnd } else { Ending::Open }
}

struct HeaderStart {
    offset: usize,
    number: RowNumber,
    delimiter: u8,
    /// Whether this delimiter leaves a cell with a lone quote, which suggests that it has cut a quoted value.
    cuts_quotes: bool,
}

/// Finds the header and the delimiter, by trying each of the first rows with each possible delimiter.
fn find_header(
    text: &str,
    layout: &Layout,
    sheet: &SheetBuilder,
) -> Result<Option<Candidate<HeaderStart>>> {
    let declared = match text.lines().next().map(|line| line.trim_matches('"').as_bytes()) {
        Some([b's', b'e', b'p', b'=', byte]) => Some(*byte),
        _ => None,
    };
    // If several fit as well, the first is taken.
    let usual = if layout.is_tsv { b"\t,;|" } else { b",;\t|" };
    let delimiters = layout.delimiter.or(declared).map_or(usual.to_vec(), |byte| vec![byte]);
    let candidates_with =
        |delimiter| candidates(text, delimiter, usize::from(declared.is_some()), layout, sheet);
    let mut by_delimiter: Vec<Vec<Candidate<HeaderStart>>> =
        delimiters.into_iter().map(candidates_with).collect();
    let is_eligible = |candidate: &Candidate<HeaderStart>| {
        layout.header_row.is_none_or(|header| header == candidate.row)
    };
    if by_delimiter
        .iter()
        .flatten()
        .filter(|candidate| is_eligible(candidate))
        .all(|candidate| candidate.wanted == 0)
    {
        // The delimiter is the one that gives the most lines the same number of cells. Text has commas
        // more often than the others, so a comma loses a tie.
        let consistency = |rows: &Vec<Candidate<HeaderStart>>| {
            let (_, lines) = header::most_common_length(rows)?;
            let lines =
                lines.saturating_sub(rows.iter().filter(|row| row.found.cuts_quotes).count());
            Some((
                lines,
                b",|;\t".iter().position(|delimiter| *delimiter == rows[0].found.delimiter),
            ))
        };
        let best =
            (0..by_delimiter.len()).min_by_key(|index| Reverse(consistency(&by_delimiter[*index])));
        by_delimiter = vec![by_delimiter.swap_remove(best.unwrap_or_default())];
    }
    header::choose(
        by_delimiter.into_iter().flatten().filter(is_eligible).collect(),
        layout.header_row,
    )
}

/// The first rows that are not blank, from `header_row` on if that is set. A row goes by its line, as `header_row` does.
fn candidates(
    text: &str,
    delimiter: u8,
    skipped_rows: usize,
    layout: &Layout,
    sheet: &SheetBuilder,
) -> Vec<Candidate<HeaderStart>> {
    let quoting = Quoting::of(layout, delimiter);
    let mut candidates = Vec::new();
    let (mut offset, mut number) = (0, RowNumber::from(1));
    while offset < text.len() && candidates.len() <= MAX_TITLE_ROWS {
        let (cells, length) = first_row(&text[offset..], delimiter.into(), quoting);
        let row = &text[offset..offset + length];
        let has_content = row
            .contains(|character: char| !character.is_whitespace() && !",;|\"".contains(character));
        let line = number.line as usize;
        if has_content
            && line > skipped_rows
            && layout.header_row.is_none_or(|header| header <= line)
        {
            let cuts_quotes =
                cells.iter().filter(|cell| cell.matches('"').count() % 2 == 1).count() > 1;
            let start = HeaderStart { offset, number, delimiter, cuts_quotes };
            candidates.push(Candidate::new(line, cells.into_iter(), sheet, start));
        }
        offset += length;
        number =
            RowNumber { row: number.row + 1, line: number.line + row.matches('\n').count() as u32 };
    }
    candidates
}

/// The cells of the first row of `text`, and that row's length. A title may have a stray quote, so a quote
/// that is not closed at the end of its cell counts as an ordinary character.
fn first_row(text: &str, delimiter: char, quoting: Option<Quoting>) -> (Vec<&str>, usize) {
    let (mut cells, mut rest) = (Vec::new(), text);
    loop {
        let quoted =
            quoting.and_then(|quoting| quoting.leading_value(rest.trim_start_matches(' ')));
        let (cell, after) = quoted
            .unwrap_or_else(|| rest.split_at(rest.find([delimiter, '\n']).unwrap_or(rest.len())));
        cells.push(text_in_formula(cell).unwrap_or(cell));
        match after.strip_prefix(delimiter) {
            Some(next) => rest = next,
            None => return (cells, text.len() - after.len().saturating_sub(1)),
        }
    }
}
