//! Prints a command's result to stdout in the chosen format, and a plan's errors and holds to stderr.

use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::sync::Arc;

use crate::model::{Plan, Run, Severity};
use crate::render::{self, Layout, Review};
use crate::{Error, Result};
use serde::Serialize;

use super::args::{Common, Format};
use super::progress::Progress;
use super::stderr::tell;

pub struct Output {
    pub format: Format,
    pub layout: Layout,
    pub progress: Arc<Progress>,
}

impl Output {
    pub fn new(common: &Common) -> Self {
        let wraps = io::stdout().is_terminal() && common.format == Format::Table;
        let width = if wraps { comfy_table::Table::new().width() } else { None };
        let has_colours =
            anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
        let layout = Layout { full: false, width, has_colours, program: common.program() };
        Self { format: common.format, layout, progress: Arc::default() }
    }

    /// Prints the command's result in the chosen format: `document` for JSON, and `text` for the others.
    pub fn result(
        &self,
        document: &impl Serialize,
        text: impl FnOnce(&Layout) -> String,
    ) -> Result<()> {
        let plain = |text: String| anstream::adapter::strip_str(&text).to_string();
        match self.format {
            Format::Table => self.text(&text(&self.layout)),
            Format::Json => self.stream(|out| render::json(out, document)),
            Format::Markdown => self
                .stream(|out| out.write_all(render::fenced(&plain(text(&self.layout))).as_bytes())),
            Format::Html => self.stream(|out| {
                out.write_all(render::preformatted(&plain(text(&self.layout)))?.as_bytes())
            }),
        }
    }

    pub fn plan(&self, plan: &Plan) -> Result<()> {
        self.review(|| Review::of_plan(plan, &self.layout.program))
            .unwrap_or_else(|| self.result(plan, |layout| render::plan(plan, layout)))
    }

    pub fn run(&self, run: &Run) -> Result<()> {
        self.review(|| Review::of_run(run, &self.layout.program))
            .unwrap_or_else(|| self.result(run, |layout| render::run(run, layout)))
    }

    /// Prints the review if the format is Markdown or HTML. Otherwise prints nothing and returns `None`.
    fn review<'a>(&self, review: impl FnOnce() -> Review<'a>) -> Option<Result<()>> {
        match self.format {
            Format::Markdown => Some(self.stream(|out| {
                out.write_all(render::markdown(&review(), &self.layout.program).as_bytes())
            })),
            Format::Html => Some(self.stream(|out| render::html(out, &review()))),
            Format::Table | Format::Json => None,
        }
    }

    /// Lets `write` print to stdout through a buffer.
    pub fn stream(
        &self,
        write: impl FnOnce(&mut BufWriter<StdoutLock<'_>>) -> io::Result<()>,
    ) -> Result<()> {
        self.print(|| {
            let mut out = BufWriter::new(io::stdout().lock());
            write(&mut out).and_then(|()| out.flush())
        })
    }

    /// Prints nothing for an empty `text`.
    pub fn text(&self, text: &str) -> Result<()> {
        self.print(|| if text.is_empty() { Ok(()) } else { writeln!(anstream::stdout(), "{text}") })
    }

    /// Tells why syncs of the plan are blocked.
    pub fn errors(&self, plan: &Plan) {
        self.progress.clear();
        for sync in &plan.syncs {
            for error in sync.problems_of(Severity::Error) {
                tell(&render::error(Some(&sync.name), error));
            }
        }
    }

    /// Tells why syncs of the plan are held, and how to approve them.
    pub fn holds(&self, plan: &Plan) {
        if let Some(holds) = render::holds(plan, &self.layout) {
            tell(&holds);
        }
    }

    /// Clears the progress bar and calls `write`. A broken pipe is not an error: a reader such as
    /// `head` closes the pipe when it has seen enough, and the command should still finish.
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
