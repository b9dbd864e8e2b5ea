//! What a [`Convention`] means for dates and for numbers.
//!
//! The journal stores a column's convention as `first` or `second`, so these pairings must not change.

use crate::model::Convention;
use crate::settings::DecimalMark;

/// How to read a date such as `03/04/2026`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

impl From<DateOrder> for Convention {
    fn from(order: DateOrder) -> Self {
        match order {
            DateOrder::DayFirst => Self::First,
            DateOrder::MonthFirst => Self::Second,
        }
    }
}

impl From<Convention> for DateOrder {
    fn from(convention: Convention) -> Self {
        match convention {
            Convention::First => Self::DayFirst,
            Convention::Second => Self::MonthFirst,
        }
    }
}

impl From<DecimalMark> for Convention {
    fn from(mark: DecimalMark) -> Self {
        match mark {
            DecimalMark::Point => Self::First,
            DecimalMark::Comma => Self::Second,
        }
    }
}

impl From<Convention> for DecimalMark {
    fn from(convention: Convention) -> Self {
        match convention {
            Convention::First => Self::Point,
            Convention::Second => Self::Comma,
        }
    }
}
