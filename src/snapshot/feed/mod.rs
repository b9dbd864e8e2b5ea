//! The change feed of a base, and the mirrors that it keeps current: which syncs use it, and when one is started.

mod client;
mod mirrors;
mod own_writes;

use jiff::{SignedDuration, Timestamp};

use super::Purpose;
use crate::error::Result;
use crate::session::{Connection, Workspace};
use crate::store::Store;
use client::{FeedClient, FeedUser};

pub use mirrors::Mirrors;

/// A sync runs often if its last pass was less than this long ago. A mirror is trusted for a day, so a
/// sync that runs daily would pay for one and never use it.
const OFTEN: SignedDuration = SignedDuration::from_mins(23 * 60 + 30);

/// Polls the feed for these syncs, which are all of one base. `None` if their tables have to be read whole.
pub async fn open_mirrors(
    workspace: &Workspace,
    connections: &[&Connection],
    purpose: Purpose,
) -> Result<Option<Mirrors>> {
    let (store, events) = (&*workspace.store, &workspace.options.events);
    let (followers, others): (Vec<&Connection>, Vec<&Connection>) =
        connections.iter().partition(|connection| connection.sync.follows_feed());
    if let Some(first) = others.first()
        && purpose != Purpose::Preview
    {
        FeedClient { destination: &*first.destination, store, events }
            .leave(&feed_users(&others))
            .await?;
    }
    let Some(first) = followers.first() else { return Ok(None) };
    let may_start = purpose == Purpose::Unattended && any_runs_often(store, &followers)?;
    let client = FeedClient { destination: &*first.destination, store, events };
    let mirrors = client.poll(&feed_users(&followers), may_start).await?;
    match (mirrors, first.schema().await) {
        (Some(mirrors), Ok(schema)) => {
            mirrors.catch_up(store, schema, workspace.options.refresh).map(Some)
        }
        // If the schema cannot be read, each sync reports that.
        _ => Ok(None),
    }
}

fn feed_users(connections: &[&Connection]) -> Vec<FeedUser> {
    connections
        .iter()
        .map(|connection| FeedUser { number: connection.number, name: connection.name.clone() })
        .collect()
}

fn any_runs_often(store: &Store, connections: &[&Connection]) -> Result<bool> {
    for connection in connections {
        let last_pass = store.health.get(connection.number)?.last_pass;
        if last_pass.is_some_and(|time| Timestamp::now().duration_since(time) < OFTEN) {
            return Ok(true);
        }
    }
    Ok(false)
}
