//! `check`: every problem of a config at once. It plans, works around each mistake in memory, and plans again.

use std::sync::Arc;

use serde::Serialize;

use super::Engine;
use super::planning::plan_unlocked;
use crate::blocking::{run_blocking, run_off_workers};
use crate::config::{Config, ConfigFile, ParsedSync, SyncConfig};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Events, Plan, Problem, Severity, SyncPlan};
use crate::notify;
use crate::session::{DryRun, Options, Session, Workspace};
use crate::snapshot::read_unconnected;

/// A problem that [`Engine::check`] has found.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// `None` for a problem of the config as a whole.
    pub sync: Option<String>,
    /// Its hint says how to fix it.
    #[serde(flatten)]
    pub problem: Problem,
}

impl Engine {
    /// Tests the config, the credentials, the sources and the mapping. It changes no table and no journal, and
    /// sends at most one request of `for_each`.
    pub async fn check(options: Options) -> Result<Vec<Finding>> {
        run_off_workers(Box::pin(async move {
            let file = ConfigFile::load(&options.config)?;
            Checker { file, options, findings: Vec::new() }.run().await
        }))
        .await
    }
}

struct Checker {
    /// With the mistakes that were found so far worked around.
    file: ConfigFile,
    options: Options,
    findings: Vec<Finding>,
}

impl Checker {
    async fn run(mut self) -> Result<Vec<Finding>> {
        let (dry_run, mut known_rights) = (Arc::new(DryRun::default()), None);
        while let Some(config) = self.parse() {
            let workspace =
                Workspace::for_dry_run(config, self.options.clone(), Arc::clone(&dry_run))?;
            let session = Session::open(&workspace).await;
            let is_first_round = known_rights.is_none();
            let missing_rights = match &mut known_rights {
                Some(known) => known,
                unknown => unknown.insert(missing_rights(&session).await),
            };
            for Finding { sync, problem } in missing_rights.iter() {
                self.add(sync.as_deref(), problem.clone());
            }
            let plan = plan_unlocked(&session).await?;
            let has_changed = self.add_errors(&plan, missing_rights);
            if is_first_round && let Err(error) = notify::validated_settings(&workspace.config) {
                self.add(None, error.into());
            }
            if !has_changed {
                for ((sync, _), plan) in session.syncs.iter().zip(plan.syncs) {
                    self.add_remaining(&workspace, sync, plan).await;
                }
                session.close().await;
                break;
            }
        }
        Ok(self.findings)
    }

    /// Works around every mistake that takes no call to find. `None` if no usable config is left.
    fn parse(&mut self) -> Option<Config> {
        loop {
            let config = match self.file.parse(&self.options.connectors) {
                Ok(config) => config,
                Err(error) if self.work_around(None, error.clone()) => continue,
                Err(_) => return None,
            };
            let mut has_changed = false;
            for sync in &config.syncs {
                if let (Err(error), true) = (&sync.parsed, self.options.selects(&sync.name)) {
                    has_changed |= self.work_around(Some(&sync.name), error.clone());
                }
            }
            if !has_changed {
                return Some(config);
            }
        }
    }

    /// Returns whether the config was changed to work around any of the plan's errors.
    fn add_errors(&mut self, plan: &Plan, missing_rights: &[Finding]) -> bool {
        let mut has_changed = false;
        for sync in &plan.syncs {
            let lacks_right = missing_rights.iter().any(|finding| {
                finding.sync.as_ref() == Some(&sync.name)
                    && finding.problem.severity == Severity::Error
            });
            for error in sync.problems_of(Severity::Error) {
                // A refused call would only repeat, less exactly, which scope is missing.
                if !(lacks_right && error.kind == ErrorKind::MissingScope) {
                    has_changed |= self.work_around(Some(&sync.name), error.clone());
                }
            }
        }
        has_changed
    }

    /// Adds what the last round has shown of one sync, apart from its errors.
    async fn add_remaining(&mut self, workspace: &Workspace, sync: &SyncConfig, plan: SyncPlan) {
        if plan.destination.is_none() {
            // The sync may have failed before it read its source, so the source is tried on its own.
            if let Ok(parsed) = &sync.parsed
                && let Err(error) = try_source(parsed, &workspace.options.events).await
            {
                self.add(Some(&sync.name), workspace.config.secrets.redact_error(error).into());
            }
            self.add(
                Some(&sync.name),
                Severity::Note.problem("its fields and rows can be checked once that is fixed"),
            );
        }
        // What a config with workarounds would write says nothing about the real one.
        let is_real_config =
            self.findings.iter().all(|finding| finding.problem.detail.setting().is_empty());
        for problem in plan.problems {
            let is_remark = !matches!(problem.severity, Severity::Error | Severity::Skip);
            if problem.severity == Severity::Invalid || (is_real_config && is_remark) {
                self.findings.push(Finding { sync: Some(sync.name.clone()), problem });
            }
        }
    }

    /// Adds the error and those attached to it. Returns whether the config was changed to work around any of them.
    fn work_around(&mut self, sync: Option<&str>, error: Error) -> bool {
        let mut has_changed = false;
        for error in error.into_all() {
            has_changed |= self.file.work_around(&error);
            self.add(sync, error.into());
        }
        has_changed
    }

    /// Each round finds the earlier problems again, so a problem with the same text as a known one is dropped.
    fn add(&mut self, sync: Option<&str>, problem: Problem) {
        let is_same = |known: &Finding| {
            known.sync.as_deref() == sync
                && known.problem.detail.to_string() == problem.detail.to_string()
        };
        if !self.findings.iter().any(is_same) {
            self.findings.push(Finding { sync: sync.map(str::to_owned), problem });
        }
    }
}

async fn missing_rights(session: &Session) -> Vec<Finding> {
    let mut findings = Vec::new();
    for connection in session.connections() {
        let problems = connection.destination.missing_rights().await;
        findings.extend(
            problems
                .into_iter()
                .map(|problem| Finding { sync: Some(connection.name.clone()), problem }),
        );
    }
    findings
}

async fn try_source(sync: &ParsedSync, events: &Events) -> Result<()> {
    if sync.settings.for_each.is_some() {
        return Ok(());
    }
    let key = sync.settings.key.clone();
    let data = read_unconnected(sync, &key, events).await?;
    run_blocking(move || data.sheet(&key, false)).await.map(drop)
}
