//! Decides what the mapping could not decide about a row without seeing its record.

use std::collections::HashMap;

use super::candidate::{CandidateRecord, RowMatch};
use super::draft::SyncDraft;
use crate::mapping::{DesiredRow, is_remnant_of};
use crate::model::Severity;

impl SyncDraft {
    /// Call this once all rows are matched.
    pub(super) fn decide_open_questions(&mut self, pool: &[CandidateRecord]) {
        let mut rows_of: HashMap<usize, usize> = HashMap::new();
        if self.desired.rows.iter().any(DesiredRow::is_annotation) {
            for row_match in &self.row_matches {
                if let RowMatch::Record(candidate) = row_match {
                    *rows_of.entry(*candidate).or_default() += 1;
                }
            }
        }
        for index in 0..self.row_matches.len() {
            let Some(questions) = self.desired.rows[index].open_questions.take() else { continue };
            let RowMatch::Record(candidate) = self.row_matches[index] else { continue };
            // If another row has the record too, as a company called Total may, the annotation is not about it.
            if questions.is_annotation && rows_of[&candidate] == 1 {
                self.desired.rows[index].left_out = questions.left_out_as_data;
            }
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
