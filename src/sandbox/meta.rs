//! Creating and renaming tables and fields.

use serde_json::{Value as Json, json};

use super::base::Base;
use super::cells::WRITABLE;
use super::failure::{Failure, Outcome};
use super::ids::random_id;
use super::request::Request;
use super::seed::SeedTable;

/// `rest` is the path below the base's `tables`.
pub fn route(base: &mut Base, rest: &[&str], request: &Request) -> Outcome {
    if (request.method.as_str(), rest) == ("GET", &[]) {
        return Ok(json!({ "tables": base.tables }));
    }
    let body = request.body()?;
    let name = body["name"]
        .as_str()
        .filter(|name| !name.is_empty())
        .ok_or_else(|| Failure::bad_request("`name` is missing"))?;
    match (request.method.as_str(), rest) {
        ("POST", []) if base.tables.iter().any(|table| table.name.eq_ignore_ascii_case(name)) => {
            Err(Failure::invalid("DUPLICATE_TABLE_NAME", "A table has that name"))
        }
        ("POST", []) => {
            let fields = body["fields"]
                .as_array()
                .ok_or_else(|| Failure::bad_request("`fields` is missing"))?;
            let cannot_be_primary = |field: &Json| {
                field["type"] == "checkbox"
                    || field["type"].as_str().is_some_and(|kind| kind.starts_with("multiple"))
            };
            if fields.first().is_none_or(cannot_be_primary) {
                return Err(Failure::invalid(
                    "UNSUPPORTED_FIELD_TYPE_FOR_CREATE",
                    "That cannot be the primary field",
                ));
            }
            let id = random_id("tbl");
            define(
                base,
                json!({ "id": id, "name": name, "fields": fields.iter().map(new_field).collect::<Outcome>()? }),
            )?;
            Ok(json!(base.tables.last()))
        }
        ("POST", [table, "fields"]) => {
            let index = base.table_index(table)?;
            let new = new_field(body)?;
            if base.tables[index].fields.iter().any(|field| field.name.eq_ignore_ascii_case(name)) {
                return Err(Failure::invalid(
                    "DUPLICATE_OR_EMPTY_FIELD_NAME",
                    "A field has that name",
                ));
            }
            base.report(index, |changes| {
                changes.fields.extend(new["id"].as_str().map(str::to_owned))
            });
            define(base, json!({ "id": base.tables[index].id, "name": table, "fields": [new] }))?;
            Ok(json!(base.tables[index].fields.last()))
        }
        // A new name is not saved, so it lasts only for as long as the server runs.
        ("PATCH", [table]) => {
            let index = base.table_index(table)?;
            name.clone_into(&mut base.tables[index].name);
            Ok(json!(base.tables[index]))
        }
        ("PATCH", [table, "fields", id]) => {
            let table = base.table_index(table)?;
            base.report(table, |changes| changes.fields.push((*id).to_owned()));
            let field = base.tables[table]
                .fields
                .iter_mut()
                .find(|field| field.id == *id)
                .ok_or_else(Failure::no_model)?;
            name.clone_into(&mut field.name);
            Ok(json!(field))
        }
        _ => Err(Failure::no_route()),
    }
}

/// See [`super::Sandbox::redefine`].
pub fn redefine(base: &mut Base, table: &str, field: &str, definition: &Json) -> Outcome<()> {
    let index = base.table_index(table)?;
    let id = base.tables[index].field(field)?.id.clone();
    base.report(index, |changes| changes.fields.push(id.clone()));
    let table = &mut base.tables[index];
    let field =
        table.fields.iter_mut().find(|field| field.id == id).ok_or_else(Failure::no_model)?;
    if let Some(kind) = definition["type"].as_str() {
        kind.clone_into(&mut field.kind);
    }
    let old = std::mem::replace(&mut field.options, definition["options"].clone());

    let choice = |options: &Json, key: &str, value: &Json| {
        options["choices"].as_array()?.iter().find(|choice| choice[key] == *value).cloned()
    };
    let rename_choice = |name: &mut Json| {
        let new =
            choice(&old, "name", name).and_then(|old| choice(&field.options, "id", &old["id"]));
        if let Some(new) = new {
            *name = new["name"].clone();
        }
    };
    for cell in table.records.values_mut().filter_map(|record| record.cells.get_mut(&id)) {
        match cell {
            Json::Array(names) => names.iter_mut().for_each(rename_choice),
            name => rename_choice(name),
        }
    }
    Ok(())
}

/// Checks that a field's definition has the options that its type needs, and returns it with a new id.
fn new_field(definition: &Json) -> Outcome {
    let kind = definition["type"].as_str().filter(|kind| WRITABLE.contains(kind));
    let needed: &[&str] =
        match kind.ok_or_else(|| Failure::bad_request("the sandbox cannot create that type"))? {
            "number" | "percent" => &["precision"],
            "currency" => &["precision", "symbol"],
            "checkbox" => &["icon", "color"],
            "rating" => &["icon", "color", "max"],
            "date" => &["dateFormat"],
            "dateTime" => &["dateFormat", "timeFormat", "timeZone"],
            "duration" => &["durationFormat"],
            "singleSelect" | "multipleSelects" => &["choices"],
            _ => &[],
        };
    if let Some(option) = needed.iter().find(|option| definition["options"][option].is_null()) {
        return Err(Failure::invalid(
            "INVALID_FIELD_TYPE_OPTIONS_FOR_CREATE",
            format!("The option {option} is missing"),
        ));
    }
    let mut definition = definition.clone();
    definition["id"] = random_id("fld").into();
    Ok(definition)
}

/// Adds the table or its new fields, and saves the definition so that other processes add them too.
fn define(base: &mut Base, table: Json) -> Outcome<()> {
    add(base, &table)?;
    base.documents.set(format!("schema/{:06}", base.documents.under("schema/", "").count()), table);
    Ok(())
}

/// Adds the tables and fields that other processes have created.
pub fn catch_up(base: &mut Base) -> crate::error::Result<()> {
    let tables: Vec<Json> =
        base.documents.under("schema/", "").map(|(_, table)| table.clone()).collect();
    tables.iter().try_for_each(|table| add(base, table))
}

/// Adds the table or, if the base already has it, the fields that it lacks.
fn add(base: &mut Base, table: &Json) -> crate::error::Result<()> {
    let mut new = SeedTable::from_json(table)?.build(&base.origin)?;
    match base.tables.iter_mut().find(|old| old.id == new.id) {
        Some(old) => {
            new.fields.retain(|field| old.field(&field.id).is_err());
            old.fields.append(&mut new.fields);
        }
        None => base.tables.push(new),
    }
    Ok(())
}
