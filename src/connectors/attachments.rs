//! Local files that rows name as attachments. A path or a symlink that leads out of the
//! attachments' folder is refused.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::model::{File, FileSource};

/// Describes the file at `path` under `folder` by its name, size and hash. The error is a clause
/// that completes the message "holds `x`, …".
pub fn inspect_file(folder: &Path, path: &str, max_bytes: u64) -> Result<File, String> {
    let (real_path, size) = resolve_inside(folder, path)?;
    if size > max_bytes {
        return Err(format!(
            "which is larger than the {} MB that can be uploaded; give a URL",
            max_bytes >> 20
        ));
    }
    let hash = blake3::hash(&std::fs::read(real_path).map_err(|cause| unreadable(folder, &cause))?);
    Ok(File {
        name: Path::new(path).file_name().unwrap_or_default().to_string_lossy().into_owned(),
        size: Some(size),
        source: Some(FileSource::Local { path: path.to_owned(), hash: hash.to_string() }),
        ..File::default()
    })
}

/// Reads the file. Fails if it no longer has the `hash` that it had when the plan was made.
pub fn load_file(folder: &Path, path: &str, hash: &str) -> Result<Vec<u8>> {
    let bytes = resolve_inside(folder, path)
        .and_then(|(real_path, _)| {
            std::fs::read(real_path).map_err(|cause| unreadable(folder, &cause))
        })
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

/// The real path and the size of the file. Fails unless it is a file inside `folder`, and not
/// empty.
fn resolve_inside(folder: &Path, path: &str) -> Result<(PathBuf, u64), String> {
    let canonical = |path: &Path| path.canonicalize().map_err(|cause| unreadable(folder, &cause));
    let real_path = canonical(&folder.join(path))?;
    if !real_path.starts_with(canonical(folder)?) {
        return Err(format!("which leads out of {}", folder.display()));
    }
    match real_path.metadata().map_err(|cause| unreadable(folder, &cause))? {
        metadata if !metadata.is_file() => Err("which is not a file".to_owned()),
        metadata if metadata.len() == 0 => Err("which is an empty file".to_owned()),
        metadata => Ok((real_path, metadata.len())),
    }
}

fn unreadable(folder: &Path, cause: &std::io::Error) -> String {
    format!("which cannot be read in {} ({cause})", folder.display())
}
