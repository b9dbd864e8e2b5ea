//! File locks, which allow one writer per base for each user of a machine. The operating system releases a
//! lock when its process ends.

use std::fs::{File, TryLockError};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::model::{Address, Event, Events};
use crate::private;

/// A locked file. Its content describes the holder, for those who wait.
pub struct Lock {
    file: File,
    pub was_waited_for: bool,
}

impl Lock {
    /// Takes the base's lock. While another process holds it, reports that process and waits. A base that is
    /// not `shared` exists only in the `state` folder, so its lock file is there too.
    pub async fn of_base(
        address: &Address,
        shared: bool,
        state: &Path,
        command: &str,
        events: &Events,
    ) -> Result<Self> {
        let name = format!(
            "{}{}.lock",
            &blake3::hash(address.server.as_bytes()).to_hex()[..8],
            address.base
        );
        let folder = if shared { user_folder() } else { None };
        let path = folder.unwrap_or_else(|| state.to_owned()).join(name);
        let lock = Self::take(&path, |holder| {
            let holder = if holder.is_empty() { "another rowplan" } else { holder };
            events(Event::Waiting {
                reason: format!("{address} is in use by {holder}"),
                time: None,
            });
        })
        .await?;

        let state = std::path::absolute(state).unwrap_or_else(|_| state.to_owned());
        let process = std::process::id();
        let now = jiff::Timestamp::now();
        let holder = format!(
            "`{command}` in process {process}, since {now:.0}, with state in {}",
            state.display()
        );
        lock.describe(&holder).map_err(|cause| Error::file("write", &path, &cause))?;
        Ok(lock)
    }

    /// Locks the file at `path`. If that takes a wait, calls `waiting` once, with the holder's description.
    pub async fn take(path: &Path, waiting: impl Fn(&str)) -> Result<Self> {
        let mut lock = Self { file: private::open(path)?, was_waited_for: false };
        loop {
            match lock.file.try_lock() {
                Ok(()) => return Ok(lock),
                Err(TryLockError::Error(cause)) => return Err(Error::file("lock", path, &cause)),
                Err(TryLockError::WouldBlock) => {}
            }
            // The holder writes its text just after it takes the lock.
            tokio::time::sleep(Duration::from_millis(50)).await;
            if !lock.was_waited_for {
                lock.was_waited_for = true;
                waiting(&std::fs::read_to_string(path).unwrap_or_default());
            }
        }
    }

    /// The description of the holder of the lock at `path`. `None` if nobody holds it.
    pub fn holder(path: &Path) -> Option<String> {
        let file = File::open(path).ok()?;
        let is_held = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        is_held.then(|| io::read_to_string(file).unwrap_or_default())
    }

    /// Replaces the holder's description.
    pub fn describe(&self, text: &str) -> io::Result<()> {
        let mut file = &self.file;
        file.rewind()?;
        file.write_all(text.as_bytes())?;
        file.set_len(text.len() as u64)
    }
}

/// The folder for files that all of a user's configs share. It is under the home folder, because the XDG
/// variables can differ between a shell and cron. `None` if there is no writable home, as in some containers.
pub fn user_folder() -> Option<PathBuf> {
    let folder = std::env::home_dir()?.join(".local/state/rowplan");
    private::folder(&folder).ok().map(|()| folder)
}
