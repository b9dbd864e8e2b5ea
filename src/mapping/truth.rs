//! What text means in a condition. That depends on its column: `Off` is a no among yeses, and a name among names.

use minijinja::Value;

use super::cell::yes_or_no;
use super::number::literal_of;
use super::scalar::is_usual_null;
use crate::model::Datum;

/// What most of a column's values are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TextKind {
    YesOrNo,
    Numbers,
    Words,
}

/// Counts a column's values by what they look like.
#[derive(Default)]
pub struct Census {
    filled: usize,
    yes_or_no: usize,
    /// Not counting 0 and 1.
    numbers: usize,
    zeros_and_ones: usize,
    /// Those of `yes_or_no` that could be codes, as `F` is for female and `NO` for Norway.
    noes_like_codes: usize,
}

impl Census {
    pub fn add(&mut self, datum: &Datum) {
        let text = match datum {
            Datum::Text(text) | Datum::Number(text) if !text.trim().is_empty() => text.trim(),
            Datum::Bool(_) => "true",
            _ => return,
        };
        // However many of these there are, they say nothing about the other values.
        if is_usual_null(text) {
            return;
        }
        self.filled += 1;
        self.noes_like_codes += usize::from(matches!(text, "F" | "N" | "NO"));
        match (yes_or_no(text).is_some(), number(text).is_some()) {
            (true, true) => self.zeros_and_ones += 1,
            (true, false) => self.yes_or_no += 1,
            (false, true) => self.numbers += 1,
            (false, false) => {}
        }
    }

    /// `None` if the column is blank.
    pub fn kind(&self) -> Option<TextKind> {
        let is_most = |count: usize| (count + self.zeros_and_ones) * 2 > self.filled;
        match self.filled {
            0 => None,
            _ if self.numbers > 0 && is_most(self.numbers) => Some(TextKind::Numbers),
            _ if self.noes_like_codes == self.yes_or_no
                && self.zeros_and_ones == 0
                && self.yes_or_no < self.filled =>
            {
                Some(TextKind::Words)
            }
            _ if is_most(self.yes_or_no) => Some(TextKind::YesOrNo),
            _ => Some(TextKind::Words),
        }
    }
}

impl TextKind {
    /// How a template passes the kind to the filter [`super::coercion::TRUTH`].
    pub fn name(self) -> &'static str {
        match self {
            Self::YesOrNo => "yes_or_no",
            Self::Numbers => "numbers",
            Self::Words => "words",
        }
    }
}

/// Whether `value` passes a condition. `kind` is the [`TextKind::name`] of its column, or empty if it
/// does not come from a column. An error completes "`x`, …".
pub fn is_true(value: &Value, kind: &str) -> Result<bool, &'static str> {
    match value.as_str().map(str::trim) {
        None => Ok(value.is_true()),
        Some("") => Ok(false),
        Some(_) if kind == TextKind::Words.name() => Ok(true),
        Some(text) if kind == TextKind::YesOrNo.name() => {
            yes_or_no(text).ok_or("which is not a yes or a no, as the column's other values are")
        }
        Some(text) => Ok(yes_or_no(text).unwrap_or_else(|| number(text) != Some(0.0))),
    }
}

fn number(text: &str) -> Option<f64> {
    let with_mark = |mark| literal_of(text, Some(mark), true).ok()?.parse().ok();
    with_mark(crate::settings::DecimalMark::Point)
        .or_else(|| with_mark(crate::settings::DecimalMark::Comma))
}
