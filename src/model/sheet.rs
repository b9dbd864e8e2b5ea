//! A source's rows, before any field has given them a type.

use std::fmt;

use compact_str::CompactString;

#[derive(Debug, Default)]
pub struct Sheet {
    /// The columns that were asked for and found, as the source spells them.
    pub columns: Vec<String>,
    /// The source's other columns, whose data is not kept.
    pub other_columns: Vec<String>,
    pub rows: Vec<Row>,
    /// What stood between the cells, where the format has such a thing.
    pub delimiter: Option<u8>,
}

#[derive(Debug)]
pub struct Row {
    /// The line of the file on which the row starts; in a JSON list, its place from 1.
    pub number: u32,
    /// By column. May end early: the remaining columns are absent.
    pub data: Box<[Datum]>,
    /// Why the row is not data, or its cells cannot be trusted to be in their columns.
    pub defect: Option<Box<str>>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Datum {
    /// The row does not have this column, which keeps the cell; `Null` clears it.
    #[default]
    Absent,
    Null,
    Bool(bool),
    /// A JSON number as it was written, so that no digit is lost.
    Number(CompactString),
    Text(CompactString),
    List(Box<[Datum]>),
    Object(Box<[(CompactString, Datum)]>),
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
            Self::Number(text) | Self::Text(text) => f.write_str(text),
            Self::List(_) => f.write_str("[…]"),
            Self::Object(_) => f.write_str("{…}"),
        }
    }
}
