//! The bytes of attachments that runs have removed.

use rusqlite::{OptionalExtension, params};

use super::Journal;
use crate::error::Result;

impl Journal {
    /// Saves an attachment's bytes, and returns their hash. Attachments with the same bytes share one copy.
    pub fn save_file(&self, attachment: &str, bytes: &[u8]) -> Result<String> {
        let hash = blake3::hash(bytes).to_string();
        self.database.write(|db| {
            db.execute("INSERT OR IGNORE INTO files VALUES (?, ?)", params![hash, bytes])?;
            db.execute(
                "REPLACE INTO saved_attachments VALUES (?, ?, datetime())",
                [attachment, &hash],
            )
        })?;
        Ok(hash)
    }

    /// The hash of the attachment's bytes, if they are saved. Also marks them as just used, so that pruning
    /// keeps them for as long as the current run.
    pub fn saved_hash(&self, attachment: &str) -> Result<Option<String>> {
        let touch =
            "UPDATE saved_attachments SET saved_at = datetime() WHERE id = ? RETURNING hash";
        self.database.write(|db| db.query_row(touch, [attachment], |row| row.get(0)).optional())
    }

    pub fn saved_file(&self, hash: &str) -> Result<Option<Vec<u8>>> {
        self.database.read(|db| {
            db.query_row("SELECT bytes FROM files WHERE hash = ?", [hash], |row| row.get(0))
                .optional()
        })
    }
}
