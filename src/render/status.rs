//! A sync's health and recent activity, as `status` and `run` print them.

use jiff::Timestamp;

use super::{BOLD, GREEN, RED, YELLOW, paint, safe, tally};
use crate::model::{Condition, Run, SyncHealth};
use crate::text::{count, moment};

/// A sync's state, and the command to run next if there is one.
pub fn health(name: &str, health: &SyncHealth, command: Option<&str>) -> String {
    let style = match health.state {
        Condition::Ok => GREEN,
        Condition::Failing | Condition::Overdue => RED,
        _ => YELLOW,
    };
    let mut text = format!("{}: {}", paint(BOLD, &safe(name)), paint(style, health.state.name()));
    if !health.detail.is_empty() {
        text += &format!(": {}", safe(&health.detail));
    }
    if let Some(command) = command {
        text += &format!("\n  next step: {}", safe(command));
    }
    text
}

/// The lines below a sync's [`health`]. `under_way` is the start time and the current activity of a
/// pass that is running now.
pub fn timeline(
    last_pass: Option<Timestamp>,
    last_run: Option<&Run>,
    next_run: Option<Timestamp>,
    under_way: Option<(Timestamp, &str)>,
    api_calls: usize,
    unsent_alerts: usize,
) -> String {
    let run = |run: &Run| {
        let tallies: String = run.syncs.iter().map(|sync| tally(&sync.summary)).collect();
        format!("{}, {}: {tallies}", safe(run.id.as_str()), moment(run.started_at))
    };
    let lines = [
        (
            "under way",
            under_way
                .map(|(since, activity)| format!("since {}, {}", moment(since), safe(activity))),
        ),
        ("last pass", Some(last_pass.map_or_else(|| "none yet".to_owned(), moment))),
        ("last run", last_run.map(run)),
        ("next pass", next_run.map(moment)),
        ("this month", Some(count(api_calls, "API call"))),
        ("not sent", (unsent_alerts > 0).then(|| count(unsent_alerts, "alert"))),
    ];
    lines.into_iter().filter_map(|(label, text)| Some(format!("\n  {label}: {}", text?))).collect()
}
