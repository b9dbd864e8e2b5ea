//! Alerts for an outage: a pass that cannot use its config or its journal.
//!
//! Such a pass cannot record in the journal that it has sent an alert. Instead it creates an empty marker file
//! outside the state folder, which works even on a full disk.

use std::path::PathBuf;
use std::sync::Arc;

use crate::config::{Config, ConfigFile, SyncConfig};
use crate::error::{Error, ErrorKind};
use crate::model::{Alert, Channel, Condition};
use crate::session::{Options, user_folder};
use crate::{notify, private};

/// Reports an outage if `error` kept the engine from opening. Returns the errors of alerts that could not be sent.
pub async fn report_unopened(options: &Options, error: &Error) -> Vec<Error> {
    let is_outage = error.kind == ErrorKind::Journal || options.load_config().is_err();
    match ConfigFile::load(&options.config)
        .and_then(|file| file.for_alerts().parse(&options.connectors))
    {
        Ok(config) if is_outage => report(&config, options, error).await,
        _ => Vec::new(),
    }
}

/// Sends one alert on each channel, naming the selected syncs whose outage has not been reported yet.
/// Returns the errors of alerts that could not be sent.
pub async fn report(config: &Config, options: &Options, error: &Error) -> Vec<Error> {
    let Ok(settings) = &config.notify else { return Vec::new() };
    let mut unsent = Vec::new();
    for channel in notify::channels(settings) {
        let syncs: Vec<&SyncConfig> = (config.syncs.iter().map(Arc::as_ref))
            .filter(|sync| options.selects(&sync.name))
            .filter(|sync| !marker(config, sync, channel).exists())
            .collect();
        if syncs.is_empty() {
            continue;
        }
        let alert = Alert {
            sync: crate::text::list(syncs.iter().map(|sync| &sync.name)),
            state: Condition::Failing,
            detail: error.one_line(),
            command: format!("{} run", options.program()),
        };
        let sent = notify::send(settings, channel, &alert).await;
        let marked = sent.and_then(|()| {
            syncs.iter().try_for_each(|sync| private::touch(&marker(config, sync, channel)))
        });
        if let Err(error) = marked {
            unsent.push(error);
        }
    }
    unsent
}

/// Whether the last alert for the sync reported an outage.
pub fn was_reported(config: &Config, sync: &SyncConfig) -> bool {
    Channel::ALL.iter().any(|channel| marker(config, sync, *channel).exists())
}

/// Removes the markers. Call it when the sync's journal works again.
pub fn forget(config: &Config, sync: &SyncConfig) {
    for channel in Channel::ALL {
        // Usually there is no marker to remove.
        _ = std::fs::remove_file(marker(config, sync, channel));
    }
}

fn marker(config: &Config, sync: &SyncConfig, channel: Channel) -> PathBuf {
    let identity = format!("{}\0{}\0{}", config.path.display(), sync.name, channel as u8);
    let name = format!("rowplan-{}.outage", &blake3::hash(identity.as_bytes()).to_hex()[..16]);
    user_folder().unwrap_or_else(std::env::temp_dir).join(name)
}
