//! Saves the files, comments and links that an op removes, so that a revert can restore them.

use std::collections::HashMap;

use futures_util::{StreamExt, TryStreamExt, stream};
use indexmap::IndexSet;

use super::SyncContext;
use crate::connectors::Download;
use crate::error::{Error, Result};
use crate::model::{
    Belongings, Cells, Change, Entry, File, FileSource, Record, RecordId, State, TargetTable, Value,
};

const DOWNLOADS_AT_ONCE: usize = 6;
const LISTS_AT_ONCE: usize = 4;

/// Adds to each delete its record's comments and inbound links. Also marks a comment op as unneeded if the
/// record has that comment already.
pub async fn belongings(
    context: &SyncContext<'_>,
    target: &TargetTable,
    records: &HashMap<RecordId, Record>,
    entries: &mut [Entry],
) -> Result<()> {
    let own_writes = &context.own_writes;
    let sending =
        entries.iter().filter(|entry| entry.state == State::Sending).filter_map(Entry::record);
    let mut lists = Vec::new();
    for record in sending.collect::<IndexSet<_>>().into_iter().filter_map(|id| records.get(id)) {
        // Listing costs a call for each record, so an earlier list is reused unless the count has changed.
        let listed = own_writes.comment_count(&record.id);
        if record.comments.map_or(listed.is_none(), |count| count != listed.unwrap_or(0)) {
            lists.push(async move {
                let comments = context.destination().comments(&target.table, &record.id).await?;
                own_writes.note_comments(&record.id, comments);
                Ok::<_, Error>(())
            });
        }
    }
    stream::iter(lists).buffer_unordered(LISTS_AT_ONCE).try_collect::<()>().await?;
    for entry in entries.iter_mut().filter(|entry| entry.state == State::Sending) {
        let found = entry
            .record()
            .map(|id| own_writes.belongings(id))
            .filter(|belongings| *belongings != Belongings::default());
        let is_unreadable = entry.record().is_some_and(|id| own_writes.has_unreadable_comments(id));
        let counted = entry
            .record()
            .and_then(|id| records.get(id)?.comments.max(own_writes.comment_count(id)));
        let has_new_comment = entry.op.comments_seen.is_some_and(|seen| counted > Some(seen));
        match &mut entry.op.change {
            Change::Delete { .. } if has_new_comment => {
                entry.state = State::Conflict;
                entry.reason = Some("someone commented on it after the plan was made".to_owned());
            }
            Change::Delete { .. } if is_unreadable && !context.may_lose() => {
                refuse(entry, "comments that the token may not read")
            }
            Change::Delete { belongings, .. } => *belongings = found.map(Box::new),
            Change::Comment { text, .. }
                if found
                    .iter()
                    .flat_map(|belongings| &belongings.comments)
                    .any(|comment| comment.text == *text) =>
            {
                entry.state = State::Unneeded
            }
            _ => {}
        }
    }
    Ok(())
}

/// Makes the entry a conflict, because it would destroy `lost` for good and the plan did not warn of that.
fn refuse(entry: &mut Entry, lost: &str) {
    entry.state = State::Conflict;
    entry.reason =
        Some(format!("no revert could bring back its {lost}, and the plan did not warn of that"));
}

/// Gives each file that the entries are about to remove a source from which a revert can restore it.
pub async fn removed_files(context: &SyncContext<'_>, entries: &mut [Entry]) -> Result<()> {
    let has_files = |entry: &&mut Entry| {
        let cells = entry.op.change.before().into_iter().flat_map(Cells::iter);
        entry.state == State::Sending && cells.flat_map(|(_, value)| value.files()).next().is_some()
    };
    let tasks: Vec<_> =
        entries.iter_mut().filter(has_files).map(|entry| save_files(context, entry)).collect();
    stream::iter(tasks).buffer_unordered(DOWNLOADS_AT_ONCE).try_collect().await
}

async fn save_files(context: &SyncContext<'_>, entry: &mut Entry) -> Result<()> {
    let (cells, kept) = match &mut entry.op.change {
        Change::Update { before, after, .. } => (before, &*after),
        Change::Delete { seen, .. } => (seen, Cells::none()),
        _ => return Ok(()),
    };
    let mut too_large = None;
    for (field, value) in cells.clone().filter(|_, value| value.files().next().is_some()).iter() {
        let mut files = Vec::new();
        for file in value.files() {
            let mut source = None;
            if !kept.value(field).files().any(|kept| kept == file) {
                match save_file(context, file).await? {
                    Saved::As(saved) => source = Some(saved),
                    Saved::TooLarge => too_large = Some(file.name.clone()),
                    Saved::Gone => {}
                }
            }
            files.push(Value::from(File { source, ..file.clone() }));
        }
        cells.set(field, Value::set(files));
    }
    if let Some(name) = too_large
        && !context.may_lose()
    {
        refuse(entry, &format!("file {name}"));
    }
    Ok(())
}

/// The result of trying to save a file before it is removed.
enum Saved {
    As(FileSource),
    TooLarge,
    Gone,
}

async fn save_file(context: &SyncContext<'_>, file: &File) -> Result<Saved> {
    let store = context.store();
    let id = file.id.as_deref().unwrap_or_default();
    if let Some(hash) = store.journal.saved_hash(id)? {
        return Ok(Saved::As(FileSource::Saved(hash)));
    }
    Ok(match context.destination().download(file).await? {
        Download::Bytes(bytes) => {
            Saved::As(FileSource::Saved(store.journal.save_file(id, &bytes)?))
        }
        Download::Pending(url) => Saved::As(FileSource::Url(url)),
        Download::TooLarge => Saved::TooLarge,
        Download::Gone => Saved::Gone,
    })
}
