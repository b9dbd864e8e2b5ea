//! Results to stdout, and all else to stderr.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::Arc;

use rowplan::model::{Plan, Severity};
use rowplan::render::{self, Layout};
use rowplan::{Error, Result};
use serde::Serialize;

use super::args::{Common, Format};
use super::progress::Progress;

pub struct Output {
    pub format: Format,
    pub layout: Layout,
    pub progress: Arc<Progress>,
}

/// A message for the person. If stderr is closed there is nobody to tell.
pub fn tell(message: &str) {
    let _ = writeln!(anstream::stderr(), "{message}");
}

impl Output {
    pub fn new(common: &Common) -> Self {
        let width = comfy_table::Table::new().width().filter(|_| io::stdout().is_terminal());
        let layout = Layout { full: false, width, program: common.program() };
        Self { format: common.format, layout, progress: Arc::default() }
    }

    /// Prints the command's result in the chosen format.
    pub fn result(
        &self,
        document: &impl Serialize,
        text: impl FnOnce(&Layout) -> String,
    ) -> Result<()> {
        match self.format {
            Format::Table => self.text(&text(&self.layout)),
            Format::Json => self.print(|| {
                let mut out = BufWriter::new(io::stdout().lock());
                render::json(&mut out, document).and_then(|()| out.flush())
            }),
        }
    }

    /// Prints nothing for an empty `text`.
    pub fn text(&self, text: &str) -> Result<()> {
        self.print(|| if text.is_empty() { Ok(()) } else { writeln!(anstream::stdout(), "{text}") })
    }

    /// Tells why syncs of the plan are blocked.
    pub fn errors(&self, plan: &Plan) {
        self.progress.clear();
        for sync in &plan.syncs {
            sync.problems_of(Severity::Error)
                .for_each(|error| tell(&render::error(Some(&sync.name), error)));
        }
    }

    pub fn holds(&self, plan: &Plan) {
        render::holds(plan, &self.layout).inspect(|holds| tell(holds));
    }

    /// A reader that has seen enough and closed the pipe is no reason to stop.
    fn print(&self, write: impl FnOnce() -> io::Result<()>) -> Result<()> {
        self.progress.clear();
        match write() {
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
                Err(Error::new(format!("cannot print the result: {cause}")))
            }
            _ => Ok(()),
        }
    }
}
