//! Runs each sync on its schedule, until stopped.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use indexmap::IndexMap;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use crate::config::{Config, ParsedSync};
use crate::engine::{Engine, Options, Pass, outage, program_of};
use crate::error::{Error, Result};
use crate::http::Limiters;
use crate::model::Address;
use crate::notify;

/// How often the config and the clock are looked at, since a machine may sleep or its time be set.
const POLL: Duration = Duration::from_millis(500);

/// The time that a [`Daemon`] goes by.
pub trait Clock {
    fn now(&self) -> Timestamp;

    fn sleep(&self, time: Duration) -> impl Future<Output = ()> + Send;
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn sleep(&self, time: Duration) -> impl Future<Output = ()> + Send {
        tokio::time::sleep(time)
    }
}

/// What a [`Daemon`] has to report.
#[derive(Debug)]
#[non_exhaustive]
pub enum News {
    /// These syncs are scheduled, at the start or by a changed config.
    Loaded(Vec<String>),
    /// The changed config is broken, so the old one stays.
    KeptConfig(Error),
    Passed(Pass),
    /// A pass of these syncs could not even be written down.
    Failed(Vec<String>, Error),
}

/// Runs the syncs of one base that are due together as one pass, and different bases side by side.
///
/// Each pass opens the journal afresh, so that it finds a state folder that was restored meanwhile.
pub struct Daemon {
    config: Arc<Config>,
    options: Options,
    limiters: Limiters,
    files: [PathBuf; 2],
    /// The content of the config and its `.env`: as it was last loaded, and as it was last seen.
    loaded: blake3::Hash,
    seen: blake3::Hash,
    /// When each sync last began, or else when its cron line was first seen.
    began: HashMap<String, Timestamp>,
}

impl Daemon {
    /// Fails if a selected sync's settings are wrong, or if none has a schedule.
    pub fn open(options: Options) -> Result<Self> {
        let files = [options.config.clone(), options.config.with_file_name(".env")];
        let loaded = content(&files);
        let (config, limiters) = (load(&options)?, Limiters::default());
        let engine = Engine::reopen(Arc::clone(&config), &options, limiters.clone())?;
        engine.note_scheduled()?;
        let began = engine
            .status()?
            .into_iter()
            .filter_map(|it| Some((it.name, it.standing.last_pass?)))
            .collect();
        Ok(Self { config, options, limiters, files, loaded, seen: loaded, began })
    }

    /// Once `stop` is ready no pass starts, and those under way record what they have in flight.
    pub async fn run(
        mut self,
        clock: impl Clock,
        stop: impl Future<Output = ()>,
        mut report: impl FnMut(News),
    ) {
        let (token, mut stop) = (CancellationToken::new(), std::pin::pin!(stop));
        let (mut running, mut busy) = (FuturesUnordered::new(), HashSet::new());
        let mut looked_at = clock.now();
        report(self.loaded());
        while !token.is_cancelled() || !running.is_empty() {
            let now = clock.now();
            if now.duration_since(looked_at).unsigned_abs() >= POLL {
                looked_at = now;
                self.reload().into_iter().for_each(&mut report);
            }
            let (due, next) =
                if token.is_cancelled() { Default::default() } else { self.due(now, &busy) };
            for (base, names) in due {
                // By name too, since a new config can move a sync to another base.
                let claims: Vec<Claim> =
                    names.iter().cloned().map(Claim::Sync).chain([base]).collect();
                busy.extend(claims.iter().cloned());
                let pass = tokio::spawn(self.pass(names.clone(), token.clone()));
                running.push(async move { (claims, names, pass.await) });
            }
            let wait = next
                .and_then(|next| next.duration_since(now).try_into().ok())
                .map_or(POLL, |wait| POLL.min(wait));
            tokio::select! {
                biased;
                () = &mut stop, if !token.is_cancelled() => token.cancel(),
                Some((claims, names, pass)) = running.next() => {
                    busy.retain(|claim| !claims.contains(claim));
                    let pass = pass.unwrap_or_else(|cause| Err(Error::new(format!("the pass was cut short: {cause}"))));
                    report(pass.map_or_else(|error| News::Failed(names, error), News::Passed));
                }
                () = clock.sleep(wait) => {}
            }
        }
    }

    fn pass(
        &self,
        syncs: Vec<String>,
        stop: CancellationToken,
    ) -> impl Future<Output = Result<Pass>> + use<> {
        let (config, limiters) = (Arc::clone(&self.config), self.limiters.clone());
        let options = Options { syncs, ..self.options.clone() };
        async move {
            match Engine::reopen(Arc::clone(&config), &options, limiters) {
                Ok(engine) => engine.run(stop.cancelled()).await,
                Err(error) => {
                    outage::report(&config, &options.syncs, &program_of(&options), &error).await;
                    Err(error)
                }
            }
        }
    }

    /// The syncs to start now, by base, and when the next one is due.
    fn due(
        &mut self,
        now: Timestamp,
        busy: &HashSet<Claim>,
    ) -> (IndexMap<Claim, Vec<String>>, Option<Timestamp>) {
        let (mut due, mut later): (IndexMap<_, Vec<_>>, Vec<_>) = Default::default();
        for (name, ParsedSync { settings, destination, .. }) in
            scheduled(&self.config, &self.options).unwrap_or_default()
        {
            let base = Claim::Base(destination.table_address().address);
            let is_free = !busy.contains(&base) && !busy.contains(&Claim::Sync(name.to_owned()));
            let time = settings.due(self.began.get(name).copied(), now);
            match time {
                Some(time) if time > now => {
                    later.push(time);
                    let began = self.began.entry(name.to_owned()).or_insert(now);
                    *began = now.min(*began);
                }
                Some(_) if is_free => {
                    due.entry(base).or_default().push(name.to_owned());
                    self.began.insert(name.to_owned(), now);
                }
                _ => {}
            }
        }
        (due, later.into_iter().min())
    }

    /// A config counts once it has stood still between two looks: half of one may be valid too.
    fn reload(&mut self) -> Option<News> {
        let now = content(&self.files);
        if std::mem::replace(&mut self.seen, now) != now
            || std::mem::replace(&mut self.loaded, now) == now
        {
            return None;
        }
        Some(match load(&self.options) {
            Ok(config) => {
                self.config = config;
                // Should the journal be at fault, the next pass reports that.
                let engine =
                    Engine::reopen(Arc::clone(&self.config), &self.options, self.limiters.clone());
                _ = engine.and_then(|engine| engine.note_scheduled());
                self.loaded()
            }
            Err(error) => News::KeptConfig(error),
        })
    }

    fn loaded(&self) -> News {
        News::Loaded(
            scheduled(&self.config, &self.options)
                .into_iter()
                .flatten()
                .map(|(name, _)| name.to_owned())
                .collect(),
        )
    }
}

/// What a pass under way keeps to itself.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Claim {
    Base(Address),
    Sync(String),
}

/// Fails unless the config is fit to be scheduled.
fn load(options: &Options) -> Result<Arc<Config>> {
    let config = Config::load(&options.config, &options.connectors)?;
    config.check_names(&options.syncs)?;
    notify::checked(&config)?;
    scheduled(&config, options)?;
    Ok(config.into())
}

fn scheduled<'a>(config: &'a Config, options: &Options) -> Result<Vec<(&'a str, &'a ParsedSync)>> {
    let mut scheduled = Vec::new();
    for sync in config
        .syncs
        .iter()
        .filter(|sync| options.syncs.is_empty() || options.syncs.contains(&sync.name))
    {
        let parsed = sync.parsed.as_ref().map_err(|error| error.clone().within(&sync.name))?;
        scheduled
            .extend(parsed.settings.schedule.is_some().then_some((sync.name.as_str(), &**parsed)));
    }
    if scheduled.is_empty() {
        return Err(
            Error::new("no sync has a `schedule`").hint("give one `schedule: 15m`, or a cron line")
        );
    }
    Ok(scheduled)
}

fn content(files: &[impl AsRef<Path>]) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new();
    for file in files {
        hasher.update(&std::fs::read(file).unwrap_or_default()).update(&[0]);
    }
    hasher.finalize()
}
