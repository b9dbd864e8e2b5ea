//! Removing old runs. Nothing else removes a run from the journal.

use crate::store::plans::AWAITS_APPROVAL;
use jiff::Timestamp;
use rusqlite::{Connection, params};
use serde::Serialize;

use super::Journal;
use crate::error::Result;
use crate::store::SyncNumber;
use crate::store::columns::Json;
use crate::store::rows::SELECTED;

/// What pruning removed.
#[derive(Debug, Clone, Copy, Serialize)]
#[non_exhaustive]
pub struct Pruned {
    pub runs: usize,
    pub files: usize,
    /// By how much the journal shrank.
    pub bytes: u64,
    /// How many runs were old enough but were kept, because they are still going, have uncertain writes,
    /// or are reverts that an older run needs.
    pub unsettled: usize,
}

impl Journal {
    /// Removes the runs that started before `before`, unless they include a sync that is not in `syncs`.
    pub fn prune(&self, before: Timestamp, syncs: &[SyncNumber]) -> Result<Pruned> {
        let is_old = format!(
            "unixepoch(started_at, 'subsec') < ?2 AND NOT EXISTS (SELECT 1 FROM parts WHERE run = seq AND NOT {SELECTED})"
        );
        // A run that has not finished is taken for dead once it has been silent for an hour.
        let is_over = "NOT EXISTS (SELECT 1 FROM parts JOIN entries ON part = parts.id WHERE run = seq
                AND (state IN ('sending', 'uncertain') OR (finished_at IS NULL AND unixepoch(written_at) > unixepoch() - 3600)))
            AND (finished_at IS NOT NULL OR unixepoch(started_at) < unixepoch() - 3600)";
        // A revert is needed while an older run in its base remains. It records what has been undone of that
        // run, and which ids the restored records have now.
        let is_needed = format!(
            "(reverts IS NOT NULL AND EXISTS (SELECT 1 FROM parts AS own JOIN parts AS older USING (server, base)
                WHERE own.run = seq AND older.run < seq
                AND older.run IN (SELECT seq FROM runs WHERE NOT ({is_old} AND {is_over}))))"
        );
        // A run updates `saved_at` of each file that it relies on. So if that time is before the start of
        // every remaining run, no run needs the file.
        let forget_files = "DELETE FROM saved_attachments
            WHERE unixepoch(saved_at) < coalesce((SELECT min(unixepoch(started_at)) FROM runs), unixepoch() + 1)";
        let size = self.database.read(size_of)?;
        let seconds = before.as_duration().as_secs_f64();
        let mut pruned = self.database.write(|db| {
            let prunable = format!("FROM runs WHERE {is_old} AND {is_over} AND NOT {is_needed}");
            // Drop the mirrors that have not caught up with these runs' writes, since they no longer could.
            let forget_mirrors = format!("UPDATE feeds SET version = version + 1, following = json_set(following, '$.mirrors', json_object())
                WHERE EXISTS (SELECT 1 FROM entries JOIN parts ON parts.id = part
                    WHERE serial > following ->> 'entry' AND run IN (SELECT seq {prunable}))");
            db.execute(&forget_mirrors, params![Json(syncs), seconds])?;
            db.execute("DELETE FROM mirrored WHERE feed IN (SELECT id FROM feeds WHERE following -> 'mirrors' = '{}')", [])?;
            let runs = db.execute(&format!("DELETE {prunable}"), params![Json(syncs), seconds])?;
            db.execute("DELETE FROM targets WHERE id NOT IN (SELECT target FROM parts)", [])?;
            let count_kept = format!("SELECT count(*) FROM runs WHERE {is_old}");
            let unsettled = db
                .query_row(&count_kept, params![Json(syncs), seconds], |row| row.get::<_, u32>(0))?
                as usize;
            let forget_plans = format!("DELETE FROM plans WHERE unixepoch(stored_at, 'subsec') < ? AND NOT {AWAITS_APPROVAL}");
            db.execute(&forget_plans, [seconds])?;
            db.execute(forget_files, [])?;
            let files = db.execute(
                "DELETE FROM files WHERE hash NOT IN (SELECT hash FROM saved_attachments)",
                [],
            )?;
            Ok(Pruned { runs, files, bytes: 0, unsettled })
        })?;
        self.database.read(|db| db.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)"))?;
        pruned.bytes = size.saturating_sub(self.database.read(size_of)?);
        Ok(pruned)
    }
}

fn size_of(db: &Connection) -> rusqlite::Result<u64> {
    let select = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
    db.query_row(select, [], |row| row.get::<_, i64>(0)).map(i64::unsigned_abs)
}
