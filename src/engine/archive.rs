//! Looking up and saving plans and runs.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use encoding_rs_io::DecodeReaderBytesBuilder;
use jiff::Timestamp;

use super::Engine;
use crate::config::SyncConfig;
use crate::error::{Error, Result};
use crate::model::{Plan, Run, RunId, State, TableId};
use crate::private;
use crate::store::{Pruned, StoredSync, SyncNumber};

/// What an id can name.
#[derive(Debug)]
pub enum Stored {
    Plan(Plan),
    Run(Run),
}

impl Engine {
    /// The newest `limit` runs, newest first, without their entries and their tables' fields.
    /// Those of other configs that share the journal are left out.
    pub fn history(&self, limit: usize) -> Result<Vec<Run>> {
        self.store().history.runs(&self.own_numbers()?, limit)
    }

    /// Removes the runs that started more than `age` ago, and the saved files that only they needed.
    /// They can no longer be reverted. A run with uncertain writes is kept.
    pub fn prune(&self, age: Duration) -> Result<Pruned> {
        self.store().journal.prune(
            Timestamp::now().saturating_sub(age).unwrap_or(Timestamp::MIN),
            &self.own_numbers()?,
        )
    }

    /// A plan by its id or its file, or a run with all of its entries by its id or as `last`.
    pub fn show(&self, name: &str) -> Result<Stored> {
        match self.find_plan(name)? {
            Some(mut plan) => {
                plan.syncs.retain(|sync| self.workspace.options.selects(&sync.name));
                Ok(Stored::Plan(plan))
            }
            None => self.find_run(name, &State::ALL).map(Stored::Run),
        }
    }

    /// A plan by its id in the journal, or from its file.
    pub fn load_plan(&self, name: &str) -> Result<Plan> {
        self.find_plan(name)?.ok_or_else(|| {
            Error::new(format!("`{name}` is neither a plan in this journal nor a file"))
                .hint("check the id and `--state`; a held plan may have been dropped since; `status` shows the current one")
        })
    }

    /// Writes the plan's document to a file that only its owner can read: it holds the table's data.
    /// An existing file is replaced only if it is a plan.
    pub fn save_plan(&self, plan: &Plan, path: &Path) -> Result<()> {
        let mut start = Vec::new();
        if path.is_file() {
            std::fs::File::open(path)
                .and_then(|file| file.take(64).read_to_end(&mut start))
                .map_err(|cause| Error::file("read", path, &cause))?;
        }
        if !start.is_empty() && !String::from_utf8_lossy(&start).contains("\"format_version\"") {
            return Err(Error::new(format!("{} exists, and is not a plan", path.display()))
                .hint("name another file with `--out`"));
        }
        crate::render::json(&mut private::replace(path)?, plan)
            .map_err(|cause| Error::file("write", path, &cause))
    }

    fn find_plan(&self, name: &str) -> Result<Option<Plan>> {
        let path = Path::new(name);
        match self.store().plans.get(name)? {
            None if path.exists() && !path.is_dir() => {
                let file =
                    std::fs::File::open(path).map_err(|cause| Error::file("read", path, &cause))?;
                Plan::read(DecodeReaderBytesBuilder::new().strip_bom(true).build(file)).map(Some)
            }
            stored => Ok(stored),
        }
    }

    fn own_numbers(&self) -> Result<Vec<SyncNumber>> {
        Ok(self.workspace.stored_syncs()?.iter().map(|sync| sync.number).collect())
    }

    /// Resolves a run's name to its id. `last` is the config's last run that wrote. Runs that a sync made with
    /// another destination, such as a staging base, are ignored. `tables` has the id of each sync's table, if known,
    /// so that a renamed table is not mistaken for another destination.
    pub(super) fn run_id(&self, name: &str, tables: &HashMap<&str, TableId>) -> Result<RunId> {
        if name != "last" {
            return Ok(name.into());
        }
        let is_candidate = |stored: &&StoredSync| {
            let has_address = |sync: &SyncConfig| sync.address() == stored.address();
            match self.workspace.syncs().find(|sync| sync.name == stored.name) {
                Some(sync) if self.workspace.number(sync) == stored.number => true,
                Some(sync) => {
                    let last_table = stored.last_table.as_ref().map(|(id, _)| id);
                    has_address(sync) && tables.get(sync.name.as_str()) == last_table
                }
                // The sync was renamed, or removed from the config.
                None => {
                    let mut tables =
                        self.workspace.syncs().filter_map(|sync| sync.id.destination.as_ref());
                    stored.config.is_some() || tables.any(|table| stored.writes_to(table))
                }
            }
        };
        let numbers: Vec<_> = self
            .workspace
            .stored_syncs()?
            .iter()
            .filter(is_candidate)
            .map(|sync| sync.number)
            .collect();
        self.store().history.last_run_that_wrote(&numbers)?.ok_or_else(|| {
            Error::new("no run of this config has written anything to its destinations")
                .hint("check `-c` and `--state`, or give a run's id, which `history` lists")
        })
    }

    pub(crate) fn find_run(&self, name: &str, states: &[State]) -> Result<Run> {
        let id = self.run_id(name, &HashMap::new())?;
        let run = self.store().history.run(id.as_str(), &self.workspace.options.syncs, states)?;
        run.ok_or_else(|| {
            Error::new(format!("this journal has no run `{id}`")).hint("`history` lists the runs")
        })
    }
}
