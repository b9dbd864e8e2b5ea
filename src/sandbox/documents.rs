//! Everything that a sandbox keeps besides Airtable's records, as JSON documents under paths.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use serde_json::Value as Json;

#[derive(Default)]
pub struct Documents {
    pub all: BTreeMap<String, Json>,
    /// The paths of the documents that were set or removed since the store last saved.
    pub dirty: BTreeSet<String>,
}

impl Documents {
    pub fn get(&self, path: &str) -> Option<&Json> {
        self.all.get(path)
    }

    pub fn set(&mut self, path: String, document: Json) {
        self.dirty.insert(path.clone());
        self.all.insert(path, document);
    }

    pub fn remove(&mut self, path: &str) -> Option<Json> {
        self.dirty.insert(path.to_owned());
        self.all.remove(path)
    }

    /// The documents whose path starts with `folder`, in order of path, beginning at the path `{folder}{from}`.
    pub fn under<'a>(
        &'a self,
        folder: &str,
        from: &str,
    ) -> impl Iterator<Item = (&'a String, &'a Json)> + use<'a> {
        let (start, folder) = (Bound::Included(format!("{folder}{from}")), folder.to_owned());
        self.all
            .range((start, Bound::Unbounded))
            .take_while(move |(path, _)| path.starts_with(&folder))
    }

    /// Removes and returns the documents whose path starts with `folder`.
    pub fn take(&mut self, folder: &str) -> Vec<Json> {
        let paths: Vec<String> = self.under(folder, "").map(|(path, _)| path.clone()).collect();
        paths.iter().filter_map(|path| self.remove(path)).collect()
    }
}
