//! Serves the reads that the planner asks for once it has its snapshot.

use std::collections::HashSet;
use std::sync::Arc;

use super::file_check::BETWEEN_READS;
use super::{SourceHandle, current};
use crate::error::Result;
use crate::mapping::Desired;
use crate::model::{Event, Op, Phase, RecordId};
use crate::planner::{Read, ReadResult, RemovalFacts, min_records_for_removal};
use crate::session::{Connection, Session};
use crate::spec::SyncSpec;

pub struct Reader<'a> {
    session: &'a Session,
    /// One for each sync of the snapshot, in order.
    syncs: Vec<(&'a Connection, Arc<SyncSpec>)>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(session: &'a Session) -> Self {
        Self { session, syncs: Vec::new() }
    }

    pub(super) fn add(&mut self, connection: &'a Connection, spec: Arc<SyncSpec>) {
        self.syncs.push((connection, spec));
    }

    /// Only a failure of the store is an error here. Any other is in the result, and blocks one sync.
    pub async fn read(&self, read: Read<'_>) -> Result<ReadResult> {
        Ok(match read {
            Read::View { sync, candidates, others } => {
                ReadResult::View { sync, in_view: self.view(sync, &candidates, others).await? }
            }
            Read::SourceAgain { sync } => ReadResult::SourceAgain {
                sync,
                desired: self.source_again(sync).await.map(Box::new),
            },
            Read::Removals { sync, deletes, commented } => ReadResult::Removals {
                sync,
                facts: self.removal_facts(sync, &deletes, commented).await?,
            },
        })
    }

    async fn view(
        &self,
        sync: usize,
        candidates: &[RecordId],
        others: HashSet<&RecordId>,
    ) -> Result<Result<HashSet<RecordId>>> {
        let (connection, spec) = &self.syncs[sync];
        let Some(view) = &spec.target.view else { return Ok(Ok(HashSet::new())) };
        let shrinkage = self.session.workspace.store.history.shrinkage(connection.number)?;
        let enough = |removed| min_records_for_removal(removed, &spec.guardrails, shrinkage);
        Ok(current::in_view(
            &*connection.destination,
            &spec.target.table,
            view.id,
            candidates,
            others,
            enough,
        )
        .await)
    }

    /// Releases the session's locks, since the source may be slow.
    async fn source_again(&self, sync: usize) -> Result<Desired> {
        let (connection, spec) = &self.syncs[sync];
        self.session.unlock();
        self.session.workspace.report(Event::Phase(Phase::ReadingSource));
        tokio::time::sleep(BETWEEN_READS).await;
        SourceHandle::default().desired(self.session, connection, spec).await
    }

    async fn removal_facts(
        &self,
        sync: usize,
        deletes: &[&Op],
        commented: Option<&RecordId>,
    ) -> Result<RemovalFacts> {
        let (connection, spec) = &self.syncs[sync];
        let can_read_comments = match commented {
            Some(record) => connection
                .destination
                .comments(&spec.target.table, record)
                .await
                .map(|comments| comments.is_some()),
            None => Ok(true),
        };
        let history = &self.session.workspace.store.history;
        let recreated = if deletes.is_empty() {
            Vec::new()
        } else {
            history.recreated(connection.number, connection.address(), deletes)?
        };
        Ok(RemovalFacts {
            shrinkage: history.shrinkage(connection.number)?,
            can_read_comments,
            recreated,
        })
    }
}
