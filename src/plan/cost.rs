//! What applying a plan takes.

use crate::model::{Cost, Limits, Summary};

/// Counts the writes and the reads that guard them. A table just found empty needs no look-ups.
pub fn cost(summary: &Summary, limits: &Limits, table_is_empty: bool) -> Cost {
    let look_ups = if table_is_empty { 0 } else { summary.create.div_ceil(limits.keys_per_read) };
    let by_id = |records: usize| {
        records.div_ceil(limits.writes_per_call) + records.div_ceil(limits.ids_per_read)
    };
    let api_calls = look_ups
        + summary.create.div_ceil(limits.creates_per_call)
        + by_id(summary.update)
        + by_id(summary.delete);
    let seconds = (limits.interval.as_secs_f64() * api_calls as f64).ceil() as u64;
    Cost { api_calls, seconds }
}
