//! Listing records: filters, views and pages.

use std::ops::{Bound, RangeBounds};

use serde_json::{Value as Json, json};

use super::base::{Field, Record, Table, parse_formula};
use super::failure::{Failure, Outcome};
use super::formula::Formula;
use super::request::Request;

pub fn list(table: &Table, request: &Request) -> Outcome {
    if let Some(name) = ["sort", "cellFormat"].into_iter().find(|name| request.mentions(name)) {
        return Err(Failure::bad_request(&format!("the sandbox does not model `{name}`")));
    }
    let number = |name| request.text(name).and_then(|text| text.parse::<usize>().ok());
    let page_size = number("pageSize").unwrap_or(100);
    if page_size > 100 {
        return Err(Failure::invalid(
            "INVALID_PAGE_SIZE_ARGUMENT",
            "Page size argument should be between 0 and 100",
        ));
    }
    let fields: Vec<&Field> =
        request.list("fields").into_iter().map(|name| table.field(name)).collect::<Outcome<_>>()?;
    let view = request.text("view").map(|name| {
        let view = table.views.iter().find(|view| view.id == name || view.name == name);
        view.ok_or_else(|| {
            Failure::invalid("VIEW_NAME_NOT_FOUND", format!("View {name} not found"))
        })
    });
    let view = view.transpose()?.and_then(|view| view.filter.as_ref());
    let formula = request.text("filterByFormula").filter(|text| !text.is_empty()).map(|text| {
        parse_formula(&text, &table.fields).map_err(|cause| {
            Failure::invalid(
                "INVALID_FILTER_BY_FORMULA",
                format!("The formula for filtering records is invalid: {cause}"),
            )
        })
    });
    let formula = formula.transpose()?;

    let offset = request.text("offset");
    let (already_listed, after) =
        offset.as_deref().map_or(Ok((0, Bound::Unbounded)), parse_offset)?;
    let passes = |record: &&Record| {
        [view, formula.as_ref()].into_iter().flatten().all(|filter| table.passes(record, filter))
    };
    let remaining = number("maxRecords").unwrap_or(usize::MAX).saturating_sub(already_listed);
    let range = (after, Bound::Unbounded);
    let records: Box<dyn Iterator<Item = &Record>> = match formula.as_ref().and_then(Formula::ids) {
        Some(ids) => Box::new(
            ids.into_iter()
                .filter(|id| RangeBounds::<str>::contains(&range, *id))
                .filter_map(|id| table.records.get(id)),
        ),
        None => Box::new(table.records.range::<str, _>(range).map(|(_, record)| record)),
    };
    let mut records = records.filter(passes).take(remaining);
    let page: Vec<&Record> = records.by_ref().take(page_size).collect();

    let by_id = matches!(request.text("returnFieldsByFieldId").as_deref(), Some("true" | "1"));
    let only = if fields.is_empty() { None } else { Some(fields.as_slice()) };
    let mut response = json!({});
    let counts_comments = request.list("recordMetadata").contains(&"commentCount");
    let show = |record: &&Record| {
        let mut shown = table.show(record, only, by_id);
        if counts_comments {
            shown["commentCount"] = record.comments.len().into();
        }
        shown
    };
    response["records"] = page.iter().map(show).collect::<Json>();
    if let (Some(last), Some(_)) = (page.last(), records.next()) {
        response["offset"] = format!("itr{:014}/{}", already_listed + page.len(), last.id).into();
    }
    Ok(response)
}

/// Returns how many records the earlier pages had, and the id after which the next page starts.
fn parse_offset(offset: &str) -> Outcome<(usize, Bound<&str>)> {
    let parts = offset.strip_prefix("itr").and_then(|rest| rest.split_once('/'));
    parts
        .and_then(|(already_listed, last)| {
            Some((already_listed.parse().ok()?, Bound::Excluded(last)))
        })
        .ok_or_else(|| {
            Failure::invalid(
                "INVALID_OFFSET_VALUE",
                format!("The value of offset {offset} is invalid"),
            )
        })
}
