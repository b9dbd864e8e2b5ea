//! The rows of a sheet that might be its header. Merged cells can join several rows into one header.

use std::collections::HashMap;

use super::cells::Workbook;
use super::rows::{self, SheetRow};
use crate::error::Result;
use crate::formats::builder::SheetBuilder;
use crate::formats::grid::Cell;
use crate::formats::header::{Candidate, MAX_TITLE_ROWS, is_year};
use crate::model::Datum;
use crate::text::fold;

/// Its row is the header's last.
pub type Header = Candidate<Vec<String>>;

const MAX_HEADER_ROWS: usize = 4;

pub fn candidates(
    workbook: &mut dyn Workbook,
    name: &str,
    header_row: Option<usize>,
    sheet: &SheetBuilder,
) -> Result<Vec<Header>> {
    let mut rows: Vec<SheetRow> = Vec::new();
    rows::for_each(workbook, name, &mut |row| {
        let (is_near, goes_on) = match header_row {
            Some(header) => (
                row.number + MAX_HEADER_ROWS > header,
                row.number < header.saturating_add(MAX_HEADER_ROWS),
            ),
            None => (true, rows.len() < MAX_TITLE_ROWS + MAX_HEADER_ROWS),
        };
        rows.extend(is_near.then(|| row.clone()));
        Ok(goes_on)
    })?;
    let width = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let blocks =
        rows.chunk_by(|upper, lower| lower.continues_above || names_parts_of(lower, upper));
    let blocks = blocks
        .flat_map(|block| block.chunks(if could_be_one_header(block) { block.len() } else { 1 }));
    let candidate = |block: &[SheetRow]| {
        let (first, last) = (block.first()?.number, block.last()?.number);
        let mut names = names(block, sheet);
        let mut candidate =
            Candidate::new(last, names.iter().map(String::as_str), sheet, Vec::new());
        // So that the columns to the right of the header can be mapped by their positions.
        names.resize(width.max(names.len()), String::new());
        candidate.found = names;
        header_row.is_none_or(|header| (first..=last).contains(&header)).then_some(candidate)
    };
    Ok(blocks.filter_map(candidate).collect())
}

/// If the first column has two texts of its own, the second is a row's key, whatever is merged beside it.
fn could_be_one_header(block: &[SheetRow]) -> bool {
    let first = block[0].cells.iter().position(|cell| *cell != Datum::Null).unwrap_or(0);
    let is_group = block[0].spans.iter().any(|span| span.start == first);
    block.len() <= MAX_HEADER_ROWS && (is_group || labels(block, first).len() == 1)
}

/// Whether `lower` names the columns under a cell of `upper` that is merged sideways, and is blank
/// under the other cells, where a row of data would have values.
fn names_parts_of(lower: &SheetRow, upper: &SheetRow) -> bool {
    let is_filled = |row: &SheetRow, column: usize| !text(row, column).is_empty();
    let is_merged = |column: usize| upper.spans.iter().any(|span| span.start == column);
    lower.number == upper.number + 1
        && !upper.is_lone()
        && upper.spans.iter().any(|span| is_filled(lower, span.start + 1))
        && (0..upper.cells.len()).all(|column| {
            !is_filled(upper, column) || is_merged(column) || !is_filled(lower, column)
        })
        && lower.cells.iter().all(|cell| !matches!(cell, Datum::Number(_)) || is_year(cell.text()))
}

/// The name of each column under the rows of `block`. Under `Price`, the column `Net` is called `Price Net`
/// if the sync asks for it so, or if another column is called `Net` too.
fn names(block: &[SheetRow], sheet: &SheetBuilder) -> Vec<String> {
    let width = block.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let labels: Vec<Vec<&str>> = (0..width).map(|column| labels(block, column)).collect();
    let mut uses: HashMap<String, usize> = HashMap::new();
    for last in labels.iter().filter_map(|labels| labels.last()) {
        *uses.entry(fold(last)).or_default() += 1;
    }
    let name = |(column, labels): (usize, &Vec<&str>)| {
        let [first, .., last] = labels[..] else { return labels.concat() };
        let in_full = labels.join(" ");
        let is_in_group =
            block.iter().flat_map(|row| &row.spans).any(|span| span.contains(&column));
        let is_unique = uses[&fold(last)] == 1;
        let choices =
            [Some(in_full.as_str()), is_unique.then_some(last), (!is_in_group).then_some(first)];
        let usual = if is_in_group && is_unique { last } else { &in_full };
        choices.into_iter().flatten().find(|name| sheet.wants(name)).unwrap_or(usual).to_owned()
    };
    labels.iter().enumerate().map(name).collect()
}

/// The texts above one column, from the top. A cell that is merged sideways counts only above the column's own text.
fn labels(block: &[SheetRow], column: usize) -> Vec<&str> {
    let Some(lowest) = block.iter().rposition(|row| !text(row, column).is_empty()) else {
        return Vec::new();
    };
    let start_in = |row: &SheetRow| {
        row.spans.iter().find(|span| span.contains(&column)).map_or(column, |span| span.start)
    };
    let mut labels: Vec<&str> = block[..=lowest]
        .iter()
        .map(|row| text(row, start_in(row)))
        .filter(|label| !label.is_empty())
        .collect();
    labels.dedup();
    labels
}

fn text(row: &SheetRow, column: usize) -> &str {
    row.cells.get(column).map_or("", |cell| cell.text().trim())
}
