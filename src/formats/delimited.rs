//! Parses CSV and other delimited text: detects the delimiter and the header's line, and checks the
//! quotes.

use std::borrow::Cow;

use super::Layout;
use super::builder::SheetBuilder;
use super::grid::Grid;
use super::header::{self, Candidate, MAX_TITLE_ROWS};
use crate::error::{Error, Result};
use crate::model::{Ending, Sheet};

pub fn parse(text: &str, layout: &Layout, sheet: SheetBuilder) -> Result<Sheet> {
    let mut text = Cow::Borrowed(text);
    for line_end in ["\r\n", "\r"] {
        if text.contains('\r') {
            text = text.replace(line_end, "\n").into();
        }
    }
    let Some(Candidate { row: line, found: (offset, delimiter), .. }) =
        find_header(&text, layout, &sheet)?
    else {
        return Ok(sheet.finish());
    };
    let body = check_quotes(&text[offset..], delimiter, line)?;
    let open = || {
        csv::ReaderBuilder::new().delimiter(delimiter).flexible(true).from_reader(body.as_bytes())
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
    let names = reader.headers().map_err(broken)?.iter().map(str::to_owned).collect();
    // A file that separates cells with commas is taken to use a decimal point, not a decimal comma.
    let mut grid = Grid::new(names, sheet.with_decimal_point(delimiter == b','))?;
    while reader.read_record(&mut record).map_err(broken)? {
        // The reader reports the position before any blank lines that it skipped, so those are
        // added.
        let (byte, line_in_body) = record
            .position()
            .map_or((0, 1), |position| (position.byte() as usize, position.line() as usize));
        let blank_lines = body.bytes().skip(byte).take_while(|byte| *byte == b'\n').count();
        grid.push(
            (line - 1 + line_in_body + blank_lines) as u32,
            &mut record.iter().collect::<Vec<_>>(),
        )?;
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
    sheet: &SheetBuilder,
) -> Result<Option<Candidate<(usize, u8)>>> {
    let declared = match text.lines().next().map(|line| line.trim_matches('"').as_bytes()) {
        Some([b's', b'e', b'p', b'=', byte]) => Some(*byte),
        _ => None,
    };
    let delimiters = layout.delimiter.or(declared).map_or(b",;\t|".to_vec(), |byte| vec![byte]);
    let lines = text.split_inclusive('\n').scan(0, |end, line| {
        *end += line.len();
        Some((*end - line.len(), line))
    });
    let candidates = lines
        .zip(1..)
        .skip(usize::from(declared.is_some()))
        .filter(|(_, row)| layout.header_row.is_none_or(|header| header == *row))
        .filter(|((_, line), _)| {
            line.contains(|character: char| {
                !character.is_whitespace() && !",;|\"".contains(character)
            })
        })
        .take(MAX_TITLE_ROWS + 1)
        .flat_map(|((offset, line), row)| {
            delimiters.iter().map(move |delimiter| {
                let cells =
                    line.split(char::from(*delimiter)).map(|cell| cell.trim().trim_matches('"'));
                Candidate::new(row, cells, sheet, (offset, *delimiter))
            })
        });
    header::choose(candidates.collect(), layout.header_row)
}

/// Fails if a quote is not closed at the end of its cell, because the CSV reader would take the
/// rows below for part of that cell. Returns the text without any spaces before an opening quote,
/// because after a space the reader would treat the quote as an ordinary character.
fn check_quotes(text: &str, delimiter: u8, first_line: usize) -> Result<Cow<'_, str>> {
    let ends_cell = |next: Option<u8>| next.is_none_or(|byte| byte == delimiter || byte == b'\n');
    let mut tidied = String::new();
    let mut copied_to = 0;
    let mut offset = 0;
    while let Some(open) = text[offset..].find('"').map(|found| offset + found) {
        offset = open + 1;
        let before = text[..open].trim_end_matches(' ');
        if !ends_cell(before.bytes().next_back()) {
            continue; // Inside an unquoted value, as in 12" pipe.
        }
        if before.len() < open {
            tidied.push_str(&text[copied_to..before.len()]);
            copied_to = open;
        }
        offset = closing_quote(text, offset)
            .filter(|end| ends_cell(text[*end..].trim_start_matches(' ').bytes().next()))
            .ok_or_else(|| {
                let line = first_line + before.matches('\n').count();
                Error::new(format!(
                    "line {line} opens a quote that is not closed at the end of its cell"
                ))
                .hint("close it, and write a quote inside a quoted value twice: \"12\"\" pipe\"")
            })?;
    }
    Ok(if copied_to == 0 { text.into() } else { (tidied + &text[copied_to..]).into() })
}

/// The offset just after the first quote at or after `offset` that is not doubled.
fn closing_quote(text: &str, mut offset: usize) -> Option<usize> {
    loop {
        offset += text[offset..].find('"')? + 1;
        if !text[offset..].starts_with('"') {
            return Some(offset);
        }
        offset += 1;
    }
}
