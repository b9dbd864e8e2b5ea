//! The Socrata side: datasets, responses that are only counts, reads that lag, and slow geocoding.
//!
//! A dataset is the document `dataset/ID`, and its rows are `row/ID/NUMBER`. Until a response is sent,
//! its JSON carries its headers under `:headers`, and a list of rows under `:rows`.

mod query;
mod rows;
mod values;
mod views;

use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use base64::Engine;
use serde_json::{Value as Json, json};

use super::Options;
use super::documents::Documents;
use super::failure::{Failure, Outcome};
use super::gate::Operation;
use super::request::Request;
use views::Dataset;

/// The limit that a typical proxy puts on the length of a URL.
pub const MAX_URL: usize = 8192;

/// Whether the request is for Socrata's API rather than Airtable's.
pub fn serves(request: &Request) -> bool {
    request.segments.first().is_some_and(|first| first == "resource" || first == "api")
}

pub fn failure(status: u16, code: &str, message: &str) -> Failure {
    Failure { status, body: json!({ "code": code, "error": true, "message": message }) }
}

/// Socrata's 202, with a ticket to poll. It is a `Failure` only because its status is not 200.
pub fn accepted() -> Failure {
    Failure {
        status: 202,
        body: json!({ ":headers": { "location": "/api/tickets/1", "retry-after": "0" } }),
    }
}

/// Checks the app token and the login.
pub fn admit(headers: &HeaderMap, options: &Options) -> Outcome<()> {
    let text = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    if text("x-app-token")
        .zip(options.app_token.as_ref())
        .is_some_and(|(given, only)| given != only)
    {
        return Err(failure(403, "permission_denied", "Invalid app_token specified"));
    }
    let login = text(header::AUTHORIZATION.as_str()).and_then(|value| {
        base64::prelude::BASE64_STANDARD.decode(value.strip_prefix("Basic ")?).ok()
    });
    match login
        .as_deref()
        .map(String::from_utf8_lossy)
        .as_deref()
        .and_then(|login| login.split_once(':'))
    {
        Some((_, secret)) if options.token.as_deref().is_none_or(|only| only == secret) => Ok(()),
        Some(_) => Err(failure(401, "authentication_required", "Invalid username or password")),
        None => Err(failure(
            403,
            "authentication_required",
            "You must be logged in to access this resource",
        )),
    }
}

/// The kind of the call. A write counts as a create, an update or a delete according to its first row.
pub fn operation(documents: &Documents, request: &Request) -> Operation {
    match (request.method.as_str(), request.segments[0].as_str()) {
        ("GET", "api") => Operation::Schema,
        (_, "api") => Operation::Define,
        ("GET", _) => Operation::Read,
        _ => {
            let first = request.json.as_ref().map_or(&Json::Null, |rows| &rows[0]);
            let dataset = request.segments.get(1).and_then(|id| Dataset::find(documents, id).ok());
            if first[":deleted"] == true {
                Operation::Delete
            } else if dataset.is_some_and(|dataset| rows::has_row(documents, &dataset, first)) {
                Operation::Update
            } else {
                Operation::Create
            }
        }
    }
}

/// Takes the headers out of a response, and leaves its body.
pub fn take_headers(response: &mut Json) -> HeaderMap {
    let mut headers =
        response.as_object_mut().and_then(|members| members.remove(":headers")).unwrap_or_default();
    if let Some(rows) = response.get_mut(":rows").map(Json::take) {
        *response = rows;
    }
    headers["x-socrata-requestid"] = format!("{:032x}", fastrand::u128(..)).into();
    let header = |(name, value): (&String, &Json)| {
        Some((HeaderName::try_from(name).ok()?, HeaderValue::from_str(value.as_str()?).ok()?))
    };
    headers.as_object().into_iter().flatten().filter_map(header).collect()
}

pub fn route(documents: &mut Documents, request: &Request, options: &Options) -> Outcome {
    let segments: Vec<&str> =
        request.segments.iter().map(|segment| segment.trim_end_matches(".json")).collect();
    let (id, rest) = match (request.method.as_str(), segments.as_slice()) {
        ("POST", ["api", "views"]) => {
            let new = Dataset::create(request.body()?, None)?;
            return Ok(
                Dataset { unavailable_reads: options.unavailable_reads, ..new }.save(documents)
            );
        }
        ("GET", ["api", "tickets", _]) => return Ok(json!({})),
        (_, ["resource", id]) => (id, &["rows"][..]),
        (_, ["api", "geocoding", id]) => (id, &["geocoding"][..]),
        (_, ["api", "views", id, rest @ ..]) => (id, rest),
        _ => return Err(failure(404, "not_found", "No such route")),
    };
    let mut dataset = Dataset::find(documents, id)?;
    rows::geocode(documents, &mut dataset, options);
    let outcome = match (request.method.as_str(), rest) {
        ("GET", ["rows"]) => query::read(documents, &mut dataset, request, options),
        ("POST", ["rows"]) => request
            .body()
            .and_then(|body| rows::upsert(documents, &mut dataset, body, request.time, options)),
        ("GET", ["replication"]) => {
            Ok(json!({ "read_replication_up_to_date": dataset.take_stale_read().is_none() }))
        }
        ("GET", ["geocoding"]) => {
            Ok(json!({ "view": dataset.geocoding, "total": dataset.geocoding }))
        }
        (_, rest) => dataset.route(rest, request),
    };
    dataset.save(documents);
    outcome
}

/// Creates a published dataset from its entry in the seed, which is a Socrata view with an `id` and `rows`.
pub fn seed(documents: &mut Documents, view: &Json) -> Outcome<()> {
    let mut dataset = Dataset::create(view, view["id"].as_str())?;
    dataset.is_published = true;
    if let Some(rows) = view.get("rows") {
        rows::upsert(
            documents,
            &mut dataset,
            rows,
            jiff::Timestamp::now(),
            &Options { geocoding_calls: 0, ..Options::default() },
        )?;
    }
    dataset.save(documents);
    Ok(())
}

/// Each dataset in the shape of a table of the base.
pub fn dump(documents: &Documents) -> impl Iterator<Item = Json> {
    let find = |(path, _): (&String, _)| Dataset::find(documents, &path["dataset/".len()..]).ok();
    documents.under("dataset/", "").filter_map(find).map(|dataset| dump_one(documents, &dataset))
}

fn dump_one(documents: &Documents, dataset: &Dataset) -> Json {
    let record = |(_, row): (_, &Json)| {
        let cells = dataset
            .columns
            .iter()
            .filter_map(|column| Some((column.name.clone(), row.get(&column.field_name)?.clone())));
        json!({ "id": row[":id"], "fields": Json::Object(cells.collect()) })
    };
    json!({
        "id": dataset.id, "name": dataset.name, "published": dataset.is_published, "public": dataset.is_public,
        "identifier": dataset.identifier,
        "fields": dataset.columns.iter().map(|column| column.name.as_str()).collect::<Json>(),
        "types": dataset.columns.iter().map(|column| column.data_type_name.as_str()).collect::<Json>(),
        "records": documents.under(&dataset.folder(), "").map(record).collect::<Json>(),
    })
}
