//! When a sync runs unattended.

use std::time::Duration;

use croner::Cron;
use jiff::Timestamp;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use serde::{Deserialize, Deserializer, de};

use crate::text::parse_span;

/// Completes "`schedule` …".
pub const VALID_SCHEDULE: &str = "must be an interval from 1s up, such as 15m, or a cron line that matches some date, such as \"0 6 * * 1-5\"";

#[derive(Debug, Clone)]
pub enum Schedule {
    Every(Duration),
    Cron(Box<Cron>),
}

impl Schedule {
    /// When the next pass is due, if the last one began at `last`. The result is in the past if a pass was
    /// missed. One pass makes up for any number of missed ones.
    pub fn due(
        &self,
        zone: &TimeZone,
        last: Option<Timestamp>,
        now: Timestamp,
    ) -> Option<Timestamp> {
        // A clock that was set back must not delay the next pass.
        match (self, last.map(|last| last.min(now))) {
            (Self::Every(_), None) => Some(now),
            (Self::Every(interval), Some(last)) => last.checked_add(*interval).ok(),
            (Self::Cron(cron), last) => {
                let after = Timestamp::from_second(last.unwrap_or(now).as_second()).ok()?;
                Some(
                    cron.find_next_occurrence(&after.to_zoned_datetime(zone.clone()), false)
                        .ok()?
                        .timestamp(),
                )
            }
        }
    }
}

impl<'de> Deserialize<'de> for Schedule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let schedule = match parse_span(text.trim()) {
            Some(interval) => (interval >= Duration::from_secs(1)).then_some(Self::Every(interval)),
            None => text.parse().ok().map(|cron| Self::Cron(Box::new(cron))),
        };
        schedule.ok_or_else(|| de::Error::custom(VALID_SCHEDULE))
    }
}

pub fn utc() -> TimeZone {
    TimeZone::UTC
}

pub fn zone<'de, D: Deserializer<'de>>(deserializer: D) -> Result<TimeZone, D::Error> {
    TimeZoneDatabase::bundled()
        .get(&String::deserialize(deserializer)?)
        .map_err(|_| de::Error::custom("must name a time zone, such as Europe/Oslo"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first runs in Oslo after `start`, in UTC, by a clock that jumps to each.
    fn runs(line: &str, start: &str, number: usize) -> String {
        let schedule: Schedule = serde_json::from_value(line.into()).unwrap();
        let zone = TimeZoneDatabase::bundled().get("Europe/Oslo").unwrap();
        let next = |last: &Timestamp| schedule.due(&zone, Some(*last), *last);
        let times = std::iter::successors(start.parse().ok(), next).skip(1).take(number);
        times.map(|time| time.strftime("%d %H:%M").to_string()).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn a_daily_time_that_spring_skips_or_autumn_repeats_runs_once() {
        assert_eq!(runs("30 2 * * *", "2027-03-27T00:00Z", 3), "27 01:30, 28 01:00, 29 00:30");
        assert_eq!(runs("30 2 * * *", "2027-10-30T00:00Z", 3), "30 00:30, 31 00:30, 01 01:30");
        assert_eq!(runs("0 6 * * *", "2027-03-27T00:00Z", 2), "27 05:00, 28 04:00");
    }

    #[test]
    fn hourly_lines_and_intervals_keep_their_pace_across_both_changes() {
        for line in ["0 * * * *", "1h"] {
            assert_eq!(
                runs(line, "2027-03-27T23:00Z", 4),
                "28 00:00, 28 01:00, 28 02:00, 28 03:00"
            );
            assert_eq!(
                runs(line, "2027-10-30T23:00Z", 4),
                "31 00:00, 31 01:00, 31 02:00, 31 03:00"
            );
        }
    }

    #[test]
    fn missed_ticks_collapse_into_one() {
        let schedule: Schedule = serde_json::from_value("*/5 * * * *".into()).unwrap();
        let [last, now] =
            ["2027-01-01T00:00Z", "2027-01-02T00:01Z"].map(|time| time.parse().unwrap());
        assert!(schedule.due(&utc(), Some(last), now).unwrap() <= now);
        assert_eq!(schedule.due(&utc(), Some(now), now), "2027-01-02T00:05Z".parse().ok());
    }
}
