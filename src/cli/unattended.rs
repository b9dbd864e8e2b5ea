//! `run`, `schedule`, `status`, `pause` and `resume`.

use std::io;
use std::sync::Arc;

use crate::daemon::{Daemon, DaemonEvent, SystemClock};
use crate::engine::outage;
use crate::model::{Condition, Event};
use crate::{Engine, Options, Result, SyncPass, SyncStatus, render};
use tracing::{error, info, warn};

use super::args::Format;
use super::exit::Exit;
use super::output::Output;
use super::signals;
use super::stderr::tell;

pub async fn run(options: Options, output: &Output) -> Result<Exit> {
    let engine = alert_if_failed(Engine::open(options.clone()), &options).await?;
    let pass = engine.run(signals::interrupted(output)).await?;
    let line = |sync: &SyncPass| {
        let run = sync.run.as_ref().map(|run| format!("\n  run: {run}")).unwrap_or_default();
        render::health(&sync.name, &sync.standing, sync.command.as_deref()) + &run
    };
    output.result(&pass, |_| pass.syncs.iter().map(line).collect::<Vec<_>>().join("\n"))?;
    for error in &pass.unsent_alerts {
        tell(&render::error(None, error));
    }
    Ok(Exit::of_pass(&pass))
}

pub async fn schedule(mut options: Options, output: &Output) -> Result<Exit> {
    options.events = Arc::new(|event| {
        if let Event::Note(note) = event {
            info!(note, "reading")
        }
    });
    let daemon = alert_if_failed(Daemon::open(options.clone()), &options).await?;
    let logger = tracing_subscriber::fmt()
        .with_writer(io::stdout)
        .with_target(false)
        .log_internal_errors(false);
    match output.format {
        Format::Json => logger.json().flatten_event(true).init(),
        _ => logger.init(),
    }
    daemon.run(SystemClock, signals::interrupted(output), log).await;
    Ok(Exit::Done)
}

/// Returns `opened`, after sending an alert if the config or the journal could not be opened. An
/// unattended command may have nobody reading its output.
async fn alert_if_failed<T>(opened: Result<T>, options: &Options) -> Result<T> {
    if let Err(error) = &opened {
        for unsent in outage::report_unopened(options, error).await {
            tell(&render::error(None, &unsent));
        }
    }
    opened
}

fn log(event: DaemonEvent) {
    match event {
        DaemonEvent::Loaded(syncs) => info!(syncs = syncs.join(", "), "scheduled"),
        DaemonEvent::KeptConfig(cause) => {
            error!(error = cause.to_string(), "the new config is broken, so the old one stays")
        }
        DaemonEvent::Failed(syncs, cause) => {
            error!(syncs = syncs.join(", "), error = cause.to_string(), "pass failed")
        }
        DaemonEvent::Passed(pass) => {
            for SyncPass { name: sync, standing: health, run, command, .. } in &pass.syncs {
                let state = health.state.name();
                let detail = health.detail.as_str();
                let run = run.as_ref().map(|run| run.as_str());
                let command = command.as_deref();
                match health.state {
                    Condition::Ok => info!(sync, state, detail, run, "pass"),
                    _ => warn!(sync, state, detail, run, command, "pass"),
                }
            }
            for cause in &pass.unsent_alerts {
                error!(error = cause.message, "alert not sent");
            }
        }
    }
}

pub fn status(engine: &Engine, output: &Output) -> Result<Exit> {
    let statuses = engine.status()?;
    let block = |sync: &SyncStatus| {
        render::health(&sync.name, &sync.standing, sync.command.as_deref())
            + &render::timeline(
                sync.standing.last_pass,
                sync.last_run.as_ref(),
                sync.next_run,
                sync.under_way.as_ref().map(|pass| (pass.since, pass.activity.as_str())),
                sync.api_calls_this_month,
                sync.unsent_alerts,
            )
    };
    output.result(&statuses, |_| statuses.iter().map(block).collect::<Vec<_>>().join("\n\n"))?;
    Ok(Exit::of_status(&statuses))
}

/// Tells which syncs were paused or resumed.
pub fn print_switched(verb: &str, syncs: &[String], output: &Output) -> Result<Exit> {
    let names =
        if syncs.is_empty() { "nothing".to_owned() } else { render::safe(&syncs.join(", ")) };
    output.result(&syncs, |_| format!("{verb} {names}."))?;
    Ok(Exit::Done)
}

/// Tells the user, after a revert, which syncs are paused. Every reverted sync is paused, but that
/// matters only for a sync that runs unattended, so the others are not mentioned.
pub fn tell_pauses(engine: &Engine) {
    let is_paused_unattended = |sync: &SyncStatus| {
        sync.standing.state == Condition::Paused && sync.standing.last_pass.is_some()
    };
    for sync in engine.status().into_iter().flatten().filter(is_paused_unattended) {
        tell(&render::health(&sync.name, &sync.standing, sync.command.as_deref()));
    }
}
