//! Decides what the mapping could not decide about a row without seeing its record.

use super::candidate::{CandidateRecord, RowMatch};
use super::draft::SyncDraft;
use crate::mapping::is_remnant_of;
use crate::model::Severity;

impl SyncDraft {
    /// Call this once all rows are matched.
    pub(super) fn decide_open_questions(&mut self, pool: &[CandidateRecord]) {
        for index in 0..self.row_matches.len() {
            let Some(questions) = self.desired.rows[index].open_questions.take() else { continue };
            let RowMatch::Record(candidate) = self.row_matches[index] else { continue };
            for (field, text) in questions.rounded {
                let now = pool[candidate].cells.value(field).to_string();
                if is_remnant_of(&text, &now)
                    && self.wanted(index, pool).any(|(written, _)| written == field)
                {
                    let name = self.spec.target.table.field_name(&field);
                    let reason = format!(
                        "`{text}` would replace {now} in {name}, and is that number without its last digits; export the column as text"
                    );
                    self.desired.rows[index].leave_out(Severity::Invalid, reason, false);
                }
            }
        }
    }
}
