//! A source's rows, before any field has given them a type.

use std::fmt;

use compact_str::CompactString;

#[derive(Debug, Clone, Default)]
pub struct Sheet {
    /// The columns that were asked for and found, as the source spells them.
    pub columns: Vec<String>,
    /// The source's other columns, whose data is not kept.
    pub other_columns: Vec<String>,
    pub rows: Vec<Row>,
    /// Whether the format suggests that numbers have a decimal point. JSON does, and so does a CSV whose
    /// separator is a comma.
    pub has_decimal_point: bool,
    /// If the rows come in batches, this is set only in the last batch.
    pub ending: Ending,
}

/// How a source's bytes end.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Ending {
    /// The source is not a CSV, so it would not parse if its end were cut off.
    #[default]
    Closed,
    /// The source holds nothing but white space.
    Blank,
    /// A CSV with a line end after its last row.
    LineEnd,
    /// A CSV with no line end after its last row, which may therefore be cut.
    Open,
}

#[derive(Debug, Clone)]
pub struct Row {
    /// The line of the file on which the row starts; in a JSON list, its position, counted from 1.
    pub number: u32,
    /// By column. May end early: the remaining columns are absent.
    pub data: Box<[Datum]>,
    pub defect: Option<Box<Defect>>,
}

/// Why a row is not data.
#[derive(Debug, Clone)]
pub struct Defect {
    pub reason: String,
    /// Whether its cells can still be trusted to be in their columns.
    pub is_aligned: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Datum {
    /// The row does not have this column, which keeps the cell; `Null` clears it.
    #[default]
    Absent,
    Null,
    Bool(bool),
    /// A number as JSON writes it, so that no digit is lost. A workbook's may end in `%`.
    Number(CompactString),
    Text(CompactString),
    /// A spreadsheet cell that holds no value, and why.
    Error(CompactString),
    List(Box<[Datum]>),
    Object(Box<[(CompactString, Datum)]>),
}

impl Sheet {
    pub const MAX_ROWS: usize = 5_000_000;
}

impl Datum {
    /// The member of an object with this name, or else with one that differs in case or spacing.
    pub fn member(&self, name: &str) -> Option<&Datum> {
        let Self::Object(members) = self else { return None };
        crate::text::find_named(members, name, |(name, _)| name.as_str()).map(|(_, datum)| datum)
    }
}

impl Row {
    pub fn datum(&self, column: usize) -> &Datum {
        self.data.get(column).unwrap_or(&Datum::Absent)
    }
}

impl fmt::Display for Datum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absent | Self::Null => Ok(()),
            Self::Bool(truth) => truth.fmt(f),
            Self::Number(text) | Self::Text(text) | Self::Error(text) => f.write_str(text),
            Self::List(_) => f.write_str("[…]"),
            Self::Object(_) => f.write_str("{…}"),
        }
    }
}
