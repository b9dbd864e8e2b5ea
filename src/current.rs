//! The table as it is now.

use std::collections::{HashMap, HashSet};

use futures_util::TryStreamExt;

use crate::destination::{Destination, Query, Select};
use crate::error::Result;
use crate::model::{Cells, FieldId, Key, Record, RecordId, Table, TargetTable, ViewId};

/// Every record, with only `fields`. Reports how many have been read so far.
pub async fn all(
    destination: &dyn Destination,
    table: &Table,
    fields: &[FieldId],
    progress: impl Fn(usize),
) -> Result<Vec<Record>> {
    let mut pages = destination.read(Query { table, select: Select::All, view: None, fields });
    let mut records = Vec::new();
    while let Some(page) = pages.try_next().await? {
        records.extend(page);
        progress(records.len());
    }
    Ok(records)
}

/// The records in the target's view; `None` if it has no view.
pub async fn in_view(
    destination: &dyn Destination,
    target: &TargetTable,
) -> Result<Option<HashSet<RecordId>>> {
    let Some(view) = &target.view else { return Ok(None) };
    // No field is needed, but asking for none gives all.
    let query = Query {
        table: &target.table,
        select: Select::All,
        view: Some(view.id),
        fields: &target.key.fields,
    };
    Ok(Some(destination.read_all(query).await?.into_iter().map(|record| record.id).collect()))
}

/// The writable cells of the selected records.
pub async fn whole(
    destination: &dyn Destination,
    table: &Table,
    select: Select<'_>,
    view: Option<ViewId>,
) -> Result<HashMap<RecordId, Cells>> {
    let records =
        destination.read_all(Query { table, select, view, fields: &table.writable_ids() }).await?;
    Ok(records.into_iter().map(|record| (record.id, record.cells)).collect())
}

/// The whole records that hold each of `keys`, by the key's [`resembling`] form.
///
/// [`resembling`]: crate::model::Identity::resembling
pub async fn holders(
    destination: &dyn Destination,
    target: &TargetTable,
    keys: &[Key],
) -> Result<HashMap<Key, Vec<Record>>> {
    let select = Select::Keys(&target.key.fields, keys);
    let mut holders: HashMap<Key, Vec<Record>> = HashMap::new();
    for (id, cells) in whole(destination, &target.table, select, None).await? {
        let key = target.key.resembling(&target.key.key_of(&cells));
        if !key.is_blank() {
            holders.entry(key).or_default().push(Record { id, cells });
        }
    }
    Ok(holders)
}
