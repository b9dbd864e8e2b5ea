//! Stored plans, and whether a sync has written since one was made.

use std::io::{self, BufWriter};

use rusqlite::{OptionalExtension, params};

use super::{Journal, SyncNumber, Text, failure, text};
use crate::error::Result;
use crate::model::{Address, Plan, PlanId, RunId};

/// The condition on `parts` for a sync that wrote, or may have.
pub(super) const WROTE: &str = "EXISTS (SELECT 1 FROM entries
    WHERE entries.part = parts.id AND state IN ('done', 'sending', 'uncertain'))";

#[derive(Debug)]
pub struct LastWrite {
    pub run: RunId,
    pub plan: PlanId,
    seq: i64,
}

impl Journal {
    /// Keeps only the newest plans and those that wait: each run has its own record of what it did.
    pub fn store_plan(&self, plan: &Plan) -> Result<()> {
        let insert = "INSERT INTO plans VALUES (?1, (SELECT coalesce(max(seq), 0) FROM runs), ?2, length(?3), ?3)
            ON CONFLICT DO UPDATE SET stored_at = ?2, size = length(?3), document = ?3";
        let evict = "DELETE FROM plans WHERE id IN (SELECT id FROM (
                SELECT id, row_number() OVER newest AS place, sum(size) OVER newest AS total FROM plans
                WINDOW newest AS (ORDER BY stored_at DESC))
            WHERE place > 200 OR (place > 2 AND total > 100000000))
            AND NOT EXISTS (SELECT 1 FROM health WHERE id IN (plan, announced))";
        let now = format!("{:.6}", jiff::Timestamp::now());
        let document = compressed(plan).map_err(|cause| failure(&self.path, &cause))?;
        self.write(|db| {
            db.execute(insert, params![Text(&plan.id), now, document])
                .and_then(|_| db.execute(evict, []))
                .map(drop)
        })
    }

    pub fn plan(&self, id: &str) -> Result<Option<Plan>> {
        let select = "SELECT document FROM plans WHERE id = ?";
        let document: Option<Vec<u8>> =
            self.read(|db| db.query_row(select, [id], |row| row.get(0)).optional())?;
        let read = |document: Vec<u8>| {
            Plan::read(
                zstd::Decoder::with_buffer(&document[..])
                    .map_err(|cause| failure(&self.path, &cause))?,
            )
        };
        document.map(read).transpose()
    }

    pub fn last_write(&self, sync: SyncNumber) -> Result<Option<LastWrite>> {
        self.last_write_where("sync_id = ?", [sync])
    }

    /// The last write in this base by any config's sync of this name.
    pub fn last_write_by_name(&self, name: &str, address: &Address) -> Result<Option<LastWrite>> {
        self.last_write_where(
            "sync = ? AND server = ? AND base = ?",
            [name, &address.server, &address.base],
        )
    }

    fn last_write_where(
        &self,
        condition: &str,
        values: impl rusqlite::Params,
    ) -> Result<Option<LastWrite>> {
        let select = format!(
            "SELECT runs.id, plan, seq FROM parts JOIN runs ON seq = run
             WHERE {condition} AND {WROTE} ORDER BY parts.id DESC LIMIT 1"
        );
        self.read(|db| {
            db.query_row(&select, values, |row| {
                Ok(LastWrite {
                    run: text(row, "id")?,
                    plan: text(row, "plan")?,
                    seq: row.get("seq")?,
                })
            })
            .optional()
        })
    }

    /// Whether `write` came after the stored `plan` was made. A plan from another machine follows
    /// a run that is not known here, so it counts from when this journal first saw it.
    pub fn outdates(
        &self,
        write: &LastWrite,
        plan: &PlanId,
        follows: Option<&RunId>,
    ) -> Result<bool> {
        let select = "SELECT coalesce(
            (SELECT seq FROM runs WHERE id = ?), (SELECT seen_after FROM plans WHERE id = ?), 0)";
        let basis: i64 = self.read(|db| {
            db.query_row(select, params![Text(follows), Text(plan)], |row| row.get(0))
        })?;
        Ok(write.seq > basis)
    }
}

fn compressed(plan: &Plan) -> io::Result<Vec<u8>> {
    let mut out = BufWriter::with_capacity(1 << 16, zstd::Encoder::new(Vec::new(), 1)?);
    serde_json::to_writer(&mut out, plan)?;
    out.into_inner()?.finish()
}
