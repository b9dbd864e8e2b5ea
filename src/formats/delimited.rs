//! Parses CSV and other delimited text: detects the delimiter and the header's line.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::Layout;
use super::builder::SheetBuilder;
use super::grid::{Grid, Placement};
use super::header::{self, Candidate, MAX_TITLE_ROWS};
use super::layout::Quote;
use super::quotes::Quoting;
use crate::error::{Error, Result};
use crate::model::{Ending, RowNumber, Sheet};
use crate::text::text_in_formula;

pub fn parse(text: &str, layout: &Layout, sheet: SheetBuilder) -> Result<Sheet> {
    let mut text = Cow::Borrowed(text);
    for line_end in ["\r\n", "\r"] {
        if text.contains('\r') {
            text = text.replace(line_end, "\n").into();
        }
    }
    let quote = match layout.quote {
        Some(Quote::None) => None,
        Some(Quote::Character(quote)) => Some(quote),
        None => Some(b'"'),
    };
    let Some(Candidate { row: line, cells: width, found: (offset, delimiter), .. }) =
        find_header(&text, layout, quote, &sheet)?
    else {
        return Ok(sheet.finish());
    };
    let body = match quote {
        Some(quote) => {
            let quoting = Quoting {
                delimiter: delimiter.into(),
                quote: quote.into(),
                escape: layout.escape.map(char::from),
                is_stated: layout.quote.is_some(),
            };
            quoting.check(&text[offset..], line, width)?
        }
        None => text[offset..].into(),
    };
    let open = || {
        let mut reader = csv::ReaderBuilder::new();
        reader.delimiter(delimiter).quoting(quote.is_some()).quote(quote.unwrap_or_default());
        reader.flexible(true).from_reader(body.as_bytes())
    };
    let broken = |cause: csv::Error| Error::new(format!("the CSV is broken: {cause}"));
    let mut record = csv::StringRecord::new();

    if body.bytes().filter(|byte| *byte == b'\n').count() > Sheet::MAX_ROWS {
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
    let mut extra_lines: usize = names.iter().map(|name| name.matches('\n').count()).sum();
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
        for cell in cells.iter_mut().filter(|_| has_formulas) {
            if let Some(text) = text_in_formula(cell.trim()) {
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

pub fn ending(text: &str) -> Ending {
    if text.ends_with(['\n', '\r']) { Ending::LineEnd } else { Ending::Open }
}

/// Finds the header's byte offset and the delimiter, by trying each of the first lines with each
/// possible delimiter.
fn find_header(
    text: &str,
    layout: &Layout,
    quote: Option<u8>,
    sheet: &SheetBuilder,
) -> Result<Option<Candidate<(usize, u8)>>> {
    let declared = match text.lines().next().map(|line| line.trim_matches('"').as_bytes()) {
        Some([b's', b'e', b'p', b'=', byte]) => Some(*byte),
        _ => None,
    };
    // If several fit as well, the first is taken.
    let usual = if layout.is_tsv { b"\t,;|" } else { b",;\t|" };
    let delimiters = layout.delimiter.or(declared).map_or(usual.to_vec(), |byte| vec![byte]);
    let lines = text.split_inclusive('\n').scan(0, |end, line| {
        *end += line.len();
        Some((*end - line.len(), line))
    });
    let lines: Vec<((usize, &str), usize)> = lines
        .zip(1..)
        .skip(usize::from(declared.is_some()))
        .filter(|(_, row)| layout.header_row.is_none_or(|header| header <= *row))
        .filter(|((_, line), _)| {
            line.contains(|character: char| {
                !character.is_whitespace() && !",;|\"".contains(character)
            })
        })
        .take(MAX_TITLE_ROWS + 1)
        .collect();
    let quote = quote.map(char::from);
    let candidates_with = |delimiter: u8| -> Vec<Candidate<(usize, u8)>> {
        let candidate = |((offset, line), row): &((usize, &str), usize)| {
            Candidate::new(
                *row,
                split_line(line, delimiter.into(), quote).into_iter(),
                sheet,
                (*offset, delimiter),
            )
        };
        lines.iter().map(candidate).collect()
    };
    let mut by_delimiter: Vec<Vec<Candidate<(usize, u8)>>> =
        delimiters.into_iter().map(candidates_with).collect();
    let is_eligible = |candidate: &Candidate<(usize, u8)>| {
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
        let consistency = |rows: &Vec<Candidate<(usize, u8)>>| {
            let (_, lines) = header::most_common_length(rows)?;
            Some((lines, b",|;\t".iter().position(|delimiter| *delimiter == rows[0].found.1)))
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

/// The cells of one line, without their quotes.
fn split_line(line: &str, delimiter: char, quote: Option<char>) -> Vec<&str> {
    let (mut is_quoted, mut starts_cell, mut previous) = (false, true, delimiter);
    let cells = line.split(|character: char| {
        if Some(character) == quote && (is_quoted || starts_cell || previous == character) {
            is_quoted = !is_quoted;
        }
        let ends_cell = character == delimiter && !is_quoted;
        starts_cell = ends_cell || (starts_cell && character == ' ');
        previous = character;
        ends_cell
    });
    cells
        .map(|cell| cell.trim().trim_matches(|character| Some(character) == quote))
        .map(|cell| cell.strip_prefix("=\"").unwrap_or(cell))
        .collect()
}
