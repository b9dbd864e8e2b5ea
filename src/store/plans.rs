//! Stored plans.

use std::io;
use std::sync::Arc;

use rusqlite::{OptionalExtension, params};

use super::columns::Text;
use super::database::{Database, failure};
use crate::error::Result;
use crate::model::{Plan, buffered};

/// A condition on a row of `plans`: a held sync, or its last alert, refers to the plan.
pub(super) const AWAITS_APPROVAL: &str =
    "EXISTS (SELECT 1 FROM health WHERE id IN (plan, announced))";

/// The plans that were made, by id.
pub struct Plans {
    pub(super) database: Arc<Database>,
}

impl Plans {
    /// Stores the plan, and deletes old plans unless they wait for approval. A run does not need its plan
    /// afterwards, since the journal records what the run did.
    pub fn save(&self, plan: &Plan) -> Result<()> {
        let insert = "INSERT INTO plans VALUES (?1, (SELECT coalesce(max(seq), 0) FROM runs), ?2, length(?3), ?3)
            ON CONFLICT DO UPDATE SET stored_at = ?2, size = length(?3), document = ?3";
        let evict = format!("DELETE FROM plans WHERE id IN (SELECT id FROM (
                SELECT id, row_number() OVER newest AS place, sum(size) OVER newest AS total FROM plans
                WINDOW newest AS (ORDER BY stored_at DESC))
            WHERE place > 200 OR (place > 2 AND total > 100000000))
            AND NOT {AWAITS_APPROVAL}");
        let now = format!("{:.6}", jiff::Timestamp::now());
        let document = compressed(plan).map_err(|cause| failure(&self.database.path, &cause))?;
        self.database.write(|db| {
            db.execute(insert, params![Text(&plan.id), now, document])?;
            db.execute(&evict, [])?;
            Ok(())
        })
    }

    pub fn get(&self, id: &str) -> Result<Option<Plan>> {
        let select = "SELECT document FROM plans WHERE id = ?";
        let document: Option<Vec<u8>> =
            self.database.read(|db| db.query_row(select, [id], |row| row.get(0)).optional())?;
        let read = |document: Vec<u8>| {
            Plan::read(
                zstd::Decoder::with_buffer(&document[..])
                    .map_err(|cause| failure(&self.database.path, &cause))?,
            )
        };
        document.map(read).transpose()
    }
}

fn compressed(plan: &Plan) -> io::Result<Vec<u8>> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
    let mut out = buffered(&mut encoder);
    serde_json::to_writer(&mut out, plan)?;
    out.into_inner().map_err(io::IntoInnerError::into_error)?;
    encoder.finish()
}
