//! How the syncs stand.

use jiff::Timestamp;

use super::{BOLD, GREEN, RED, YELLOW, paint, safe, tally};
use crate::model::{Condition, Run, SyncHealth};
use crate::text::{count, moment};

/// A sync's state, and what to type next.
pub fn standing(name: &str, standing: &SyncHealth, command: Option<&str>) -> String {
    let style = match standing.state {
        Condition::Ok => GREEN,
        Condition::Failing | Condition::Overdue => RED,
        _ => YELLOW,
    };
    let mut text = format!("{}: {}", paint(BOLD, &safe(name)), paint(style, standing.state.name()));
    text.extend((!standing.detail.is_empty()).then(|| format!(": {}", safe(&standing.detail))));
    text.extend(command.map(|command| format!("\n  next step: {}", safe(command))));
    text
}

/// The lines below a sync's [`standing`].
pub fn timeline(
    last_pass: Option<Timestamp>,
    last_run: Option<&Run>,
    next_run: Option<Timestamp>,
    under_way: Option<(Timestamp, &str)>,
    (api_calls, unsent_alerts): (usize, usize),
) -> String {
    let run = |run: &Run| {
        let tallies: String = run.syncs.iter().map(|part| tally(&part.summary)).collect();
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
