//! What unattended runs keep from one pass to the next: states, pauses, alerts and counts of calls.

use std::sync::Arc;

use jiff::Timestamp;
use rusqlite::{OptionalExtension, params};

use super::SyncNumber;
use super::columns::{Json, Text, json, number, optional_text, text};
use super::database::Database;
use crate::error::Result;
use crate::model::{Alert, Channel, PlanId, SyncHealth};

/// What unattended passes keep from one to the next.
pub struct Health {
    pub(super) database: Arc<Database>,
}

impl Health {
    pub fn get(&self, sync: SyncNumber) -> Result<SyncHealth> {
        let read_health = |row: &rusqlite::Row<'_>| {
            Ok(SyncHealth {
                state: text(row, "state")?,
                detail: row.get("detail")?,
                last_pass: optional_text(row, "last_pass")?,
                failures: row.get("failures")?,
                plan: optional_text(row, "plan")?,
                announced: optional_text(row, "announced")?,
                reported: json(row, "reported")?,
            })
        };
        let select = "SELECT * FROM health WHERE sync = ?";
        self.database
            .read(|db| db.query_row(select, [sync], read_health).optional())
            .map(Option::unwrap_or_default)
    }

    /// Saves the sync's health and queues the alerts. Each alert replaces any unsent one for its channel.
    /// Deletes the plans that are no longer waiting, so that they cannot be approved.
    pub fn set(
        &self,
        sync: SyncNumber,
        new: &SyncHealth,
        alerts: &[(Channel, &Alert)],
    ) -> Result<()> {
        let old = self.get(sync)?;
        let delete_plan = "DELETE FROM plans WHERE id = ?1
            AND NOT EXISTS (SELECT 1 FROM health WHERE ?1 IN (plan, announced))";
        let replace = "REPLACE INTO health VALUES (?1, ?, ?, ?, ?, ?, ?, ?, (SELECT scheduled_at FROM health WHERE sync = ?1))";
        self.database.write(|db| {
            let SyncHealth { state, detail, last_pass, failures, plan, announced, reported } = new;
            db.execute(
                replace,
                params![
                    sync,
                    Text(state),
                    detail,
                    Text(last_pass),
                    failures,
                    Text(plan),
                    Text(announced),
                    Json(reported)
                ],
            )?;
            for plan in [&old.plan, &old.announced].into_iter().flatten().map(PlanId::as_str) {
                db.execute(delete_plan, [plan])?;
            }
            for (channel, alert) in alerts {
                let values = params![sync, Text(channel), Json(alert)];
                db.execute("REPLACE INTO alerts VALUES (?, ?, ?, NULL)", values)?;
            }
            Ok(())
        })
    }

    /// The time from which the sync's schedule counts: its last pass, or else when it was resumed
    /// or first scheduled. `None` if it has never been run unattended.
    pub fn scheduled_from(&self, sync: SyncNumber) -> Result<Option<Timestamp>> {
        let select = "SELECT last_pass, scheduled_at FROM health WHERE sync = ?";
        let latest = |row: &rusqlite::Row<'_>| {
            Ok(optional_text(row, "last_pass")?.max(optional_text(row, "scheduled_at")?))
        };
        Ok(self.database.read(|db| db.query_row(select, [sync], latest).optional())?.flatten())
    }

    /// Notes that a scheduler runs the sync, so from now on its passes can be overdue.
    pub fn note_scheduled(&self, sync: SyncNumber) -> Result<()> {
        if self.scheduled_from(sync)?.is_some() {
            return Ok(());
        }
        let upsert = "INSERT INTO health (sync, scheduled_at) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET scheduled_at = ?2";
        self.database
            .write(|db| db.execute(upsert, params![sync, Text(Timestamp::now())]).map(drop))
    }

    /// Whether an unattended pass is holding this plan.
    pub fn is_waiting(&self, plan: &PlanId) -> Result<bool> {
        let select = "SELECT 1 FROM health WHERE ? IN (plan, announced)";
        self.database.read(|db| db.prepare(select)?.exists([plan.as_str()]))
    }

    /// Forgets the plans that the sync was holding. Call this when the sync writes, since those plans cannot be
    /// applied afterwards.
    pub fn release_hold(&self, sync: SyncNumber) -> Result<()> {
        let update = "UPDATE health SET plan = NULL, announced = NULL WHERE sync = ?";
        self.database.write(|db| db.execute(update, [sync]).map(drop))
    }

    /// Why the sync is paused, if it is.
    pub fn pause_of(&self, sync: SyncNumber) -> Result<Option<String>> {
        let select = "SELECT reason FROM pauses WHERE sync = ?";
        self.database.read(|db| db.query_row(select, [sync], |row| row.get(0)).optional())
    }

    pub fn pause(&self, sync: SyncNumber, reason: &str) -> Result<()> {
        self.database.write(|db| {
            db.execute("REPLACE INTO pauses VALUES (?, ?)", params![sync, reason]).map(drop)
        })
    }

    /// Ends the sync's pause and resets its count of failures. Returns whether the sync was paused.
    pub fn resume(&self, sync: SyncNumber) -> Result<bool> {
        let restart = "UPDATE health SET scheduled_at = ? WHERE sync = ? AND coalesce(last_pass, scheduled_at) IS NOT NULL";
        self.database.write(|db| {
            db.execute("UPDATE health SET failures = 0 WHERE sync = ?", [sync])?;
            let was_paused = db.execute("DELETE FROM pauses WHERE sync = ?", [sync])? > 0;
            if was_paused {
                db.execute(restart, params![Text(Timestamp::now()), sync])?;
            }
            Ok(was_paused)
        })
    }

    /// Claims the sync's unsent alerts. No other process gets them until [`Self::end_alert`], or for 5 minutes.
    pub fn claim_alerts(&self, sync: SyncNumber) -> Result<Vec<(Channel, Alert)>> {
        if self.unsent_alerts(sync)? == 0 {
            return Ok(Vec::new());
        }
        let claim = "UPDATE alerts SET claimed_at = unixepoch()
            WHERE sync = ? AND coalesce(claimed_at, 0) < unixepoch() - 300 RETURNING channel, alert";
        self.database.write(|db| {
            db.prepare(claim)?
                .query_map([sync], |row| Ok((text(row, "channel")?, json(row, "alert")?)))?
                .collect()
        })
    }

    /// Ends the claim on an alert. The alert is deleted if it was sent, and stays queued otherwise.
    pub fn end_alert(
        &self,
        sync: SyncNumber,
        channel: Channel,
        alert: &Alert,
        was_sent: bool,
    ) -> Result<()> {
        let action =
            if was_sent { "DELETE FROM alerts" } else { "UPDATE alerts SET claimed_at = NULL" };
        let statement = format!("{action} WHERE sync = ? AND channel = ? AND alert = ?");
        self.database
            .write(|db| db.execute(&statement, params![sync, Text(channel), Json(alert)]).map(drop))
    }

    pub fn unsent_alerts(&self, sync: SyncNumber) -> Result<usize> {
        let select = "SELECT count(*) AS number FROM alerts WHERE sync = ?";
        self.database.read(|db| db.query_row(select, [sync], |row| number(row, "number")))
    }

    pub fn count_calls(&self, sync: SyncNumber, calls: usize) -> Result<()> {
        let insert = "INSERT INTO calls VALUES (?1, strftime('%Y-%m'), ?2) ON CONFLICT DO UPDATE SET calls = calls + ?2";
        self.database.write(|db| db.execute(insert, params![sync, calls as i64]).map(drop))
    }

    /// The number of calls that the sync has made in this calendar month, in UTC.
    pub fn calls_this_month(&self, sync: SyncNumber) -> Result<usize> {
        let select = "SELECT coalesce(sum(calls), 0) AS number FROM calls WHERE sync = ? AND month = strftime('%Y-%m')";
        self.database.read(|db| db.query_row(select, [sync], |row| number(row, "number")))
    }
}
