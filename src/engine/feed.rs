//! Which syncs of a base go by its change feed, and when one is started.

use jiff::{SignedDuration, Timestamp};

use super::Engine;
use super::connection::Connection;
use super::plan::Purpose;
use crate::current::{FeedClient, FeedUser, Mirrors};
use crate::error::Result;

/// A mirror is trusted for a day, so a sync that runs daily would pay for one and never use it.
const OFTEN: SignedDuration = SignedDuration::from_mins(23 * 60 + 30);

/// `None` if the tables of these syncs, all of one base, have to be read whole.
pub async fn watch(
    engine: &Engine,
    connections: &[&Connection<'_>],
    purpose: Purpose,
) -> Result<Option<Mirrors>> {
    let (store, events) = (&*engine.store, &engine.events);
    let (on, off): (Vec<&Connection<'_>>, Vec<_>) =
        connections.iter().partition(|it| it.parsed.follows_feed());
    let names = |all: &[&Connection<'_>]| -> Vec<FeedUser> {
        all.iter()
            .map(|connection| FeedUser {
                number: connection.number,
                name: connection.sync.name.clone(),
            })
            .collect()
    };
    if let Some(first) = off.first().filter(|_| purpose != Purpose::Look) {
        FeedClient { destination: &*first.destination, store, events }.leave(&names(&off)).await?;
    }
    let Some(first) = on.first() else { return Ok(None) };
    let mut runs_often = false;
    for connection in on.iter().filter(|_| purpose == Purpose::Unattended) {
        let last = store.health.get(connection.number)?.last_pass;
        runs_often |= last.is_some_and(|last| Timestamp::now().duration_since(last) < OFTEN);
    }
    let watch = FeedClient { destination: &*first.destination, store, events }
        .watch(&names(&on), runs_often)
        .await?;
    // A schema that cannot be read is reported by each sync.
    let watched = watch.zip(first.schema().await.ok());
    watched.map(|(watch, schema)| watch.catch_up(store, schema, engine.refresh)).transpose()
}
