//! Local files that rows name as attachments. No path or symlink leads out of their folder.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::model::{File, FileSource};

/// The file at `path` under `folder`, by its size and hash. The error completes "holds `x`, …".
pub fn inspect_file(folder: &Path, path: &str, most_bytes: u64) -> Result<File, String> {
    let (found, size) = confine(folder, path)?;
    if size > most_bytes {
        return Err(format!(
            "which is larger than the {} MB that can be uploaded; give a URL",
            most_bytes >> 20
        ));
    }
    let hash = blake3::hash(&std::fs::read(found).map_err(|cause| unreadable(folder, &cause))?);
    Ok(File {
        name: Path::new(path).file_name().unwrap_or_default().to_string_lossy().into_owned(),
        size: Some(size),
        source: Some(FileSource::Local { path: path.to_owned(), hash: hash.to_string() }),
        ..File::default()
    })
}

/// The file's bytes, provided that they are still those that were planned.
pub fn load_file(folder: &Path, path: &str, hash: &str) -> Result<Vec<u8>> {
    let bytes = confine(folder, path)
        .and_then(|(found, _)| std::fs::read(found).map_err(|cause| unreadable(folder, &cause)))
        .map_err(|reason| {
            Error::new(format!("cannot upload `{path}`, {reason}")).hint("plan again")
        })?;
    if blake3::hash(&bytes).to_string() != hash {
        return Err(
            Error::new(format!("`{path}` has changed since the plan was made")).hint("plan again")
        );
    }
    Ok(bytes)
}

fn confine(folder: &Path, path: &str) -> Result<(PathBuf, u64), String> {
    let real = |path: &Path| path.canonicalize().map_err(|cause| unreadable(folder, &cause));
    let found = real(&folder.join(path))?;
    if !found.starts_with(real(folder)?) {
        return Err(format!("which leads out of {}", folder.display()));
    }
    match found.metadata().map_err(|cause| unreadable(folder, &cause))? {
        metadata if !metadata.is_file() => Err("which is not a file".to_owned()),
        metadata if metadata.len() == 0 => Err("which is an empty file".to_owned()),
        metadata => Ok((found, metadata.len())),
    }
}

fn unreadable(folder: &Path, cause: &std::io::Error) -> String {
    format!("which cannot be read in {} ({cause})", folder.display())
}
