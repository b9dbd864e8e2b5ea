//! Sends one batch of inserts, updates or deletes. Socrata's response has only counts, and no rows.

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
                Error::new(format!(
                    "the column that identifies the rows of {} has changed since the plan was made",
                    table.name
                ))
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
            Ok(response) if response.status == 202 => self.await_accepted_write(response).await,
            Ok(response) => match fault::parse(&response) {
                Ok(counts) => return outcome_of_counts(table, ops, &counts, &response),
                Err(fault) => fault,
            },
            Err(fault) => fault,
        };
        let cause = fault.cause;
        let error = fault.while_trying(&format!("write to {}", table.name));
        match cause {
            Cause::Busy => WriteOutcome::Later(error),
            // Some rows may have been inserted. With no identifier, resending the batch in halves would duplicate them.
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

    /// Polls a write that got a 202, if the response says where to poll. The write is never sent again. The result
    /// is a fault even if the write finishes (`Cause::Saved`), because its counts are not known.
    async fn await_accepted_write(&self, mut response: Response) -> Fault {
        let mut backoff = self.backoff();
        while backoff.sleep(response.retry_after).await
            && let Some(request) = self.progress_request(&response)
        {
            match self.call(request).await {
                Ok(next) if next.status == 202 => response.retry_after = next.retry_after,
                Ok(_) => {
                    return fault::new(
                        Cause::Saved,
                        "Socrata returned 202",
                        &response,
                        "`plan` shows whether anything is missing",
                    );
                }
                Err(_) => break,
            }
        }
        fault::unfinished(&response)
    }
}

/// Encodes an op as a row of an upsert. Returns `None` if the op does not address its row in the way that the
/// dataset now requires, because Socrata would then insert a new row.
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
                row.insert(name.to_owned(), value.into());
            }
            (Handle::System(id), None) => {
                row.insert(":id".to_owned(), id.into());
            }
            _ => return None,
        },
    }
    Some(row.into())
}

/// Works out a write's outcome from the counts in its response. Only the total is checked, because Socrata
/// has been seen to count inserts as updates.
fn outcome_of_counts(
    table: &Table,
    ops: &[Op],
    counts: &Json,
    response: &Response,
) -> WriteOutcome {
    let count = |names: [&str; 2]| match names.iter().find_map(|name| counts.get(name)) {
        Some(Json::Array(rows)) => rows.len(),
        Some(number) => number.as_u64().unwrap_or(0) as usize,
        None => 0,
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
                Error::new(message).hint(
                    "Socrata does not say why; check those rows against the dataset's columns",
                ),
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

/// The id of the op's record. A new row's id is known only if the dataset has a row identifier.
fn id_of(table: &Table, op: &Op) -> Option<RecordId> {
    match op.change.record() {
        Some(record) => record.id().cloned(),
        None => Some(
            Handle::Identifier(op.change.cells().value(table.identifier?).as_text()?)
                .record(table.id),
        ),
    }
}
