//! Notices when the config, or the `.env` beside it, has changed.

use std::path::{Path, PathBuf};

pub struct ConfigWatcher {
    files: [PathBuf; 2],
    /// A hash of the files as they were last loaded.
    loaded: blake3::Hash,
    /// A hash of the files as they were last seen.
    seen: blake3::Hash,
}

impl ConfigWatcher {
    /// Call it before the config is loaded, so that no change is missed.
    pub fn new(config: &Path) -> Self {
        let files = [config.to_owned(), config.with_file_name(".env")];
        let content = hash(&files);
        Self { files, loaded: content, seen: content }
    }

    /// True once for each change. The files have to be the same at two polls in a row, since a half-written
    /// config may be valid too.
    pub fn poll(&mut self) -> bool {
        let content = hash(&self.files);
        let is_due = content == self.seen && content != self.loaded;
        self.seen = content;
        if is_due {
            self.loaded = content;
        }
        is_due
    }
}

fn hash(files: &[PathBuf]) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new();
    for file in files {
        hasher.update(&std::fs::read(file).unwrap_or_default()).update(&[0]);
    }
    hasher.finalize()
}
