//! The life of a base's change feed: starting it, polling it, replacing it and removing it.

use jiff::{SignedDuration, Timestamp};

use super::Mirrors;
use crate::connectors::{Delta, Destination, Feed};
use crate::error::Result;
use crate::model::{Event, Events, FeedState, Touched};
use crate::store::{Store, SyncNumber, Version};

/// How long to wait before trying again, after a base has refused to start a feed.
const REFUSED_FOR: SignedDuration = SignedDuration::from_hours(24);

/// A sync that uses the feed, or that used to.
pub struct FeedUser {
    pub number: SyncNumber,
    /// A version 1 journal lists the feed's syncs by name.
    pub name: String,
}

impl FeedUser {
    /// How the feed's state lists this sync.
    fn listed_as(&self) -> String {
        format!("#{}", self.number)
    }

    /// Removes the sync from the feed's list of syncs, and returns whether it was there.
    fn remove_from(&self, feed_state: &mut FeedState) -> bool {
        feed_state.syncs.remove(&self.listed_as()) | feed_state.syncs.remove(&self.name)
    }
}

/// Manages one base's change feed, and keeps the feed's state in the store.
pub struct FeedClient<'a> {
    pub destination: &'a dyn Destination,
    pub store: &'a Store,
    pub events: &'a Events,
}

impl FeedClient<'_> {
    /// Reads what has changed since the last poll, on behalf of `syncs`. Returns `None` if there is no usable feed.
    /// Set `may_start` only while holding the base's lock.
    pub async fn poll(&self, syncs: &[FeedUser], may_start: bool) -> Result<Option<Mirrors>> {
        let store = self.store;
        let address = self.destination.address();
        let Some(feed) = self.destination.feed() else { return Ok(None) };
        let (saved, version) = store.cache.feed_state(address)?;
        let mut feed_state = saved.clone();
        for sync in syncs {
            sync.remove_from(&mut feed_state);
            feed_state.syncs.insert(sync.listed_as());
        }
        let live_position = if saved.has_ended { None } else { saved.position.as_ref() };
        let Some(position) = live_position else {
            return if may_start { self.start(feed, feed_state).await } else { Ok(None) };
        };
        let page = self.destination.limits().ids_per_read;
        // Following the feed is only worth as many calls as reading the mirrored tables whole would take.
        let max_calls = saved.mirrors.values().map(|mirror| mirror.size.div_ceil(page)).sum();
        let (touched, position) = match feed.since(position, max_calls).await {
            Ok(Delta::Known(touched, position)) => (touched, position),
            Ok(Delta::Unknown(reason, position)) => {
                for mirror in feed_state.mirrors.values_mut() {
                    mirror.doubt = Some(reason.to_owned());
                }
                (Touched::default(), position)
            }
            Ok(Delta::Ended(reason)) => {
                self.report(&format!("reading whole tables: {reason}"));
                feed_state.has_ended = true;
                feed_state.mirrors.clear();
                store.cache.update_mirrors(address, version, &feed_state, &[])?;
                return if may_start { self.start(feed, feed_state).await } else { Ok(None) };
            }
            Err(error) => {
                self.report(&format!("reading whole tables: {}", error.message));
                return Ok(None);
            }
        };
        feed_state.position = Some(position);
        Ok(Some(Mirrors::new(address, saved, version, feed_state, touched)))
    }

    async fn start(&self, feed: &dyn Feed, mut feed_state: FeedState) -> Result<Option<Mirrors>> {
        let now = Timestamp::now();
        if feed_state.refused_at.is_some_and(|then| now.duration_since(then).abs() < REFUSED_FOR) {
            return Ok(None);
        }
        // The attempt is saved as a refusal before it is made, so that crashes and lost responses cannot
        // use up the base's webhooks.
        feed_state.refused_at = Some(now);
        self.reset(&mut feed_state)?;
        let opened = async {
            if let Some(old) = &feed_state.position {
                feed.remove(old).await?;
            }
            feed.open().await
        };
        match opened.await {
            Ok(position) => {
                let position = Some(position);
                let entry = self.store.journal.last_entry()?;
                let mut new =
                    FeedState { position, entry, syncs: feed_state.syncs, ..FeedState::default() };
                let version = self.reset(&mut new)?;
                Ok(Some(Mirrors::new(
                    self.destination.address(),
                    new.clone(),
                    version,
                    new,
                    Touched::default(),
                )))
            }
            Err(error) => {
                let why = error.one_line();
                self.report(&format!(
                    "runs read whole tables for the next day, because there is no change feed: {why}"
                ));
                Ok(None)
            }
        }
    }

    /// Notes that these syncs have turned the feed off, and removes the feed if no sync uses it any more.
    /// Call this while holding the base's lock.
    pub async fn leave(&self, syncs: &[FeedUser]) -> Result<()> {
        let (mut feed_state, version) = self.store.cache.feed_state(self.destination.address())?;
        let mut was_listed = false;
        for sync in syncs {
            was_listed |= sync.remove_from(&mut feed_state);
        }
        if !was_listed {
            return Ok(());
        }
        if !feed_state.syncs.is_empty() {
            return self.store.cache.update_mirrors(
                self.destination.address(),
                version,
                &feed_state,
                &[],
            );
        }
        if let Some((feed, position)) = self.destination.feed().zip(feed_state.position)
            && let Err(error) = feed.remove(&position).await
        {
            self.report(&format!("{}; the next run tries again", error.message));
            return Ok(());
        }
        self.reset(&mut FeedState::default()).map(drop)
    }

    fn reset(&self, feed_state: &mut FeedState) -> Result<Version> {
        self.store.cache.reset_feed_state(self.destination.address(), feed_state)
    }

    fn report(&self, note: &str) {
        (self.events)(Event::Note(note.to_owned()));
    }
}
