//! Finds out what became of writes that got no clear response.

mod unconfirmed;
mod verifier;

use std::time::Duration;

use jiff::Timestamp;

use super::context::CLOCK_SKEW;
use crate::connectors::Destination;
use crate::error::Result;
use crate::model::{Entry, Event, State};
use crate::session::{Connection, Session, Workspace};
use crate::store::UncertainWrites;

pub use unconfirmed::Unconfirmed;
pub use verifier::WriteVerifier;

/// Verifies the writes that earlier runs left uncertain in the session's bases. Call it while the session holds
/// its locks. If a base cannot be recovered, its syncs fail.
pub async fn recover(session: &mut Session) {
    let mut recovered: Vec<(Connection, Result<()>)> = Vec::new();
    for (_, slot) in &mut session.syncs {
        let Ok(connection) = slot else { continue };
        let result = match recovered.iter().find(|(other, _)| other.shares_schema_with(connection))
        {
            Some((_, result)) => result.clone(),
            None => Box::pin(recover_base(&session.workspace, &*connection.destination)).await,
        };
        recovered.push((connection.clone(), result.clone()));
        if let Err(error) = result {
            *slot = Err(error);
        }
    }
}

/// A write can land after its response was given up on. So one that is not found is looked for again once
/// `settle_ms` has passed, and only then counts as not sent.
async fn recover_base(workspace: &Workspace, destination: &dyn Destination) -> Result<()> {
    let (store, journal) = (&*workspace.store, &workspace.store.journal);
    let uncertain = journal.uncertain_writes(destination.address())?;
    if uncertain.is_empty() {
        return Ok(());
    }
    let (schema, settle_time) = (&destination.schema().await?, destination.limits().settle);
    for UncertainWrites { sync_run, target, mut entries, since, journaled_at } in uncertain {
        let target = &target.refreshed(schema);
        // Writes to a table that is gone stay uncertain, since the table may come back from the trash.
        entries.retain(|entry| target.table(entry.op.table).is_some());
        let landed_by = journaled_at.checked_add(settle_time + CLOCK_SKEW).ok();
        let verifier = |is_final| WriteVerifier {
            destination,
            store,
            schema,
            target,
            sync_run,
            is_final,
            landed_by,
        };
        let time_left = || {
            settle_time.saturating_sub(
                Duration::try_from(Timestamp::now().duration_since(since)).unwrap_or_default(),
            )
        };

        let may_still_land = !time_left().is_zero();
        journal.record(sync_run, &verifier(!may_still_land).take_landed(&mut entries).await?)?;
        if may_still_land && !entries.is_empty() {
            let time = time_left();
            workspace.report(Event::Waiting {
                reason: "a write of an earlier run may still arrive".to_owned(),
                time: Some(time),
            });
            tokio::time::sleep(time).await;
            journal.record(sync_run, &verifier(true).take_landed(&mut entries).await?)?;
        }
        let unsent = |entry| {
            Entry { state: State::Unsent, ..entry }.because("the write was not found in the table")
        };
        journal.record(sync_run, &entries.into_iter().map(unsent).collect::<Vec<_>>())?;
    }
    Ok(())
}
