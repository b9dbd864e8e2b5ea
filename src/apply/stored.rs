//! Turns an entry and the server's copy of its record into what the journal keeps.

use super::own_writes::OwnWrites;
use crate::model::{Cells, Change, Entry, File, Record, State, Value};

/// Marks the entry as done. The entry keeps the cells of the response, not of the request, because a
/// revert compares the record with what the server stored.
pub fn stored(entry: Entry, record: Record, own_writes: &OwnWrites) -> Entry {
    let (created, mut stored) = match &entry.op.change {
        Change::Create { .. } => (Some(record.id), record.cells),
        Change::Delete { .. } => (None, Cells::default()),
        change => (None, record.cells.pick(change.cells().fields())),
    };
    trace_files(&entry.op.change, &mut stored, |file| own_writes.has_seen(file));
    Entry { state: State::Done, created, stored, reason: None, ..entry }
}

/// Gives each stored file that `change` sent its source, by which later plans recognize the file.
///
/// For an upload, only the uploaded file is kept in `stored`, because other uploads to the same cell
/// may be under way. `is_from_other_op` tells which files belong to other ops.
pub fn trace_files(change: &Change, stored: &mut Cells, is_from_other_op: impl Fn(&File) -> bool) {
    for (field, sent) in change.cells().iter().filter(|(_, value)| value.files().next().is_some()) {
        let before = change.before().map_or(&Value::Empty, |cells| cells.value(field));
        let is_upload = matches!(change, Change::Attach { .. });
        let mut files: Vec<File> = stored.value(field).files().cloned().collect();
        // An upload is appended, so if two files have the same name, the last is the uploaded one.
        if is_upload {
            files.reverse();
        }
        for sent in sent.files().filter(|file| file.id.is_none()) {
            let is_new = |file: &File| {
                file.source.is_none()
                    && !before.files().any(|old| old == file)
                    && !is_from_other_op(file)
            };
            let by_name = files.iter().position(|file| is_new(file) && file.resembles(sent));
            if let Some(index) = by_name.or_else(|| files.iter().position(is_new)) {
                files[index].source.clone_from(&sent.source);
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
