//! A source's rows, before any field has given them a type.

use std::borrow::Cow;
use std::fmt;

use compact_str::CompactString;

use crate::error::Error;

#[derive(Debug, Clone, Default)]
pub struct Sheet {
    /// The columns that were asked for and found, as the source spells them.
    pub columns: Vec<String>,
    /// The source's other columns, whose data is not kept.
    pub other_columns: Vec<String>,
    /// The columns that have values and no name, and that are not kept, by their position from 1.
    pub unnamed_columns: Vec<usize>,
    /// The indexes of the columns that the header has more than once. Each holds lists, and comes with the
    /// error for a use that needs a single value.
    pub repeated_columns: Vec<(usize, Error)>,
    /// Whether the source is known to have its columns, even if every row lacks a value for one.
    pub has_fixed_columns: bool,
    /// What the plan should say about how the source was read.
    pub notes: Vec<String>,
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
    pub number: RowNumber,
    /// By column. May end early: the remaining columns are absent.
    pub data: Box<[Datum]>,
    pub defect: Option<Box<Defect>>,
}

/// Where a row is in its source, counted from 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowNumber {
    /// As a spreadsheet numbers it. In JSON Lines and XML it is the line, and in a JSON list the position.
    pub row: u32,
    /// The line on which it starts. That differs from `row` below a CSV's cell with line breaks.
    pub line: u32,
}

/// Why a row is not data.
#[derive(Debug, Clone)]
pub struct Defect {
    pub reason: String,
    pub kind: DefectKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DefectKind {
    /// Its cells may not be in their columns.
    Misaligned,
    /// It seems to describe the table, as a total, a heading or a footnote does.
    Annotation,
    /// An annotation that could not be read as data, because it has the wrong number of cells.
    MisalignedAnnotation,
}

impl From<u32> for RowNumber {
    fn from(row: u32) -> Self {
        Self { row, line: row }
    }
}

impl fmt::Display for RowNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { row, line } = self;
        if row == line { row.fmt(f) } else { write!(f, "{row} (line {line})") }
    }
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
    Dual(Box<Dual>),
}

/// A workbook's cell that means something else to one kind of field, as a link does to a URL field.
#[derive(Debug, Clone, PartialEq)]
pub struct Dual {
    pub usual: Datum,
    pub facet: Facet,
    /// The value for a field that wants `facet`.
    pub other: Datum,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Facet {
    Number,
    /// A date with no time.
    Date,
    Url,
}

impl Sheet {
    pub const MAX_ROWS: usize = 5_000_000;
}

impl Datum {
    pub fn with_facet(self, facet: Facet, other: Datum) -> Self {
        Self::Dual(Box::new(Dual { usual: self, facet, other }))
    }

    /// The value for a field that wants `facet`. It is never [`Self::Dual`].
    pub fn seen_as(&self, facet: Option<Facet>) -> Cow<'_, Datum> {
        match self {
            Self::Dual(dual) if Some(dual.facet) == facet => Cow::Borrowed(&dual.other),
            Self::Dual(dual) => dual.usual.seen_as(facet),
            Self::List(items) if items.iter().any(|item| matches!(item, Self::Dual(_))) => {
                Cow::Owned(Self::List(
                    items.iter().map(|item| item.seen_as(facet).into_owned()).collect(),
                ))
            }
            _ => Cow::Borrowed(self),
        }
    }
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
            Self::Dual(dual) => dual.usual.fmt(f),
        }
    }
}
