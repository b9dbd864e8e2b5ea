//! The table as it is now.

use std::collections::{HashMap, HashSet};

use futures_util::TryStreamExt;
use indexmap::IndexSet;

use crate::destination::{Destination, Query, Select};
use crate::error::Result;
use crate::model::{
    Cells, FieldId, Key, Record, RecordId, Ref, Schema, Table, TargetTable, ViewId,
};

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

/// The ids of the selected records.
pub async fn ids(
    destination: &dyn Destination,
    table: &Table,
    select: Select<'_>,
    view: Option<ViewId>,
) -> Result<HashSet<RecordId>> {
    // No field is needed, but asking for none gives all.
    let fields: Vec<FieldId> = table.fields.iter().take(1).map(|field| field.id).collect();
    Ok(destination
        .read_all(Query { table, select, view, fields: &fields })
        .await?
        .into_iter()
        .map(|it| it.id)
        .collect())
}

/// The writable cells, and those of the key, of the selected records.
pub async fn whole(
    destination: &dyn Destination,
    target: &TargetTable,
    select: Select<'_>,
    view: Option<ViewId>,
) -> Result<HashMap<RecordId, Cells>> {
    let fields: IndexSet<FieldId> =
        target.table.writable_ids().into_iter().chain(target.key.fields.iter().copied()).collect();
    let query = Query { table: &target.table, select, view, fields: &Vec::from_iter(fields) };
    Ok(destination
        .read_all(query)
        .await?
        .into_iter()
        .map(|record| (record.id, record.cells))
        .collect())
}

/// The whole records that hold each of `keys`, by the key's [`resembling`] form.
///
/// [`resembling`]: crate::model::Identity::resembling
pub async fn holders(
    destination: &dyn Destination,
    schema: &Schema,
    target: &TargetTable,
    keys: &[Key],
) -> Result<HashMap<Key, Vec<Record>>> {
    let found = match linked_back(destination, schema, target, keys).await? {
        Some(ids) => whole(destination, target, Select::Ids(&ids), None).await?,
        None => whole(destination, target, Select::Keys(&target.key.fields, keys), None).await?,
    };
    let mut holders: HashMap<Key, Vec<Record>> = HashMap::new();
    for (id, cells) in found {
        let key = target.key.resembling(&target.key.key_of(&cells));
        if !key.is_blank() {
            holders.entry(key).or_default().push(Record { id, cells });
        }
    }
    Ok(holders)
}

/// A filter cannot test which record a link leads to. So where the key holds a link, the candidates
/// are the records that its targets link back to.
async fn linked_back(
    destination: &dyn Destination,
    schema: &Schema,
    target: &TargetTable,
    keys: &[Key],
) -> Result<Option<Vec<RecordId>>> {
    let link = target.key.fields.iter().enumerate().find_map(|(part, field)| {
        let linked = target.table.field(*field)?.details.linked?;
        Some((part, schema.table(linked.table)?, linked.inverse?))
    });
    let Some((part, table, inverse)) = link else { return Ok(None) };
    let targets = keys.iter().filter_map(|key| key.parts().get(part)?.links().find_map(Ref::id));
    let targets: Vec<RecordId> = targets.collect::<IndexSet<_>>().into_iter().cloned().collect();
    let records = destination
        .read_all(Query { table, select: Select::Ids(&targets), view: None, fields: &[inverse] })
        .await?;
    let back: IndexSet<&RecordId> =
        records.iter().flat_map(|record| record.cells.links()).filter_map(Ref::id).collect();
    Ok(Some(back.into_iter().cloned().collect()))
}
