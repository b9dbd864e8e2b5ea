//! Files and folders that only their owner can read.

use std::fs::{DirBuilder, File, OpenOptions};
use std::path::Path;

use crate::error::{Error, Result};

/// Creates the folder if it is missing, hidden from git. An existing folder is left as it is.
pub fn folder(path: &Path) -> Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).map_err(|cause| Error::file("create", path, &cause))?;
    let ignore = path.join(".gitignore");
    std::io::Write::write_all(&mut replace(&ignore)?, b"*\n")
        .map_err(|cause| Error::file("write", &ignore, &cause))
}

/// Opens the file with its content kept, creating it if it is missing.
pub fn open(path: &Path) -> Result<File> {
    open_with(OpenOptions::new().read(true).write(true).create(true).truncate(false), path)
}

/// Creates the file if it is missing, and never opens one that exists: closing any handle to a
/// database would drop the locks that SQLite holds on it in this process.
pub fn touch(path: &Path) -> Result<()> {
    if path.exists() { Ok(()) } else { open(path).map(drop) }
}

/// Opens the file empty.
pub fn replace(path: &Path) -> Result<File> {
    open_with(OpenOptions::new().write(true).create(true).truncate(true), path)
}

fn open_with(options: &mut OpenOptions, path: &Path) -> Result<File> {
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(options, 0o600);
    options.open(path).map_err(|cause| Error::file("write", path, &cause))
}
