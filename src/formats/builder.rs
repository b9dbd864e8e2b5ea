//! Collects a source's rows, keeping only the columns that the sync reads.

use std::collections::HashMap;
use std::sync::mpsc::SyncSender;

use super::Layout;
use crate::error::{Error, Result};
use crate::model::{Datum, Defect, DefectKind, Row, Sheet};
use crate::text::fold;

pub const MAX_BYTES: u64 = 2 << 30;
pub const MAX_NESTING: usize = 100;
const ROWS_PER_BATCH: usize = 2000;

pub struct SheetBuilder {
    /// The columns that the sync reads, by folded name.
    wanted: HashMap<String, WantedColumn>,
    /// The result of [`Self::slot`] for each spelling of a column's name seen so far.
    slots_by_spelling: HashMap<String, Option<Slot>>,
    sheet: Sheet,
    /// Receives batches of rows while the source is still being parsed.
    sender: Option<SyncSender<Sheet>>,
    /// How many rows have been sent in batches, and so are no longer in `sheet`.
    rows_sent: usize,
    null_values: Vec<String>,
}

struct WantedColumn {
    /// The name as the config spells it.
    spelling: String,
    /// The column's index in the sheet, once the source has shown that it has the column.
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
        let entry =
            |name: &String| (fold(name), WantedColumn { spelling: name.clone(), index: None });
        let wanted = wanted.iter().map(entry).collect();
        Self {
            wanted,
            slots_by_spelling: HashMap::new(),
            sheet: Sheet::default(),
            sender: None,
            rows_sent: 0,
            null_values: Vec::new(),
        }
    }

    /// Call it before any row is added.
    pub fn with_layout(mut self, layout: &Layout) -> Self {
        self.null_values = layout.null_values.clone().unwrap_or_else(|| vec!["\\N".to_owned()]);
        self.sheet.has_fixed_columns = layout.is_table;
        self
    }

    /// Has the plan say this, once.
    pub fn note(&mut self, note: &str) {
        if !self.sheet.notes.iter().any(|known| known == note) {
            self.sheet.notes.push(note.to_owned());
        }
    }

    /// Records that the column at `position`, from 1, has a value and no name.
    pub fn note_unnamed(&mut self, position: usize) {
        if let Err(index) = self.sheet.unnamed_columns.binary_search(&position) {
            self.sheet.unnamed_columns.insert(index, position);
        }
    }

    /// See [`Sheet::repeated_columns`].
    pub fn note_repeated(&mut self, index: usize, error: Error) {
        if self.sheet.repeated_columns.iter().all(|(known, _)| *known != index) {
            self.sheet.repeated_columns.push((index, error));
        }
    }

    /// Sends the rows to `sender` in batches. [`Self::finish`] then returns only the last batch.
    pub fn streaming(self, sender: Option<SyncSender<Sheet>>) -> Self {
        Self { sender, ..self }
    }

    /// See [`Sheet::has_decimal_point`]. Call it before any row is added.
    pub fn with_decimal_point(mut self, has_decimal_point: bool) -> Self {
        self.sheet.has_decimal_point = has_decimal_point;
        self
    }

    /// How many rows have been added.
    pub fn count(&self) -> usize {
        self.rows_sent + self.sheet.rows.len()
    }

    /// If rows are streamed and a batch is full, sends it. Call this only if none of the rows added
    /// so far will be changed again.
    pub fn send_full_batch(&mut self) {
        let Some(sender) = &self.sender else { return };
        if self.sheet.rows.len() < ROWS_PER_BATCH {
            return;
        }
        let rows = std::mem::take(&mut self.sheet.rows);
        self.rows_sent += rows.len();
        let columns = self.sheet.columns.clone();
        let other_columns = self.sheet.other_columns.iter().take(1000).cloned().collect();
        // Sending fails only if the receiver has stopped, and the receiver then reports its own
        // error.
        _ = sender.send(Sheet {
            rows,
            columns,
            other_columns,
            repeated_columns: self.sheet.repeated_columns.clone(),
            unnamed_columns: Vec::new(),
            notes: Vec::new(),
            ..self.sheet
        });
    }

    pub fn wants(&self, name: &str) -> bool {
        self.wanted.contains_key(&fold(name))
    }

    /// Records that the source has this column, and returns its slot. `None` if the sync does not
    /// read it.
    pub fn slot(&mut self, name: &str) -> Option<Slot> {
        if let Some(slot) = self.slots_by_spelling.get(name) {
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
        self.slots_by_spelling.insert(name.to_owned(), slot);
        slot
    }

    fn width(&self) -> usize {
        self.sheet.columns.len()
    }

    /// The rows that have not yet been sent in a batch.
    pub fn rows_mut(&mut self) -> &mut [Row] {
        &mut self.sheet.rows
    }

    /// Fails if `rows` is over the limit. Call this early, before the rows take up memory.
    pub fn check_row_count(rows: usize) -> Result<()> {
        if rows > Sheet::MAX_ROWS {
            return Err(Error::new("there are more rows than the limit of 5,000,000")
                .hint("export only the rows that the table needs"));
        }
        Ok(())
    }

    pub fn push(&mut self, mut row: Row) -> Result<()> {
        Self::check_row_count(self.count() + 1)?;
        if !self.null_values.is_empty() {
            for datum in &mut row.data {
                clear_null_values(datum, &self.null_values);
            }
        }
        self.sheet.rows.push(row);
        Ok(())
    }

    /// Adds a row of named values. `datum` is called only for the columns that are kept.
    pub fn push_named<N: AsRef<str>, V>(
        &mut self,
        number: u32,
        members: impl IntoIterator<Item = (N, V)>,
        datum: impl Fn(V) -> Result<Datum>,
    ) -> Result<()> {
        let mut data = vec![Datum::Absent; self.width()];
        let mut exact = vec![false; self.width()];
        let mut defect = None;
        for (name, value) in members {
            let Some(slot) = self.slot(name.as_ref()) else { continue };
            data.resize(self.width(), Datum::Absent);
            exact.resize(self.width(), false);
            let is_taken = data[slot.index] != Datum::Absent;
            if is_taken && exact[slot.index] == slot.exact {
                let reason = format!("it has two values named `{}`", name.as_ref());
                defect = Some(Box::new(Defect { reason, kind: DefectKind::Misaligned }));
            } else if !is_taken || slot.exact {
                data[slot.index] = datum(value)?;
                exact[slot.index] = slot.exact;
            }
        }
        self.send_full_batch();
        self.push(Row { number: number.into(), data: data.into(), defect })
    }

    /// Adds the rows of another sheet with the same wanted columns. `number` returns each row's
    /// number, given how many rows this builder has before it.
    pub fn append(&mut self, other: Sheet, number: impl Fn(usize) -> u32) -> Result<()> {
        for name in &other.other_columns {
            self.slot(name);
        }
        let slots: Vec<Option<Slot>> = other.columns.iter().map(|name| self.slot(name)).collect();
        self.sheet.has_decimal_point |= other.has_decimal_point;
        for position in other.unnamed_columns {
            self.note_unnamed(position);
        }
        for note in &other.notes {
            self.note(note);
        }
        for (index, error) in other.repeated_columns {
            if let Some(slot) = slots[index] {
                self.note_repeated(slot.index, error);
            }
        }
        for row in other.rows {
            let mut data = vec![Datum::Absent; self.width()];
            for (slot, datum) in slots.iter().zip(row.data) {
                if let Some(slot) = slot {
                    data[slot.index] = datum;
                }
            }
            self.send_full_batch();
            self.push(Row { number: number(self.count()).into(), data: data.into(), ..row })?;
        }
        Ok(())
    }

    pub fn finish(self) -> Sheet {
        self.sheet
    }
}

fn clear_null_values(datum: &mut Datum, null_values: &[String]) {
    match datum {
        Datum::Text(text) | Datum::Number(text) | Datum::Error(text) => {
            let text = text.trim_ascii();
            if null_values.iter().any(|null| null == text) {
                *datum = Datum::Null;
            }
        }
        Datum::Dual(dual) => clear_null_values(&mut dual.usual, null_values),
        Datum::List(items) => {
            items.iter_mut().for_each(|item| clear_null_values(item, null_values))
        }
        Datum::Object(members) => {
            members.iter_mut().for_each(|(_, member)| clear_null_values(member, null_values))
        }
        _ => {}
    }
}

pub fn too_deep() -> Error {
    Error::new("values are nested deeper than the limit of 100")
}

pub fn check_bytes(bytes: usize) -> Result<()> {
    if bytes as u64 > MAX_BYTES {
        return Err(Error::new("the source is larger than the limit of 2 GB")
            .hint("request fewer rows or columns"));
    }
    Ok(())
}
