//! Reading rows, with the part of SoQL that paging and key lookups use.

use std::collections::{BTreeMap, HashSet};

use regex::Regex;
use serde_json::{Value as Json, json};

use super::rows::number_of;
use super::views::Dataset;
use super::{failure, values};
use crate::sandbox::Options;
use crate::sandbox::documents::Documents;
use crate::sandbox::failure::{Failure, Outcome};
use crate::sandbox::request::Request;

/// One condition of a `$where` clause.
enum Test {
    /// The rows whose path ends in a number above this.
    After(String),
    CreatedAfter(String),
    AnyOf {
        column: String,
        in_upper_case: bool,
        values: HashSet<String>,
    },
}

pub fn read(
    documents: &Documents,
    dataset: &mut Dataset,
    request: &Request,
    options: &Options,
) -> Outcome {
    if let Some(left) = dataset.unavailable_reads.checked_sub(1) {
        dataset.unavailable_reads = left;
        return Err(failure(
            503,
            "query.datasource.unavailable",
            "No replica holds the dataset yet",
        ));
    }
    let number =
        |name, default| request.text(name).and_then(|text| text.parse().ok()).unwrap_or(default);
    if request.text("$order").is_some_and(|order| order != ":id") {
        return Err(malformed("the sandbox orders only by :id"));
    }
    let select = request.text("$select").unwrap_or_else(|| "*".to_owned());
    let mut columns: Vec<String> = Vec::new();
    for name in select.split(',').map(|name| name.trim().trim_matches('`')) {
        match name {
            "*" if select
                .split(',')
                .take_while(|item| item.trim() != "*")
                .any(|item| item.trim() != ":*") =>
            {
                return Err(malformed("Star selections must come at the start of the select-list"));
            }
            "*" => columns.extend(dataset.columns.iter().map(|column| column.field_name.clone())),
            ":*" => columns.extend([":id", ":created_at"].map(str::to_owned)),
            _ => columns.push(known_column(dataset, name)?),
        }
    }
    let tests = parse(dataset, &request.text("$where").unwrap_or_default())?;
    let replica = dataset.take_stale_read();
    let mut rows: BTreeMap<&String, &Json> = documents.under(&dataset.folder(), "").collect();
    rows.extend(replica.iter().flatten());
    let found = rows
        .into_iter()
        .filter(|(path, row)| !row.is_null() && tests.iter().all(|test| test.passes(path, row)));
    let show = |(_, row): (_, &Json)| {
        Json::Object(
            columns
                .iter()
                .filter_map(|name| Some((name.clone(), row.get(name)?.clone())))
                .collect(),
        )
    };
    let mut response = json!({});
    response[":rows"] =
        found.skip(number("$offset", 0)).take(number("$limit", 1000)).map(show).collect();
    if options.has_lag_headers {
        let time = |writes: i64| {
            jiff::Timestamp::from_second(1_700_000_000 + writes)
                .unwrap_or_default()
                .strftime("%a, %d %b %Y %H:%M:%S GMT")
                .to_string()
        };
        let replica_date = dataset.writes - i64::from(replica.is_some());
        response[":headers"] = json!({
            "x-soda2-data-out-of-date": replica.is_some().to_string(),
            "x-soda2-truth-last-modified": time(replica_date),
            "x-soda2-secondary-last-modified": time(replica_date),
        });
    }
    Ok(response)
}

impl Test {
    fn passes(&self, path: &str, row: &Json) -> bool {
        match self {
            Self::After(number) => path.rsplit('/').next() > Some(number),
            Self::CreatedAfter(time) => row[":created_at"].as_str() > Some(time),
            Self::AnyOf { column, in_upper_case: true, values } => {
                row[column].as_str().is_some_and(|text| values.contains(&text.to_uppercase()))
            }
            Self::AnyOf { column, values, .. } => row[column].as_str().map_or_else(
                || values.contains(&row[column].to_string()),
                |text| values.contains(text),
            ),
        }
    }
}

/// Parses tests joined by `AND`: `:id > '…'`, `:created_at > '…'`, `column in(…)` and `upper(column) in(…)`.
fn parse(dataset: &Dataset, mut rest: &str) -> Outcome<Vec<Test>> {
    const LITERAL: &str = r"'(?:[^']|'')*'|[-\w.]+";
    let pattern = |pattern: &str| Regex::new(pattern).map_err(|_| malformed(pattern));
    let test = pattern(&format!(
        r"^(upper\()?`?([:\w]+)`?\)? (>|in) ?\(?((?:(?:{LITERAL}),?)+)\)?(?: AND |$)"
    ))?;
    let literal = pattern(LITERAL)?;
    let mut tests = Vec::new();
    while !rest.is_empty() {
        let found = test.captures(rest).ok_or_else(|| malformed(rest))?;
        let unquote = |text: &str| {
            text.strip_prefix('\'')
                .and_then(|inner| inner.strip_suffix('\''))
                .unwrap_or(text)
                .replace("''", "'")
        };
        let mut values = literal.find_iter(&found[4]).map(|value| unquote(value.as_str()));
        tests.push(match (&found[2], &found[3]) {
            (":id", ">") => Test::After(
                values.next().and_then(|id| number_of(&id)).ok_or_else(|| malformed(rest))?,
            ),
            (":created_at", ">") => Test::CreatedAfter(values.collect()),
            (name, "in") => {
                let kind = dataset.column(name).map_or("text", |column| &column.data_type_name);
                let stored = |text: String| {
                    values::stored(kind, &text.into()).map(|value| {
                        value.as_str().map_or_else(|| value.to_string(), str::to_owned)
                    })
                };
                let values =
                    values.map(stored).collect::<Option<_>>().ok_or_else(|| malformed(rest))?;
                Test::AnyOf {
                    column: known_column(dataset, name)?,
                    in_upper_case: found.get(1).is_some(),
                    values,
                }
            }
            _ => return Err(malformed(rest)),
        });
        rest = &rest[found[0].len()..];
    }
    Ok(tests)
}

fn known_column(dataset: &Dataset, name: &str) -> Outcome<String> {
    let is_known = matches!(name, ":id" | ":created_at") || dataset.column(name).is_some();
    is_known.then(|| name.to_owned()).ok_or_else(|| {
        failure(400, "query.soql.no-such-column", &format!("No such column: {name}"))
    })
}

fn malformed(what: &str) -> Failure {
    failure(400, "query.compiler.malformed", &format!("Could not parse SoQL: {what}"))
}
