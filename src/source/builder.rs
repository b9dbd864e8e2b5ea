//! Collects a source's rows, keeping only the columns that the job reads.

use std::collections::HashMap;

use crate::error::{Error, Result};
use crate::model::{Row, Sheet};
use crate::text::fold;

const MAX_ROWS: usize = 5_000_000;

pub struct SheetBuilder {
    /// By folded name.
    wanted: HashMap<String, Wanted>,
    /// By each spelling met so far.
    met: HashMap<String, Option<Slot>>,
    sheet: Sheet,
}

struct Wanted {
    spelling: String,
    index: Option<usize>,
}

/// Where a column's data goes in a row.
#[derive(Debug, Clone, Copy)]
pub struct Slot {
    pub index: usize,
    /// Whether the source spells the column exactly as the config does.
    pub exact: bool,
}

impl SheetBuilder {
    pub fn new(wanted: &[String]) -> Self {
        let entry = |name: &String| (fold(name), Wanted { spelling: name.clone(), index: None });
        let wanted = wanted.iter().map(entry).collect();
        Self { wanted, met: HashMap::new(), sheet: Sheet::default() }
    }

    pub fn wants(&self, name: &str) -> bool {
        self.wanted.contains_key(&fold(name))
    }

    /// Notes that the source has this column. `None` if the job does not read it.
    pub fn slot(&mut self, name: &str) -> Option<Slot> {
        if let Some(slot) = self.met.get(name) {
            return *slot;
        }
        let slot = self.wanted.get_mut(&fold(name)).map(|wanted| {
            let index = *wanted.index.get_or_insert_with(|| {
                self.sheet.columns.push(name.trim().to_owned());
                self.sheet.columns.len() - 1
            });
            Slot { index, exact: wanted.spelling == name }
        });
        if slot.is_none() && !name.trim().is_empty() {
            self.sheet.other_columns.push(name.trim().to_owned());
        }
        self.met.insert(name.to_owned(), slot);
        slot
    }

    pub fn width(&self) -> usize {
        self.sheet.columns.len()
    }

    pub fn rows_mut(&mut self) -> &mut [Row] {
        &mut self.sheet.rows
    }

    pub fn push(&mut self, row: Row) -> Result<()> {
        if self.sheet.rows.len() == MAX_ROWS {
            return Err(Error::new("there are more rows than the limit of 5,000,000")
                .hint("export only the rows that the table needs"));
        }
        self.sheet.rows.push(row);
        Ok(())
    }

    pub fn finish(self) -> Sheet {
        self.sheet
    }
}
