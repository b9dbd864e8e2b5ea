//! A plan's id, and its form in a file and in the journal.

use std::io::{self, BufReader, BufWriter, Read, Write};

use super::plan::FORMAT_VERSION;
use super::{Plan, PlanId, RunId, Severity, SyncPlan};
use crate::error::{Error, Result};

impl Plan {
    pub fn new(syncs: Vec<SyncPlan>, reverts: Option<RunId>) -> Result<Self> {
        let id = id_of(&syncs, reverts.as_ref())?;
        let checksum = Some(checksum_of(&syncs)?);
        Ok(Self { format_version: FORMAT_VERSION, id, checksum, reverts, syncs })
    }

    /// Reads a plan document. One that was edited is refused: nobody reviewed those changes, and no
    /// guardrail saw those counts.
    pub fn read(mut json: impl Read) -> Result<Self> {
        Self::read_from(&mut json)
    }

    /// Not generic, so that the code that parses a plan is compiled only once.
    fn read_from(json: &mut dyn Read) -> Result<Self> {
        let unreadable = |cause: &dyn std::fmt::Display| {
            Error::new(format!("this cannot be read as a plan document: {cause}"))
                .hint("write one with `plan --out FILE`")
        };
        let mut start = Vec::new();
        json.take(64).read_to_end(&mut start).map_err(|cause| unreadable(&cause))?;
        if let Some(version) = stated_version(&start)
            && version != FORMAT_VERSION
        {
            return Err(Error::new(format!(
                "the plan has format {version}; this rowplan reads format {FORMAT_VERSION}"
            ))
            .hint("upgrade rowplan, or plan again"));
        }
        let json = BufReader::with_capacity(1 << 16, start.chain(json));
        let mut plan: Plan = serde_json::from_reader(json).map_err(|cause| unreadable(&cause))?;
        let checksum = checksum_of(&plan.syncs)?;
        let has_right_checksum = match &plan.checksum {
            Some(stated) => *stated == checksum,
            // The release that wrote no checksum wrote no `learned` either.
            None => plan.syncs.iter().all(|sync| sync.learned.is_none()),
        };
        if id_of(&plan.syncs, plan.reverts.as_ref())? != plan.id || !has_right_checksum {
            return Err(Error::new(format!("plan {} was edited after it was made", plan.id))
                .hint("change the source or the config instead, and plan again"));
        }
        plan.syncs.iter_mut().for_each(SyncPlan::recount);
        Ok(plan)
    }
}

/// The format version at the `start` of a document. It is read first, because a document of another
/// version may not parse.
fn stated_version(start: &[u8]) -> Option<u32> {
    let start = String::from_utf8_lossy(start);
    let (_, rest) = start.split_once("\"format_version\"")?;
    rest.split([',', '}']).next()?.trim_start().strip_prefix(':')?.trim().parse().ok()
}

/// Hashes the counts that guardrails use. They are not part of the plan's id, because a held plan must keep
/// its id while people add records to the table.
fn checksum_of(syncs: &[SyncPlan]) -> Result<String> {
    let mut hasher = blake3::Hasher::new();
    for sync in syncs {
        let doubts = sync.problems_of(Severity::Doubt).count();
        let verdict =
            (&sync.basis, sync.cost, &sync.new_options, &sync.learned, doubts, sync.shortfall());
        serde_json::to_writer(&mut buffered(&mut hasher), &verdict)
            .map_err(|cause| Error::new(format!("cannot hash the plan: {cause}")))?;
    }
    Ok(hasher.finalize().to_hex()[..16].to_owned())
}

/// Hashes the changes. Field names and row numbers are left out, because they can change while the changes do not.
fn id_of(syncs: &[SyncPlan], reverts: Option<&RunId>) -> Result<PlanId> {
    let hash = || -> io::Result<blake3::Hash> {
        let mut hasher = blake3::Hasher::new();
        let mut out = buffered(&mut hasher);
        serde_json::to_writer(&mut out, &reverts)?;
        for sync in syncs {
            serde_json::to_writer(&mut out, &(&sync.name, &sync.follows, &sync.steps))?;
            if let Some(target) = &sync.destination {
                serde_json::to_writer(&mut out, &target.address)?;
                for table in &target.tables {
                    let view = table.view.as_ref().map(|view| view.id);
                    serde_json::to_writer(&mut out, &(table.table.id, &table.key, view))?;
                }
            }
            for op in &sync.changes {
                serde_json::to_writer(
                    &mut out,
                    &(op.id, op.table, &op.key, op.origin, &op.casts, &op.change),
                )?;
            }
        }
        out.into_inner().map_err(io::IntoInnerError::into_error)?;
        Ok(hasher.finalize())
    };
    let hash = hash().map_err(|cause| Error::new(format!("cannot hash the plan: {cause}")))?;
    Ok(hash.to_hex()[..10].into())
}

/// The one type of writer that plans are serialised to, so that the code that does so is compiled only once.
pub fn buffered(out: &mut dyn Write) -> BufWriter<&mut dyn Write> {
    BufWriter::with_capacity(1 << 16, out)
}
