//! Turns an entry and the server's copy of its record into what the journal keeps.

use super::own_writes::OwnWrites;
use crate::model::{Cells, Change, Entry, File, Record, State, Value};

/// The entry as done. It keeps the response, not the request: a revert compares the record with what
/// the server stored.
pub fn stored(entry: Entry, record: Record, own_writes: &OwnWrites) -> Entry {
    let (created, mut stored) = match &entry.op.change {
        Change::Create { .. } => (Some(record.id), record.cells),
        Change::Delete { .. } => (None, Cells::default()),
        change => (None, record.cells.pick(change.cells().fields())),
    };
    trace_files(&entry.op.change, &mut stored, |file| own_writes.has_seen(file));
    Entry { state: State::Done, created, stored, reason: None, ..entry }
}

/// Marks each file that `change` sent with its source, by which later plans know it. Of an upload's
/// cell only that file is kept, since other uploads go on beside it.
pub fn trace_files(change: &Change, stored: &mut Cells, is_anothers: impl Fn(&File) -> bool) {
    for (field, sent) in change.cells().iter().filter(|(_, value)| value.files().next().is_some()) {
        let before = change.before().map_or(&Value::Empty, |cells| cells.value(field));
        let is_upload = matches!(change, Change::Attach { .. });
        let mut files: Vec<File> = stored.value(field).files().cloned().collect();
        // An upload is appended, so of two with one name the last is this one.
        if is_upload {
            files.reverse();
        }
        for sent in sent.files().filter(|file| file.id.is_none()) {
            let is_new = |file: &File| {
                file.source.is_none()
                    && !before.files().any(|old| old == file)
                    && !is_anothers(file)
            };
            let by_name = files.iter().position(|file| is_new(file) && file.resembles(sent));
            if let Some(at) = by_name.or_else(|| files.iter().position(is_new)) {
                files[at].source.clone_from(&sent.source);
            }
        }
        stored.set(
            field,
            Value::set(
                files
                    .into_iter()
                    .filter(|file| !is_upload || file.source.is_some())
                    .map(Value::from),
            ),
        );
    }
}
