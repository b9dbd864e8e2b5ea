//! Numbers as Airtable writes them in JSON.

use serde_json::Value as Json;

/// Airtable has one kind of number, and writes a whole number without a fraction.
pub fn to_json(number: f64) -> Json {
    if number.fract() == 0.0 && number.abs() < 1e15 {
        (number as i64).into()
    } else {
        number.into()
    }
}
