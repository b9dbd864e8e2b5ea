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

/// What becomes of a name that is not found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Its row waits: another row may yet create the record.
    Wait,
    /// The record is created, if the field allows that.
    Create,
    /// As `Create`; otherwise its row is invalid.
    Last,
}

/// Resolves the links in the keys of a sync's open rows. Returns the rows that can now be placed.
pub fn resolve_keys(draft: &mut Draft, sync: usize, stage: Stage) -> Vec<usize> {
    let this = &draft.syncs[sync];
    let (spec, key) = (Arc::clone(&this.spec), this.matcher.identity.fields.clone());
    let mut open: Vec<usize> = (0..this.row_matches.len())
        .filter(|at| this.row_matches[*at] == RowMatch::Pending)
        .collect();
    for (rule, link) in links_of(&spec.rules).filter(|(rule, _)| key.contains(&rule.field.id)) {
        if open.is_empty() {
            break;
        }
        let directory = &mut Directory::of(draft, link, false);
        open.retain(|row| {
            let outcome = resolve(draft, (sync, *row), rule, link, directory, stage);
            if let (Err(reason), Stage::Last) = (&outcome, stage) {
                draft.syncs[sync].desired.rows[*row].leave_out(
                    Severity::Invalid,
                    reason.clone(),
                    true,
                );
            }
            outcome.is_ok() || stage == Stage::Last
        });
    }
    open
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
                let this = &draft.syncs[sync];
                if !this.wanted(row, draft.pool(this)).any(|(field, _)| field == rule.field.id) {
                    continue;
                }
                if let Err(reason) = resolve(draft, (sync, row), rule, link, directory, Stage::Last)
                {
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
    (sync, row): (usize, usize),
    rule: &Rule,
    link: &LinkRule,
    directory: &mut Directory,
    stage: Stage,
) -> Result<(), String> {
    let this = &draft.syncs[sync].desired.rows[row];
    let may_create = rule.creates_missing() && stage != Stage::Wait && this.is_valid();
    let Some(cell) = this.cells.get(rule.field.id).filter(|cell| !cell.is_empty()) else {
        return Ok(());
    };
    let (field, table, by) = (&rule.field.name, &link.table.name, &link.by.name);
    let mut links = Vec::new();
    for name in names(cell, rule, link, directory)? {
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

fn names(
    cell: &Value,
    rule: &Rule,
    link: &LinkRule,
    directory: &Directory,
) -> Result<Vec<Value>, String> {
    let Some(text) = cell.as_text().filter(|_| !link.single) else {
        return Ok(cell.items().to_vec());
    };
    let is_known = |name: &str| !matches!(directory.find(&Value::text(name)), Found::Nothing);
    let separator = rule.settings.separator.as_deref();
    let names = split(text, separator, is_known);
    let is_quoted = text.contains('"');
    if names.len() > 1
        && separator.is_none()
        && !is_quoted
        && !names.iter().any(|name| is_known(name))
    {
        // "Acme, Inc." would become two records.
        if rule.creates_missing() {
            let (field, text) = (&rule.field.name, clip(text, 60));
            return Err(format!(
                "{field} links to `{text}`, which could be one new name or several; set `separator`"
            ));
        }
        return Ok(vec![cell.clone()]);
    }
    Ok(names.iter().map(|name| Value::text(name)).collect())
}

/// A name may be missing only because the sync that would create it has failed.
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

fn create_missing(
    draft: &mut Draft,
    sync: usize,
    link: &LinkRule,
    directory: &mut Directory,
    name: &Value,
) -> Value {
    let (this, pool) = (&mut draft.syncs[sync], draft.pools.entry(link.table.id).or_default());
    let id = Ref::new(
        &this.plan.name,
        OpId((this.row_matches.len() + this.linked_creates.len()) as u32),
    );
    this.linked_creates.push((link.table.id, pool.len()));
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
    let mut lost: Vec<(Ref, usize, usize)> = lost
        .filter_map(|candidate| {
            Some((candidate.id.clone(), candidate.creator?.sync, candidate.creator?.row?))
        })
        .collect();
    if lost.is_empty() {
        return;
    }
    lost.sort();
    let mut dependants: HashMap<Ref, Vec<(usize, usize)>> = HashMap::new();
    for (index, sync) in draft.syncs.iter().enumerate() {
        let pool = draft.pool(sync);
        for row in 0..sync.row_matches.len() {
            let own = sync.record(row, pool).filter(|_| sync.row_matches[row] != RowMatch::New);
            let needed = sync.wanted(row, pool).flat_map(|(_, value)| value.links()).chain(&own);
            needed
                .filter(|it| it.as_new().is_some())
                .for_each(|it| dependants.entry(it.clone()).or_default().push((index, row)));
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
