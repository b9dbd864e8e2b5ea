//! A plan's id, and its form in a file and in the journal.

use std::io::{self, BufWriter, Write};

use serde::Deserialize;

use super::{Plan, PlanId, RunId, SyncPlan};
use crate::error::{Error, Result};

const FORMAT_VERSION: u32 = 1;

impl Plan {
    pub fn new(syncs: Vec<SyncPlan>, reverts: Option<RunId>) -> Result<Self> {
        let id = id_of(&syncs, reverts.as_ref())?;
        Ok(Self { format_version: FORMAT_VERSION, id, reverts, syncs })
    }

    /// Reads a plan document. One whose changes were edited is refused: nobody reviewed them.
    pub fn from_json(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format_version: u32,
        }
        let unreadable = |cause| {
            Error::new(format!("this is not a whole plan document: {cause}"))
                .hint("write one with `plan --out FILE`")
        };
        let Version { format_version } = serde_json::from_str(json).map_err(unreadable)?;
        if format_version != FORMAT_VERSION {
            let message = format!(
                "the plan has format {format_version}; this rowplan reads format {FORMAT_VERSION}"
            );
            return Err(Error::new(message).hint("upgrade rowplan, or plan again"));
        }
        let mut plan: Plan = serde_json::from_str(json).map_err(unreadable)?;
        if id_of(&plan.syncs, plan.reverts.as_ref())? != plan.id {
            return Err(Error::new(format!("plan {} was edited after it was made", plan.id))
                .hint("change the source or the config instead, and plan again"));
        }
        plan.syncs.iter_mut().for_each(SyncPlan::recount);
        Ok(plan)
    }
}

/// Leaves out names of fields and numbers of rows, which can move while the changes stay the same.
fn id_of(syncs: &[SyncPlan], reverts: Option<&RunId>) -> Result<PlanId> {
    let hash = || -> io::Result<blake3::Hash> {
        let mut out = BufWriter::with_capacity(1 << 16, blake3::Hasher::new());
        serde_json::to_writer(&mut out, &reverts)?;
        for sync in syncs {
            serde_json::to_writer(&mut out, &(&sync.name, &sync.follows))?;
            if let Some(target) = &sync.destination {
                serde_json::to_writer(&mut out, &target.address)?;
                for it in &target.tables {
                    let view = it.view.as_ref().map(|view| view.id);
                    serde_json::to_writer(&mut out, &(it.table.id, &it.key, view))?;
                }
            }
            for op in &sync.changes {
                serde_json::to_writer(
                    &mut out,
                    &(op.id, op.table, &op.key, op.origin, &op.casts, &op.change),
                )?;
            }
        }
        out.flush()?;
        Ok(out.get_ref().finalize())
    };
    let hash = hash().map_err(|cause| Error::new(format!("cannot hash the plan: {cause}")))?;
    Ok(hash.to_hex()[..10].into())
}
