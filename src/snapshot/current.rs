//! Reads records as they are now: a whole table, a view, or some records by id or by key.

use std::collections::{HashMap, HashSet};

use futures_util::TryStreamExt;
use indexmap::IndexSet;

use crate::connectors::{Destination, Query};
use crate::error::Result;
use crate::model::{
    FieldId, Inbound, Key, Kind, Record, RecordId, Ref, Schema, Select, Table, TableId,
    TargetTable, ViewId,
};

/// The most records that are read by id to look up one batch of keys.
const MAX_CANDIDATES: usize = 500;

/// The query's records, in the order of their ids. Reports how many have been read so far.
pub async fn all(
    destination: &dyn Destination,
    query: Query<'_>,
    progress: impl Fn(usize),
) -> Result<Vec<Record>> {
    let mut pages = destination.read(query);
    let mut records = Vec::new();
    while let Some(page) = pages.try_next().await? {
        records.extend(page);
        progress(records.len());
    }
    records.sort_unstable_by(|a, b| a.id.cmp(&b.id));
    Ok(records)
}

/// The ids of the selected records.
pub async fn ids(
    destination: &dyn Destination,
    table: &Table,
    select: Select<'_>,
    view: Option<ViewId>,
) -> Result<HashSet<RecordId>> {
    // No field is needed, but a request for no fields returns all of them.
    let fields = table.primary_ids();
    Ok(destination
        .read_all(Query { view, ..Query::new(table, select, &fields) })
        .await?
        .into_iter()
        .map(|record| record.id)
        .collect())
}

/// The `candidates` for removal that are in the view, and some of the `others` that are in it.
///
/// Given the number of candidates in the view, `enough` returns how many others have to be found. Reading
/// stops there, so that a few deletes do not cost a read of a large view.
pub async fn in_view(
    destination: &dyn Destination,
    table: &Table,
    view: ViewId,
    candidates: &[RecordId],
    mut others: HashSet<&RecordId>,
    enough: impl Fn(usize) -> f64,
) -> Result<HashSet<RecordId>> {
    let page = destination.limits().ids_per_read;
    if others.len() < 2 * page.max(candidates.len()) {
        return ids(destination, table, Select::All, Some(view)).await;
    }
    let mut found = ids(destination, table, Select::Ids(candidates), Some(view)).await?;
    let removed = found.len();
    let fields = table.primary_ids();
    let mut pages =
        destination.read(Query { view: Some(view), ..Query::new(table, Select::All, &fields) });
    while removed > 0
        && ((found.len() - removed) as f64) < enough(removed)
        && let Some(page) = pages.try_next().await?
    {
        found.extend(page.into_iter().map(|record| record.id).filter(|id| others.remove(id)));
    }
    Ok(found)
}

/// Options for a read of whole records.
#[derive(Default, Clone, Copy)]
pub struct ReadOptions {
    pub view: Option<ViewId>,
    pub count_comments: bool,
}

/// The selected records, with their writable cells and their key cells.
pub async fn whole(
    destination: &dyn Destination,
    target: &TargetTable,
    select: Select<'_>,
    ReadOptions { view, count_comments }: ReadOptions,
) -> Result<HashMap<RecordId, Record>> {
    let fields: IndexSet<FieldId> =
        target.table.writable_ids().into_iter().chain(target.key.fields.iter().copied()).collect();
    let query = Query {
        table: &target.table,
        select,
        view,
        fields: &Vec::from_iter(fields),
        count_comments,
    };
    Ok(destination
        .read_all(query)
        .await?
        .into_iter()
        .map(|record| (record.id.clone(), record))
        .collect())
}

/// The links to each record of `table` that have no inverse field, and so show only at their source.
pub async fn inbound(
    destination: &dyn Destination,
    schema: &Schema,
    table: TableId,
) -> Result<HashMap<RecordId, Vec<Inbound>>> {
    let mut inbound: HashMap<RecordId, Vec<Inbound>> = HashMap::new();
    for other in &schema.tables {
        let fields = other.one_way_links_to(table);
        if fields.is_empty() {
            continue;
        }
        for record in destination.read_all(Query::new(other, Select::All, &fields)).await? {
            for (field, value) in record.cells.iter() {
                for id in value.links().filter_map(Ref::id) {
                    inbound.entry(id.clone()).or_default().push(Inbound {
                        table: other.id,
                        field,
                        record: record.id.clone(),
                    });
                }
            }
        }
    }
    Ok(inbound)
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
        Some(ids) => whole(destination, target, Select::Ids(&ids), ReadOptions::default()).await?,
        None => {
            whole(
                destination,
                target,
                Select::Keys(&target.key.fields, keys),
                ReadOptions::default(),
            )
            .await?
        }
    };
    let mut holders: HashMap<Key, Vec<Record>> = HashMap::new();
    for record in found.into_values() {
        let key = target.key.resembling(&target.key.key_of(&record.cells));
        if !key.is_blank() {
            holders.entry(key).or_default().push(record);
        }
    }
    Ok(holders)
}

/// The ids of the records that may have one of `keys`, if the key holds a link. `None` means that the keys
/// have to be looked up with a filter.
///
/// A filter cannot test which record a link leads to. So this reads the linked records, and returns the
/// records that they link back to.
async fn linked_back(
    destination: &dyn Destination,
    schema: &Schema,
    target: &TargetTable,
    keys: &[Key],
) -> Result<Option<Vec<RecordId>>> {
    let link = target.key.fields.iter().enumerate().find_map(|(index, field)| {
        let linked = target.table.field(*field)?.details.linked?;
        Some((index, schema.table(linked.table)?, linked.inverse?))
    });
    let Some((index, table, inverse)) = link else { return Ok(None) };
    let targets = keys.iter().filter_map(|key| key.parts().get(index)?.links().find_map(Ref::id));
    let targets: Vec<RecordId> = targets.collect::<IndexSet<_>>().into_iter().cloned().collect();
    let records =
        destination.read_all(Query::new(table, Select::Ids(&targets), &[inverse])).await?;
    let back: IndexSet<&RecordId> =
        records.iter().flat_map(|record| record.cells.links()).filter_map(Ref::id).collect();
    // If the linked records link back to very many, as a shop does to its orders, a filter on the key's
    // other fields narrows the search better.
    let has_other_field =
        target.key.fields.iter().any(|id| target.table.kind(*id) != Some(Kind::Links));
    let is_coarse = has_other_field && back.len() > MAX_CANDIDATES;
    Ok((!is_coarse).then(|| back.into_iter().cloned().collect()))
}
