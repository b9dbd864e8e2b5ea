//! One batch of inserts, updates or deletes, whose response is only counts.

use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde_json::{Map, Value as Json};

use super::Socrata;
use super::cell::{self, Handle};
use super::fault::{self, Cause, Fault};
use super::schema::api_name;
use crate::connectors::WriteOutcome;
use crate::error::Error;
use crate::http::Response;
use crate::model::{Action, Cells, Op, Record, RecordId, Table};

const MAX_BODY: usize = 10_000_000;

impl Socrata {
    pub(super) async fn upsert(&self, table: &Table, ops: &[Op]) -> WriteOutcome {
        let Some(rows) = ops.iter().map(|op| row(table, op)).collect::<Option<Json>>() else {
            return WriteOutcome::Refused(
                Error::new(format!("the row identifier of {} has changed", table.name))
                    .hint("plan again"),
            );
        };
        let body = rows.to_string();
        if body.len() > MAX_BODY && ops.len() > 1 {
            return WriteOutcome::TooLarge(Error::new("the batch is over 10 MB"));
        }
        let request =
            self.client.request(Method::POST, &["resource", &format!("{}.json", table.id)]);
        let response = self.call(request.header(CONTENT_TYPE, "application/json").body(body)).await;
        let fault = match response {
            Ok(response) if response.status == 202 => self.see_out(response).await,
            Ok(response) => match fault::parse(&response) {
                Ok(counts) => return counted(table, ops, &counts, &response),
                Err(fault) => fault,
            },
            Err(fault) => fault,
        };
        let (cause, error) = (fault.cause, fault.while_trying(&format!("write to {}", table.name)));
        match cause {
            Cause::Busy => WriteOutcome::Later(error),
            // A part of the batch may have gone in, and sending its halves would then double those rows.
            Cause::BadData
                if table.identifier.is_none()
                    && ops.iter().any(|op| op.action() == Action::Create) =>
            {
                WriteOutcome::Counted(ops.len(), Some(error))
            }
            Cause::BadData => WriteOutcome::RejectedInPart(error),
            Cause::TooLarge => WriteOutcome::TooLarge(error),
            Cause::Missing | Cause::Refused => WriteOutcome::Refused(error),
            Cause::Saved => WriteOutcome::Counted(0, Some(error)),
            Cause::Unavailable | Cause::Unclear => WriteOutcome::Unknown(error),
        }
    }

    /// Waits for a write that was only accepted, if the response says where to ask. It is never sent again.
    async fn see_out(&self, mut response: Response) -> Fault {
        let (mut backoff, mut unfinished) = (self.backoff(), fault::unfinished(&response));
        while backoff.sleep(response.retry_after).await
            && let Some(request) = self.progress(&response)
        {
            match self.call(request).await {
                Ok(next) if next.status == 202 => response.retry_after = next.retry_after,
                Ok(_) => {
                    unfinished = fault::new(
                        Cause::Saved,
                        "Socrata returned 202",
                        &response,
                        "`plan` shows whether anything is missing",
                    );
                    break;
                }
                Err(_) => break,
            }
        }
        unfinished
    }
}

/// `None` for a row that cannot be addressed as the dataset now needs, and that would be inserted instead.
fn row(table: &Table, op: &Op) -> Option<Json> {
    let mut row = Map::new();
    if op.action() == Action::Delete {
        row.insert(":deleted".to_owned(), true.into());
    } else {
        for (id, value) in op.change.cells().iter() {
            let field = table.field(id)?;
            row.insert(api_name(field).to_owned(), cell::encode(field.kind, value));
        }
    }
    let identifier = table.identifier.and_then(|id| table.field(id)).map(api_name);
    match (op.change.record(), identifier) {
        (None, Some(name)) if row.get(name).is_none_or(Json::is_null) => return None,
        (None, _) => {}
        (Some(record), _) => match (Handle::of(table.id, record.id()?)?, identifier) {
            (Handle::Identifier(value), Some(name)) => {
                _ = row.insert(name.to_owned(), value.into())
            }
            (Handle::System(id), None) => _ = row.insert(":id".to_owned(), id.into()),
            _ => return None,
        },
    }
    Some(row.into())
}

/// Inserts have been seen counted as updates, so only the sum counts.
fn counted(table: &Table, ops: &[Op], counts: &Json, response: &Response) -> WriteOutcome {
    let count = |names: [&str; 2]| {
        let count = names.iter().find_map(|name| counts.get(name));
        count
            .and_then(|it| it.as_u64().map(|it| it as usize).or(it.as_array().map(Vec::len)))
            .unwrap_or(0)
    };
    let (done, errors) = match counts.as_array() {
        Some(rows) => {
            let errors = rows.iter().filter(|row| row["typ"] == "error").count();
            (rows.len() - errors, errors)
        }
        None => {
            let kinds = [
                ["Rows Created", "rows_created"],
                ["Rows Updated", "rows_updated"],
                ["Rows Deleted", "rows_deleted"],
            ];
            (kinds.map(count).iter().sum(), count(["Errors", "errors"]))
        }
    };
    if errors > 0 || done != ops.len() {
        let message = format!(
            "Socrata counted {done} of {} rows as written to {}, and {errors} as errors{}",
            ops.len(),
            table.name,
            fault::request_id(response)
        );
        return WriteOutcome::Counted(
            errors,
            Some(
                Error::new(message)
                    .hint("it does not say why; check those rows against the dataset's columns"),
            ),
        );
    }
    let record = |op: &Op| {
        let cells = if op.action() == Action::Delete {
            Cells::default()
        } else {
            op.change.cells().clone()
        };
        Some(Record { id: id_of(table, op)?, cells, comments: Some(0) })
    };
    ops.iter()
        .map(record)
        .collect::<Option<_>>()
        .map_or(WriteOutcome::Counted(0, None), WriteOutcome::Stored)
}

/// That of a new row is known only if it has an identifier.
fn id_of(table: &Table, op: &Op) -> Option<RecordId> {
    match op.change.record() {
        Some(record) => record.id().cloned(),
        None => Some(
            Handle::Identifier(op.change.cells().value(table.identifier?).as_text()?)
                .record(table.id),
        ),
    }
}
