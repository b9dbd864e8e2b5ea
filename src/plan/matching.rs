//! Pairs rows with records by key, and refuses to guess.

use std::collections::HashMap;

use indexmap::IndexMap;

use crate::error::Error;
use crate::mapping::DesiredRow;
use crate::model::{Identity, Key, Record};
use crate::text::{count, list};

#[derive(Debug, Default)]
pub struct Matching {
    /// Each row, in the source's order, with the record that it names.
    pub pairs: Vec<(DesiredRow, Option<Record>)>,
    /// The records that no row names, ordered by key.
    pub missing: Vec<(Key, Record)>,
    /// How many records have a blank key part. They are never touched.
    pub keyless: usize,
}

impl Matching {
    /// Fails where a key is shared, or would match but for letter case: either could be right.
    pub fn new(
        rows: Vec<DesiredRow>,
        records: Vec<Record>,
        identity: &Identity,
    ) -> Result<Self, Vec<Error>> {
        let total = records.len();
        let keyed = records.into_iter().map(|record| (identity.key_of(&record.cells), record));
        let keyed: Vec<(Key, Record)> = keyed.filter(|(key, _)| !key.is_blank()).collect();
        let keyless = total - keyed.len();

        let trusted = |row: &DesiredRow| !row.content.as_ref().is_err_and(|it| it.key_in_doubt);
        let row_keys = rows.iter().enumerate().filter(|(_, row)| trusted(row));
        let (_, shared_rows) = index(row_keys.map(|(at, row)| (identity.matching(&row.key), at)));
        let (by_key, shared_records) =
            index(keyed.iter().map(|(key, _)| identity.matching(key)).zip(0..));
        let mut errors = Vec::new();
        errors.extend(shared(&shared_rows, "rows", "the source", |at| rows[at].number.to_string()));
        errors.extend(shared(&shared_records, "records", "the table", |at| {
            keyed[at].1.id.to_string()
        }));
        if !errors.is_empty() {
            return Err(errors);
        }

        // A row whose key is in doubt protects the record that it seems to name, but never takes
        // that record from a sound row.
        let mut unclaimed: Vec<Option<(Key, Record)>> = keyed.into_iter().map(Some).collect();
        let mut pairs: Vec<(DesiredRow, Option<Record>)> =
            rows.into_iter().map(|row| (row, None)).collect();
        for sound in [true, false] {
            for (row, record) in pairs.iter_mut().filter(|(row, _)| trusted(row) == sound) {
                let claimed =
                    by_key.get(&identity.matching(&row.key)).and_then(|at| unclaimed[*at].take());
                *record = claimed.map(|(_, record)| record);
            }
        }
        let mut missing: Vec<(Key, Record)> = unclaimed.into_iter().flatten().collect();
        missing.sort_unstable_by(|a, b| a.0.cmp(&b.0));

        let matching = Self { pairs, missing, keyless };
        match matching.near_misses(identity, by_key.keys()) {
            Some(error) => Err(vec![error]),
            None => Ok(matching),
        }
    }

    fn near_misses<'a>(
        &'a self,
        identity: &Identity,
        in_table: impl Iterator<Item = &'a Key>,
    ) -> Option<Error> {
        let new = self.pairs.iter().filter(|(row, record)| record.is_none() && row.content.is_ok());
        let mut new = new.map(|(row, _)| row).peekable();
        if identity.case.is_some() || new.peek().is_none() {
            return None;
        }
        let mut known: HashMap<Key, &Key> = HashMap::new();
        for key in in_table {
            let first = known.entry(identity.resembling(key)).or_insert(key);
            *first = key.min(*first);
        }
        let misses: Vec<String> = new
            .filter_map(|row| {
                let other = *known.entry(identity.resembling(&row.key)).or_insert(&row.key);
                (*other != row.key)
                    .then(|| format!("`{}` (row {}) and `{other}`", row.key, row.number))
            })
            .collect();
        (!misses.is_empty()).then(|| {
            Error::new(format!("keys differ only in letter case: {}", list(misses))).hint(
                "set `key_case: insensitive` if they name the same record, or `sensitive` if they do not",
            )
        })
    }
}

/// The first position of each key, and all positions of the keys that have several.
fn index(
    keys: impl Iterator<Item = (Key, usize)>,
) -> (HashMap<Key, usize>, IndexMap<Key, Vec<usize>>) {
    let mut first: HashMap<Key, usize> = HashMap::with_capacity(keys.size_hint().1.unwrap_or(0));
    let mut shared: IndexMap<Key, Vec<usize>> = IndexMap::new();
    for (key, at) in keys {
        match first.get(&key) {
            Some(earlier) => shared.entry(key).or_insert_with(|| vec![*earlier]).push(at),
            None => drop(first.insert(key, at)),
        }
    }
    (first, shared)
}

fn shared(
    keys: &IndexMap<Key, Vec<usize>>,
    holders: &str,
    place: &str,
    name: impl Fn(usize) -> String,
) -> Option<Error> {
    let describe = |(key, positions): (&Key, &Vec<usize>)| {
        format!("`{key}` ({holders} {})", list(positions.iter().map(|at| name(*at))))
    };
    (!keys.is_empty()).then(|| {
        let (number, keys) = (count(keys.len(), "duplicate key"), list(keys.iter().map(describe)));
        Error::new(format!("{place} has {number}: {keys}")).hint(format!(
            "remove the extra {holders}, or add a field to `key` that tells them apart"
        ))
    })
}
