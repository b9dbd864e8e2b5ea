//! Turns the names in link cells into records, new ones included.

use std::collections::HashMap;
use std::sync::Arc;

use super::FailedSync;
use super::candidate::{CandidateRecord, Creator, RowMatch};
use super::directory::{Directories, Directory, Found};
use super::draft::Draft;
use crate::error::Error;
use crate::mapping::split;
use crate::model::{OpId, Ref, Severity, Value};
use crate::spec::{LinkRule, Rule};
use crate::text::clip;

/// The stage of matching, which decides what happens to a linked name that no record has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Its row waits: another row may yet create the record.
    Wait,
    /// The record is created, if the field allows that.
    Create,
    /// The record is created if the field allows that. Otherwise the row is invalid.
    Last,
}

/// Resolves the links in the keys of a sync's pending rows. Returns the rows that can now be matched.
pub fn resolve_keys(draft: &mut Draft, sync: usize, stage: Stage) -> Vec<usize> {
    let sync_draft = &draft.syncs[sync];
    let spec = Arc::clone(&sync_draft.spec);
    let key = sync_draft.matcher.identity.fields.clone();
    let mut ready: Vec<usize> = (0..sync_draft.row_matches.len())
        .filter(|row| sync_draft.row_matches[*row] == RowMatch::Pending)
        .collect();
    for (rule, link) in links_of(&spec.rules).filter(|(rule, _)| key.contains(&rule.field.id)) {
        if ready.is_empty() {
            break;
        }
        let directory = &mut Directory::of(draft, link, false);
        let mut still_ready = Vec::with_capacity(ready.len());
        for row in ready {
            match resolve(draft, sync, row, rule, link, directory, stage) {
                Ok(()) => {}
                Err(reason) if stage == Stage::Last => {
                    draft.syncs[sync].desired.rows[row].leave_out(Severity::Invalid, reason, true)
                }
                // The row stays pending until a later round.
                Err(_) => continue,
            }
            still_ready.push(row);
        }
        ready = still_ready;
    }
    ready
}

/// Resolves every other link that will be written, and leaves out the rows whose links lead nowhere.
pub fn resolve_all(draft: &mut Draft) -> Directories {
    let mut directories = Directories::new();
    for sync in 0..draft.syncs.len() {
        let spec = Arc::clone(&draft.syncs[sync].spec);
        for (rule, link) in links_of(&spec.rules) {
            let directory =
                directories.entry(link.by.id).or_insert_with(|| Directory::of(draft, link, true));
            for row in 0..draft.syncs[sync].row_matches.len() {
                let sync_draft = &draft.syncs[sync];
                if !sync_draft
                    .wanted(row, draft.pool(sync_draft))
                    .any(|(field, _)| field == rule.field.id)
                {
                    continue;
                }
                if let Err(reason) = resolve(draft, sync, row, rule, link, directory, Stage::Last) {
                    draft.syncs[sync].desired.rows[row].leave_out(Severity::Invalid, reason, false);
                }
            }
        }
    }
    leave_out_dependants(draft);
    directories
}

fn links_of(rules: &[Rule]) -> impl Iterator<Item = (&Rule, &LinkRule)> {
    rules.iter().filter_map(|rule| Some((rule, rule.link.as_ref()?)))
}

/// Replaces the names in one cell by links, or says why it cannot.
fn resolve(
    draft: &mut Draft,
    sync: usize,
    row: usize,
    rule: &Rule,
    link: &LinkRule,
    directory: &mut Directory,
    stage: Stage,
) -> Result<(), String> {
    let desired = &draft.syncs[sync].desired.rows[row];
    let may_create = rule.creates_missing() && stage != Stage::Wait && desired.is_valid();
    let Some(cell) = desired.cells.get(rule.field.id).filter(|cell| !cell.is_empty()) else {
        return Ok(());
    };
    let field = &rule.field.name;
    let table = &link.table.name;
    let by = &link.by.name;
    let mut links = Vec::new();
    for name in names_in(cell, rule, link, directory)? {
        let found = match name.links().next() {
            Some(record) if directory.is_deleted(record) => Found::Deleted,
            Some(_) => Found::One(name.clone()),
            None => directory.find(&name),
        };
        let complaint = match found {
            Found::One(link) => {
                links.push(link);
                continue;
            }
            Found::Several(number) => format!("{number} records of {table} have that {by}"),
            Found::Deleted => format!("this plan deletes or renames that record of {table}"),
            Found::LeftOut(row) => format!("its row for {table}, row {row}, is left out"),
            Found::Nothing | Found::Awaited
                if stage == Stage::Last && block_for_failed_sync(draft, sync, link) =>
            {
                String::new()
            }
            Found::Nothing
                if may_create
                    && !name.as_text().is_some_and(|text| rule.dialect.is_record_id(text)) =>
            {
                links.push(create_missing(draft, sync, link, directory, &name));
                continue;
            }
            Found::Nothing | Found::Awaited => format!("no record of {table} has that {by}"),
        };
        return Err(format!("{field} links to `{}`, but {complaint}", clip(&name.to_string(), 60)));
    }
    draft.syncs[sync].desired.rows[row].cells.set(rule.field.id, Value::set(links));
    Ok(())
}

/// Splits a link cell into the names that it lists.
fn names_in(
    cell: &Value,
    rule: &Rule,
    link: &LinkRule,
    directory: &Directory,
) -> Result<Vec<Value>, String> {
    let text = match cell.as_text() {
        Some(text) if !link.single => text,
        _ => return Ok(cell.items().to_vec()),
    };
    let is_known = |name: &str| !matches!(directory.find(&Value::text(name)), Found::Nothing);
    let separator = rule.settings.separator.as_deref();
    let names = split(text, separator, is_known);
    let is_quoted = text.contains('"') || crate::mapping::is_literal_list(text);
    if names.len() > 1
        && separator.is_none()
        && !is_quoted
        && !names.iter().any(|name| is_known(name))
    {
        // None of the pieces is a known name, so the text may be one name, such as "Acme, Inc.".
        // Splitting it would create two records.
        if rule.creates_missing() {
            let field = &rule.field.name;
            let text = clip(text, 60);
            return Err(format!(
                "{field} links to `{text}`, which could be one new name or several; set `separator`"
            ));
        }
        return Ok(vec![cell.clone()]);
    }
    Ok(names.iter().map(|name| Value::text(name)).collect())
}

/// Blocks the sync if a failed sync writes the linked table, since a name may be missing only because
/// of that failure. Returns whether it blocked the sync.
fn block_for_failed_sync(draft: &mut Draft, sync: usize, link: &LinkRule) -> bool {
    let Some(FailedSync { name: failed, .. }) =
        draft.failed.iter().find(|failed| failed.table == link.table.id)
    else {
        return false;
    };
    let message = format!(
        "it links to records of {} that the sync `{failed}` may have to create",
        link.table.name
    );
    draft.syncs[sync].block(Error::new(message).hint(format!("fix `{failed}` first")));
    true
}

/// Adds a new record called `name` to the linked table's pool, and returns a link to it.
fn create_missing(
    draft: &mut Draft,
    sync: usize,
    link: &LinkRule,
    directory: &mut Directory,
    name: &Value,
) -> Value {
    let sync_draft = &mut draft.syncs[sync];
    let pool = draft.pools.entry(link.table.id).or_default();
    let op = OpId((sync_draft.row_matches.len() + sync_draft.linked_creates.len()) as u32);
    let id = Ref::new(&sync_draft.plan.name, op);
    sync_draft.linked_creates.push((link.table.id, pool.len()));
    pool.push(CandidateRecord {
        id: id.clone(),
        cells: [(link.by.id, name.clone())].into_iter().collect(),
        comments: Some(0),
        creator: Some(Creator { sync, row: None }),
    });
    directory.add(id.clone(), name);
    directory.link(&id)
}

/// A row that needs the record of a row that is left out has to be left out too.
fn leave_out_dependants(draft: &mut Draft) {
    let lost = draft.pools.values().flatten().filter(|candidate| !draft.will_exist(candidate));
    // Each record that will not be created after all, with the indexes of its sync and its row.
    let mut lost: Vec<(Ref, usize, usize)> = lost
        .filter_map(|candidate| {
            Some((candidate.id.clone(), candidate.creator?.sync, candidate.creator?.row?))
        })
        .collect();
    if lost.is_empty() {
        return;
    }
    lost.sort_unstable();
    let mut dependants: HashMap<Ref, Vec<(usize, usize)>> = HashMap::new();
    for (index, sync) in draft.syncs.iter().enumerate() {
        let pool = draft.pool(sync);
        for row in 0..sync.row_matches.len() {
            let own =
                if sync.row_matches[row] == RowMatch::New { None } else { sync.record(row, pool) };
            let needed = sync.wanted(row, pool).flat_map(|(_, value)| value.links()).chain(&own);
            for record in needed.filter(|record| record.as_new().is_some()) {
                dependants.entry(record.clone()).or_default().push((index, row));
            }
        }
    }
    while let Some((record, creator, row)) = lost.pop() {
        let creator = &draft.syncs[creator];
        let reason = format!(
            "it needs the record of row {} of `{}`, which is left out",
            creator.desired.rows[row].number, creator.plan.name
        );
        for (index, row) in dependants.remove(&record).unwrap_or_default() {
            let sync = &mut draft.syncs[index];
            sync.desired.rows[row].leave_out(Severity::Invalid, reason.clone(), false);
            if sync.row_matches[row] == RowMatch::New {
                lost.push((Ref::new(&sync.plan.name, OpId(row as u32)), index, row));
            }
        }
    }
}
