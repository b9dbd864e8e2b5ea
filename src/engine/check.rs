//! Every problem of a config at once: it is planned, mended past what went wrong, and planned again.

use std::sync::Arc;

use serde::Serialize;

use super::plan::plan_unlocked;
use super::session::Session;
use super::sources::fetch_outside;
use super::{DryRun, Engine, Options};
use crate::blocking::run_blocking;
use crate::config::{Config, ConfigFile};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Problem, Severity};

/// A problem that [`Engine::check`] has found.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// `None` for one of the config as a whole.
    pub sync: Option<String>,
    /// With its fix as the hint.
    #[serde(flatten)]
    pub problem: Problem,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Engine {
    /// Tests the config, the credentials, the sources and the mapping. It changes no table and no
    /// journal, and sends at most one request of `for_each`.
    pub async fn check(options: Options) -> Result<Vec<Finding>> {
        let (mut document, mut found) = (ConfigFile::load(&options.config)?, Findings::default());
        let (dry_run, mut rights) = (Arc::new(DryRun::default()), None);
        while let Some(config) = found.config(&mut document, &options) {
            let engine = Self::with(config, &options, Some(Arc::clone(&dry_run)))?;
            let session = Session::for_reading(&engine).await;
            let is_first = rights.is_none();
            let rights = match &mut rights {
                Some(known) => known,
                unknown => unknown.insert(missing_rights(&session).await),
            };
            rights.iter().for_each(|it| found.add(it.sync.as_deref(), it.problem.clone()));
            let plan = plan_unlocked(&session).await?;
            let mut is_mended = false;
            for sync in &plan.syncs {
                let lacks_right = rights.iter().any(|it| {
                    it.sync.as_ref() == Some(&sync.name) && it.problem.severity == Severity::Error
                });
                // A refusal only repeats, less exactly, which scope is missing.
                let is_news =
                    |error: &&Error| !lacks_right || error.kind != ErrorKind::MissingScope;
                for error in sync.problems_of(Severity::Error).filter(is_news) {
                    is_mended |= found.mend(Some(&sync.name), error.clone(), &mut document);
                }
            }
            if is_first {
                engine.notify().err().into_iter().for_each(|error| found.add(None, error.into()));
            }
            if is_mended {
                continue;
            }
            for ((sync, _), plan) in session.syncs.iter().zip(plan.syncs) {
                // Its destination failed first, or else this finds the same error again.
                if let (Ok(parsed), None) = (&sync.parsed, &plan.destination)
                    && let settings = &parsed.settings
                    && settings.for_each.is_none()
                {
                    let read = async {
                        let fetched = fetch_outside(parsed, &settings.key, &engine.events).await?;
                        let key = settings.key.clone();
                        run_blocking(move || fetched.sheet(&key, false)).await
                    };
                    read.await
                        .map_err(|error| engine.config.secrets.redact_error(error))
                        .err()
                        .into_iter()
                        .for_each(|error| found.add(Some(&sync.name), error.into()));
                }
                if plan.destination.is_none() {
                    let note = "its fields and rows can be checked once that is mended";
                    found.add(Some(&sync.name), Severity::Note.problem(note));
                }
                // What a mended config would write says nothing of the real one.
                let is_real = found.0.iter().all(|it| it.problem.detail.setting().is_empty());
                let matters = |it: &Problem| {
                    it.severity == Severity::Invalid
                        || (is_real && !matches!(it.severity, Severity::Error | Severity::Skip))
                };
                found.0.extend(
                    plan.problems
                        .into_iter()
                        .filter(matters)
                        .map(|problem| Finding { sync: Some(sync.name.clone()), problem }),
                );
            }
            session.close().await;
            break;
        }
        Ok(found.0)
    }
}

async fn missing_rights(session: &Session<'_>) -> Vec<Finding> {
    let mut all = Vec::new();
    for connection in session.connections() {
        let problems = connection.destination.missing_rights().await;
        all.extend(
            problems
                .into_iter()
                .map(|problem| Finding { sync: Some(connection.sync.name.clone()), problem }),
        );
    }
    all
}

impl Findings {
    fn add(&mut self, sync: Option<&str>, problem: Problem) {
        let is_known = |it: &Finding| {
            it.sync.as_deref() == sync
                && it.problem.detail.to_string() == problem.detail.to_string()
        };
        if !self.0.iter().any(is_known) {
            self.0.push(Finding { sync: sync.map(str::to_owned), problem });
        }
    }

    /// Notes the error and those beside it. Returns whether the document was mended past any.
    fn mend(&mut self, sync: Option<&str>, error: Error, document: &mut ConfigFile) -> bool {
        let mut is_mended = false;
        for error in error.into_all() {
            is_mended |= document.work_around(&error);
            self.add(sync, error.into());
        }
        is_mended
    }

    /// Mends all that takes no call to find. `None` if there is no config to go on with.
    fn config(&mut self, document: &mut ConfigFile, options: &Options) -> Option<Config> {
        let selected = &options.syncs;
        loop {
            match document.parse(&options.connectors) {
                Ok(config) => {
                    let mut is_mended = false;
                    for sync in config
                        .syncs
                        .iter()
                        .filter(|sync| selected.is_empty() || selected.contains(&sync.name))
                    {
                        is_mended |= sync.parsed.as_ref().is_err_and(|error| {
                            self.mend(Some(&sync.name), error.clone(), document)
                        });
                    }
                    if !is_mended {
                        return Some(config);
                    }
                }
                Err(error) if self.mend(None, error.clone(), document) => {}
                Err(_) => return None,
            }
        }
    }
}
