//! Finds a column of numbers whose values have different units, which a number field would lose.

use super::number::split_unit;

/// The rows of one column that name a unit.
#[derive(Default)]
pub struct Units {
    /// The first two different units. A currency and `%` count as units here.
    seen: Vec<String>,
    /// Whether any unit is not a currency. A mix of only currencies blocks the plan instead.
    has_other_than_currency: bool,
    /// The indexes of the desired rows that name a unit.
    rows: Vec<usize>,
}

impl Units {
    /// `currency` is the one that `text` names, and `is_cast` is whether it was read without its last word.
    pub fn note(&mut self, text: &str, currency: Option<&str>, is_cast: bool, index: usize) {
        let word = if is_cast { split_unit(text).map(|(_, unit)| unit) } else { None };
        let Some(unit) = currency.or(word).or(text.ends_with('%').then_some("%")) else { return };
        self.has_other_than_currency |= currency.is_none();
        self.rows.push(index);
        if self.seen.len() < 2 && !self.seen.iter().any(|seen| is_same_unit(seen, unit)) {
            self.seen.push(unit.to_owned());
        }
    }

    /// If the units differ, the rows that name one and the reason why they are invalid.
    pub fn mixed(&self) -> Option<(&[usize], String)> {
        let [first, second] = &self.seen[..] else { return None };
        let reason = format!(
            "has values in both `{first}` and `{second}`, and the field keeps no unit; convert them to one unit, or use a text field"
        );
        self.has_other_than_currency.then_some((&self.rows, reason))
    }
}

/// A plural is the same unit. So is another letter case, except where it tells milli from mega, or bits from bytes.
fn is_same_unit(a: &str, b: &str) -> bool {
    let singular = |unit: &str| -> String {
        let stem = unit.strip_suffix(['s', 'S']).filter(|stem| stem.len() > 1).unwrap_or(unit);
        stem.to_owned()
    };
    if a == b {
        return true;
    }
    let (a, b) = (singular(a), singular(b));
    let is_case_sensitive = |unit: &str| {
        matches!(
            unit.to_lowercase().as_str(),
            "mw" | "mwh" | "mv" | "mj" | "mhz" | "kb" | "mb" | "gb" | "tb" | "kbp" | "mbp" | "gbp"
        )
    };
    a == b || (a.to_lowercase() == b.to_lowercase() && !is_case_sensitive(&a))
}
