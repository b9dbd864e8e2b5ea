//! What servers have shown of their limits.

use super::Journal;
use crate::error::Result;
use crate::model::Address;

impl Journal {
    pub fn remember_small_batches(&self, address: &Address) -> Result<()> {
        let insert = "REPLACE INTO small_batches VALUES (?, ?, datetime())";
        self.write(|db| db.execute(insert, [&address.server, &address.base]).map(drop))
    }

    /// Forgotten after a month, because Airtable raises its limits without notice.
    pub fn needs_small_batches(&self, address: &Address) -> Result<bool> {
        let select = "SELECT 1 FROM small_batches
            WHERE server = ? AND base = ? AND learned_at > datetime('now', '-30 days')";
        self.read(|db| db.prepare(select)?.exists([&address.server, &address.base]))
    }
}
