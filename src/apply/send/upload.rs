//! The bytes of a file to upload.

use crate::apply::context::SyncContext;
use crate::connectors::load_file;
use crate::error::{Error, Result};
use crate::model::{Change, FileSource, Op};

/// The bytes that the op uploads. They are empty unless the op attaches a file.
pub fn upload_of(context: &SyncContext<'_>, op: &Op) -> Result<Vec<u8>> {
    let Change::Attach { after, .. } = &op.change else { return Ok(Vec::new()) };
    let Some((field, file)) =
        after.iter().find_map(|(field, value)| Some((field, value.files().next()?)))
    else {
        return Ok(Vec::new());
    };
    match (&file.source, context.files_dir(field)) {
        (Some(FileSource::Local { path, hash }), Some(folder)) => load_file(folder, path, hash),
        (Some(FileSource::Saved(hash)), _) => {
            context.store().journal.saved_file(hash)?.ok_or_else(|| {
                Error::new(format!("this journal does not have the file {}", file.name)).hint(
                    "revert with the journal that recorded the run; `--state` names its folder",
                )
            })
        }
        _ => Err(Error::new(format!("the config has no `files_dir` for {}", file.name))
            .hint("plan again")),
    }
}
