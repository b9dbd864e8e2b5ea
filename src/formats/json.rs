//! JSON and JSON Lines. Values are taken from their raw text, so that numbers keep every digit.

use serde_json::value::RawValue;

use super::builder::{MAX_NESTING, SheetBuilder, too_deep};
use super::grid::{Grid, Placement};
use super::header::{self, Candidate, MAX_TITLE_ROWS};
use super::json_lists::{column_names, is_row, only_list};
use super::json_rows::unmark;
use super::path::Path;
use super::raw::{ENDS_EARLY, Name, broken, documents, is_list, items, members};
use super::{Format, Layout};
use crate::error::{Error, Result};
use crate::model::{Datum, Sheet};

/// Parses rows that are a list, a list inside an object, or one object after another. A row is an object,
/// or else a list below a header.
pub fn parse(
    text: &str,
    format: Format,
    layout: &Layout,
    mut sheet: SheetBuilder,
) -> Result<Sheet> {
    let documents = documents(text)?;
    let root = documents.first().map(|(_, root)| *root);
    let items: Vec<(u32, &RawValue)> = match (documents.as_slice(), layout.rows.as_deref()) {
        // A failed export often leaves a blank file. Only in JSON Lines is a blank file valid.
        ([], _) if format == Format::Json => {
            return Err(Error::new("the JSON is broken: it is blank").hint(ENDS_EARLY));
        }
        (_, Some(path)) => {
            let path = Path::parse("rows", path)?;
            let lists = documents.iter().map(|(_, document)| path.rows(path.start(document)?));
            lists
                .collect::<Result<Vec<_>>>()?
                .into_iter()
                .flatten()
                .zip(1..)
                .map(|(item, number)| (number, item))
                .collect()
        }
        ([(_, only)], None) if !is_row(only, &sheet)? => {
            (1..).zip(items(only_list(only)?.1)?).collect()
        }
        _ => documents,
    };
    SheetBuilder::check_row_count(items.len())?;
    if let (Some(root), Some((_, first))) = (root, items.first())
        && is_list(first)
    {
        if members(root)?
            .iter()
            .any(|(name, value)| name.as_ref() == "majorDimension" && value.get() == "\"COLUMNS\"")
        {
            return Err(Error::new("its lists are columns, not rows")
                .hint("request it with `majorDimension=ROWS`"));
        }
        return parse_lists(column_names(root)?, &items, layout, sheet);
    }
    for (number, item) in items {
        if !item.get().starts_with(['{', 'n']) {
            return Err(Error::new(format!("row {number} is not an object"))
                .hint("write each row as {\"column\": value, …}"));
        }
        let members = members(item)?;
        let is_blank = |value: &str| value == "null" || value.trim_matches(['"', ' ']).is_empty();
        if !members.iter().all(|(_, value)| is_blank(value.get())) {
            let in_row = |error: Error| error.within(format_args!("row {number}"));
            sheet.push_named(number, members, |value| {
                let datum = datum(value, 1).map_err(in_row)?;
                Ok(if layout.is_table { unmark(datum) } else { datum })
            })?;
        }
    }
    Ok(sheet.finish())
}

/// Parses rows that are lists. Without `names`, the header is one of the first rows.
fn parse_lists(
    names: Option<Vec<String>>,
    mut rows: &[(u32, &RawValue)],
    layout: &Layout,
    sheet: SheetBuilder,
) -> Result<Sheet> {
    let cells = |(number, row): &(u32, &RawValue)| match datum(row, 0) {
        Ok(Datum::List(cells)) => Ok(cells),
        Ok(_) => Err(Error::new(format!("row {number} is not a list, as the first row is"))
            .hint("write all rows in one form")),
        Err(error) => Err(error.within(format_args!("row {number}"))),
    };
    // Below a header, a list may leave out its last blanks. Beside `names`, each list has all its cells.
    let placement = if names.is_some() { Placement::Counted } else { Placement::Fixed };
    let names = match names {
        Some(names) => names,
        None => {
            let mut candidates = Vec::new();
            for (index, row) in rows.iter().enumerate().take(MAX_TITLE_ROWS + 1) {
                let names: Vec<String> = cells(row)?.iter().map(Datum::to_string).collect();
                candidates.push(Candidate::new(
                    index + 1,
                    names.iter().map(String::as_str),
                    &sheet,
                    names.clone(),
                ));
            }
            let Some(header) = header::choose(candidates, None)? else { return Ok(sheet.finish()) };
            if header.wanted == 0 && header.has_figures() {
                return Err(Error::new("the rows are lists with no header").hint("write each row as {\"column\": value, …}, or make the first list the columns' names"));
            }
            rows = &rows[header.row..];
            header.found
        }
    };
    let mut grid = Grid::new(names, sheet, placement, layout);
    for row in rows {
        grid.push(row.0.into(), &mut cells(row)?)?;
    }
    Ok(grid.finish())
}

fn datum(value: &RawValue, depth: usize) -> Result<Datum> {
    if depth > MAX_NESTING {
        return Err(too_deep());
    }
    let text = value.get();
    Ok(match text.as_bytes().first() {
        Some(b'"') => Datum::Text(serde_json::from_str(text).map_err(broken)?),
        Some(b'n') => Datum::Null,
        Some(b't') => Datum::Bool(true),
        Some(b'f') => Datum::Bool(false),
        Some(b'[') => Datum::List(
            items(value)?.into_iter().map(|item| datum(item, depth + 1)).collect::<Result<_>>()?,
        ),
        Some(b'{') => {
            let member = |(Name(name), value): (Name<'_>, &RawValue)| {
                Ok((name.into(), datum(value, depth + 1)?))
            };
            Datum::Object(members(value)?.into_iter().map(member).collect::<Result<_>>()?)
        }
        _ => Datum::Number(text.into()),
    })
}
