//! Parses a workbook: chooses the sheet, finds its header, and reads its rows as a person sees them.

mod binary;
mod cells;
mod header;
mod number_format;
mod ods;
mod package;
mod rows;
mod xls;
mod xlsb;
mod xlsx;

use super::builder::SheetBuilder;
use super::grid::{Grid, Placement};
use super::{Format, Layout};
use crate::error::{Error, ErrorKind, Result};
use crate::model::Sheet;
use crate::text::{find_named, list, suggest};
use cells::{Workbook, broken};
use header::Header;
use package::Package;

/// The first bytes of an `.xls` file, and of any workbook that has a password.
pub const XLS_SIGNATURE: &[u8] = b"\xD0\xCF\x11\xE0";

pub fn parse(bytes: &[u8], layout: &Layout, sheet: SheetBuilder) -> Result<Sheet> {
    let mut workbook = open(bytes)?;
    let Some((name, header)) = choose_sheet(&mut *workbook, layout, &sheet)? else {
        return Ok(sheet.finish());
    };
    let mut grid = Grid::new(header.found.clone(), sheet, Placement::Fixed, layout);
    rows::for_each(&mut *workbook, &name, &mut |row| {
        row.spread_merged_cells(&header.found);
        if row.number > header.row {
            grid.push((row.number as u32).into(), &mut row.cells)?;
        }
        Ok(true)
    })?;
    Ok(grid.finish())
}

/// Goes by the bytes, since a workbook's name often has the ending of another kind.
fn open(bytes: &[u8]) -> Result<Box<dyn Workbook + '_>> {
    if bytes.starts_with(XLS_SIGNATURE) {
        return Ok(Box::new(xls::Xls::open(bytes)?));
    }
    if Format::guess(bytes) == Format::Xml {
        return Err(broken("it is a web page or XML with a workbook's name"));
    }
    let package = Package::open(bytes)?;
    Ok(if package.has(ods::CONTENT) {
        Box::new(ods::Ods::open(package)?)
    } else if package.has(xlsb::WORKBOOK) {
        Box::new(xlsb::Xlsb::open(package)?)
    } else {
        Box::new(xlsx::Xlsx::open(package)?)
    })
}

/// The name and the header of the sheet to read: the sheet that the layout names, or else the visible
/// sheet with the most wanted columns. `None` if there are no rows.
fn choose_sheet(
    workbook: &mut dyn Workbook,
    layout: &Layout,
    sheet: &SheetBuilder,
) -> Result<Option<(String, Header)>> {
    let all = workbook.tabs();
    let names: Vec<&String> = match &layout.sheet {
        Some(name) => {
            let found = find_named(&all, name, |tab| &tab.name).ok_or_else(|| {
                Error::new(format!("there is no sheet `{name}`"))
                    .hint(suggest(name, all.iter().map(|tab| tab.name.as_str())))
            });
            vec![&found?.name]
        }
        None => all.iter().filter(|tab| tab.is_shown).map(|tab| &tab.name).collect(),
    };
    let mut found = Vec::new();
    for name in names {
        let candidates = header::candidates(workbook, name, layout.header_row, sheet)?;
        if let Some(max_wanted) = candidates.iter().map(|candidate| candidate.wanted).max() {
            found.push((max_wanted, name.clone(), candidates));
        }
    }
    let max_wanted = found.iter().map(|(max_wanted, ..)| *max_wanted).max().unwrap_or(0);
    found.retain(|(wanted, ..)| *wanted == max_wanted);
    // With no wanted column to go by, a sheet of one column, such as a cover or a read-me, is not the table.
    if max_wanted == 0
        && let Some(first) =
            found.iter().position(|(.., rows)| rows.iter().any(Header::has_several_cells))
    {
        found.drain(..first);
    }
    if max_wanted > 0 && found.len() > 1 {
        return Err(Error::new(format!(
            "the rows could be in any of the sheets {}",
            list(found.iter().map(|(_, name, _)| name))
        ))
        .of_kind(ErrorKind::NeedsSourceSetting)
        .hint(format!("name one: `sheet: {}`", found[0].1)));
    }
    let (_, name, candidates) = found.into_iter().next().unwrap_or_default();
    Ok(super::header::choose(candidates, layout.header_row)?.map(|header| (name, header)))
}
