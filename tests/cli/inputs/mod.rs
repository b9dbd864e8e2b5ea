//! Inputs as programs and people really write them, by kind.

mod annotations;
mod computed_cells;
mod headers;
mod keys;
mod legacy_workbooks;
mod messages;
mod pages;
mod properties;
mod values;
mod workbooks;

use std::collections::BTreeSet;

use crate::support::{Env, Output, plain};

/// Applies `content` as the file `name`. `source` has more settings of the source, each after a comma.
fn apply_file(env: &Env, name: &str, source: &str, content: impl AsRef<[u8]>) -> Output {
    env.configure(&format!("source: {{file: {{path: {name}{source}}}}}"));
    env.write(name, content);
    env.run("apply --yes")
}

/// Applies the file to a table `New` that the plan creates. Returns the output, and the table's fields and records.
fn create_from(name: &str, settings: &str, content: impl AsRef<[u8]>) -> (Output, String) {
    let env = Env::new();
    let destination = env.destination("New", ", create: true");
    env.write(
        "sync.yaml",
        format!(
            "syncs:\n  new:\n    source: {{file: {name}}}\n    {settings}\n    {destination}\n"
        ),
    );
    env.write(name, content);
    let output = env.run("apply --yes");
    let tables = env.sandbox.tables().unwrap();
    let Some(table) = tables.as_array().unwrap().iter().find(|table| table["name"] == "New") else {
        return (output, String::new());
    };
    let fields: Vec<&str> =
        table["fields"].as_array().unwrap().iter().map(|name| name.as_str().unwrap()).collect();
    let cell = |cell: &serde_json::Value| match cell.as_array() {
        Some(items) => items
            .iter()
            .map(plain)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect::<Vec<_>>()
            .join("+"),
        None => plain(cell),
    };
    let record = |record: &serde_json::Value| {
        fields.iter().map(|field| cell(&record["fields"][field])).collect::<Vec<_>>().join("|")
    };
    let records: Vec<String> = env.records("New").iter().map(record).collect();
    (output, format!("{}: {}", fields.join("|"), records.join("; ")))
}

/// A CSV of `rows`, with quotes where they are needed.
fn csv_of<'a>(rows: impl IntoIterator<Item = Vec<&'a str>>) -> String {
    let mut csv = csv::Writer::from_writer(Vec::new());
    rows.into_iter().for_each(|row| csv.write_record(row).unwrap());
    String::from_utf8(csv.into_inner().unwrap()).unwrap()
}
