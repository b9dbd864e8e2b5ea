//! The life of a base's change feed: starting it, asking it, replacing it and removing it.

use jiff::{SignedDuration, Timestamp};

use super::Mirrors;
use crate::connectors::{Delta, Destination, Feed};
use crate::error::Result;
use crate::model::{Event, Events, FeedState, Touched};
use crate::store::{Store, SyncNumber, Version};

/// How long a base that gave no feed is not asked again.
const REFUSED_FOR: SignedDuration = SignedDuration::from_hours(24);

/// A sync that goes by the feed, or that did.
pub struct FeedUser {
    pub number: SyncNumber,
    /// A version 1 journal lists the feed's syncs by name.
    pub name: String,
}

impl FeedUser {
    fn entry(&self) -> String {
        format!("#{}", self.number)
    }

    /// Returns whether it was listed.
    fn remove_from(&self, feed_state: &mut FeedState) -> bool {
        feed_state.syncs.remove(&self.entry()) | feed_state.syncs.remove(&self.name)
    }
}

pub struct FeedClient<'a> {
    pub destination: &'a dyn Destination,
    pub store: &'a Store,
    pub events: &'a Events,
}

impl FeedClient<'_> {
    /// Asks the feed what has happened, for these `syncs`. `None` if there is no feed to go by.
    /// Only the holder of the base's lock `may_start` one.
    pub async fn poll(&self, syncs: &[FeedUser], may_start: bool) -> Result<Option<Mirrors>> {
        let (store, address) = (self.store, self.destination.address());
        let Some(feed) = self.destination.feed() else { return Ok(None) };
        let (saved, version) = store.cache.feed_state(address)?;
        let mut feed_state = saved.clone();
        for sync in syncs {
            sync.remove_from(&mut feed_state);
            feed_state.syncs.insert(sync.entry());
        }
        let Some(position) = saved.position.as_ref().filter(|_| !saved.has_ended) else {
            return if may_start { self.start(feed, feed_state).await } else { Ok(None) };
        };
        let page = self.destination.limits().ids_per_read;
        let worth = saved.mirrors.values().map(|mirror| mirror.size.div_ceil(page)).sum();
        let (touched, position) = match feed.since(position, worth).await {
            Ok(Delta::Known(touched, position)) => (touched, position),
            Ok(Delta::Unknown(reason, position)) => {
                feed_state.mirrors.values_mut().for_each(|it| it.doubt = Some(reason.to_owned()));
                (Touched::default(), position)
            }
            Ok(Delta::Ended(reason)) => {
                self.say(&format!("reading whole tables: {reason}"));
                feed_state.has_ended = true;
                feed_state.mirrors.clear();
                store.cache.update_mirrors((address, version), &feed_state, &[])?;
                return if may_start { self.start(feed, feed_state).await } else { Ok(None) };
            }
            Err(error) => {
                self.say(&format!("reading whole tables: {}", error.message));
                return Ok(None);
            }
        };
        feed_state.position = Some(position);
        Ok(Some(Mirrors::new(address, (saved, version), feed_state, touched)))
    }

    async fn start(&self, feed: &dyn Feed, mut feed_state: FeedState) -> Result<Option<Mirrors>> {
        let now = Timestamp::now();
        if feed_state.refused_at.is_some_and(|then| now.duration_since(then).abs() < REFUSED_FOR) {
            return Ok(None);
        }
        // Saved first, so that crashes and lost responses cannot use up the base's webhooks.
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
                let (position, entry) = (Some(position), self.store.journal.last_entry()?);
                let mut new =
                    FeedState { position, entry, syncs: feed_state.syncs, ..FeedState::default() };
                let version = self.reset(&mut new)?;
                Ok(Some(Mirrors::new(
                    self.destination.address(),
                    (new.clone(), version),
                    new,
                    Touched::default(),
                )))
            }
            Err(error) => {
                let why = error.one_line();
                self.say(&format!(
                    "no change feed for a day, so each run reads whole tables: {why}"
                ));
                Ok(None)
            }
        }
    }

    /// These syncs have turned the feed off. It goes with the last one. Call this holding the base's lock.
    pub async fn leave(&self, syncs: &[FeedUser]) -> Result<()> {
        let (mut feed_state, version) = self.store.cache.feed_state(self.destination.address())?;
        if syncs.iter().filter(|sync| sync.remove_from(&mut feed_state)).count() == 0 {
            return Ok(());
        }
        if !feed_state.syncs.is_empty() {
            return self.store.cache.update_mirrors(
                (self.destination.address(), version),
                &feed_state,
                &[],
            );
        }
        if let Some((feed, position)) = self.destination.feed().zip(feed_state.position)
            && let Err(error) = feed.remove(&position).await
        {
            self.say(&format!("{}; the next run tries again", error.message));
            return Ok(());
        }
        self.reset(&mut FeedState::default()).map(drop)
    }

    fn reset(&self, feed_state: &mut FeedState) -> Result<Version> {
        self.store.cache.reset_feed_state(self.destination.address(), feed_state)
    }

    fn say(&self, note: &str) {
        (self.events)(Event::Note(note.to_owned()));
    }
}
