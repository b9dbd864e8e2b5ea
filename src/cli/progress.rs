//! The engine's events as a progress bar, which is drawn only on a terminal.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use crate::model::Event;
use crate::render::safe;
use indicatif::{ProgressBar, ProgressStyle};

use super::stderr::tell;

const READING: &str = "{spinner} {msg}: read {human_pos} records";
const APPLYING: &str = "{msg} {wide_bar} {human_pos}/{human_len}, {eta} left";

#[derive(Default)]
pub struct Progress {
    /// The bar that is on the screen, with the template that it is drawn from.
    bar: Mutex<Option<(&'static str, ProgressBar)>>,
}

impl Progress {
    pub fn show(&self, event: Event) {
        let mut slot = self.bar.lock().unwrap_or_else(PoisonError::into_inner);
        let print_line = |line: String| match slot.as_ref() {
            Some((_, bar)) => bar.suspend(|| tell(&line)),
            None => tell(&line),
        };
        let (template, label, done, total) = match &event {
            Event::Reading { table, records } => (READING, table.as_str(), *records, 0),
            Event::Fetching { rows } => (READING, "the source", *rows, 0),
            Event::Asking { done, total } => (APPLYING, "Looking up", *done, *total),
            Event::Applying { sync, done, total } => (APPLYING, sync.as_str(), *done, *total),
            Event::Waiting { reason, time } => {
                let time = time
                    .map(|time| format!(" {:.0} s", time.as_secs_f64().ceil()))
                    .unwrap_or_default();
                return print_line(format!("waiting{time}: {}", safe(reason)));
            }
            Event::Phase(_) => return,
            Event::Note(note) => return print_line(format!("note: {}", safe(note))),
        };
        // Each sync that is applied gets a new bar, so that the time left is estimated for that sync alone.
        let is_for_other_sync =
            |bar: &ProgressBar| template == APPLYING && bar.message() != safe(label);
        if let Some((_, old)) =
            slot.take_if(|(drawn, bar)| *drawn != template || is_for_other_sync(bar))
        {
            old.finish_and_clear();
        }
        let (_, bar) = slot.get_or_insert_with(|| {
            let style = ProgressStyle::with_template(template)
                .unwrap_or_else(|_| ProgressStyle::default_bar());
            let bar = ProgressBar::new(total as u64).with_style(style).with_position(done as u64);
            bar.enable_steady_tick(Duration::from_millis(120));
            (template, bar)
        });
        bar.set_message(safe(label));
        bar.set_position(done as u64);
    }

    pub fn clear(&self) {
        if let Some((_, bar)) = self.bar.lock().unwrap_or_else(PoisonError::into_inner).take() {
            bar.finish_and_clear();
        }
    }
}
