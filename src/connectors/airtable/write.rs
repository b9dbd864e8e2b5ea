//! Sends one batch of creates, updates or deletes, or one upload or comment.

use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value as Json, json};

use super::cell::{self, WireRecord};
use super::fault::{Cause, Fault};
use super::{Airtable, SAFE_BATCH};
use crate::connectors::{Batch, WriteOutcome};
use crate::error::{Error, Result};
use crate::http::Permit;
use crate::model::{Action, Cells, Change, Field, Op, Record, RecordId, Table, Value};

/// The response to a write.
#[derive(Deserialize)]
pub struct Written {
    pub records: Vec<WireRecord>,
    /// Present if the server carried out only some of the request.
    details: Option<Json>,
}

impl Airtable {
    pub(super) async fn send_batch(
        &self,
        permit: Permit,
        table: &Table,
        batch: &Batch,
    ) -> WriteOutcome {
        let Some(first) = batch.ops.first() else { return WriteOutcome::Stored(Vec::new()) };
        if let (Change::Comment { text, .. }, Some(id)) = (&first.change, id_of(first)) {
            return match self
                .call::<IgnoredAny>(permit, self.comment_request(table, id, text))
                .await
            {
                Ok(_) => WriteOutcome::Stored(vec![Record {
                    id: id.clone(),
                    cells: Cells::default(),
                    comments: None,
                }]),
                Err(fault) => outcome_of_fault(fault, table, Action::Comment, &batch.ops),
            };
        }
        let upload = first
            .change
            .cells()
            .iter()
            .find_map(|(field, value)| Some((field, value.files().next()?)));
        let response = match (first.action(), id_of(first), upload) {
            (Action::Attach, Some(record), Some((field, file))) => {
                let response = self
                    .call(permit, self.upload_request(record, field, file, &batch.upload))
                    .await;
                response.map(|record| Written { records: vec![record], details: None })
            }
            _ => self.call(permit, self.batch_request(table, &first.change, &batch.ops)).await,
        };
        match response {
            Ok(Written { details: Some(details), .. }) => WriteOutcome::Partial(
                Error::new(format!(
                    "Airtable did only a part of a write in {}: {}",
                    table.name,
                    self.client.redact(&details.to_string())
                ))
                .hint("apply again to send what is missing"),
            ),
            Ok(written) => stored_records(written.records, table, &batch.ops)
                .map_or_else(WriteOutcome::Unknown, WriteOutcome::Stored),
            Err(fault) => outcome_of_fault(fault, table, first.action(), &batch.ops),
        }
    }

    fn batch_request(&self, table: &Table, kind: &Change, ops: &[Op]) -> RequestBuilder {
        let request =
            |method| self.client.request(method, &["v0", &self.address.base, table.id.as_str()]);
        let item = |op: &Op| match id_of(op) {
            Some(id) => json!({ "id": id, "fields": cell::encode(table, op.change.cells()) }),
            None => json!({ "fields": cell::encode(table, op.change.cells()) }),
        };
        let body = || {
            let mut body = json!({ "records": ops.iter().map(item).collect::<Json>(), "returnFieldsByFieldId": true });
            // `typecast` applies to the whole call. That is harmless, because every other cell is already in its exact form.
            if ops.iter().any(|op| op.needs_typecast(table)) {
                body["typecast"] = true.into();
            }
            body
        };
        match kind {
            Change::Create { .. } => request(Method::POST).json(&body()),
            Change::Delete { .. } => request(Method::DELETE).query(
                &ops.iter().filter_map(id_of).map(|id| ("records[]", id)).collect::<Vec<_>>(),
            ),
            _ => request(Method::PATCH).json(&body()),
        }
    }
}

/// Returns the response's records in the order of `ops`. Existing records are matched by id, and new
/// records by position.
fn stored_records(mut records: Vec<WireRecord>, table: &Table, ops: &[Op]) -> Result<Vec<Record>> {
    let unclear =
        |what: &str| Error::new(format!("Airtable's response to a write in {} {what}", table.name));
    if records.len() != ops.len() {
        return Err(unclear(&format!("has {} records, not {}", records.len(), ops.len())));
    }
    let fields: Vec<&Field> = table.writable().collect();
    let mut ordered = Vec::with_capacity(ops.len());
    for op in ops {
        let index = match id_of(op) {
            Some(id) => records
                .iter()
                .position(|record| record.id == *id)
                .ok_or_else(|| unclear("names other records than were sent"))?,
            None => 0,
        };
        ordered.push(records.remove(index).decode(&fields)?);
    }
    Ok(ordered)
}

fn id_of(op: &Op) -> Option<&RecordId> {
    op.change.record()?.id()
}

/// Works out what a failed call means for the ops that it carried.
fn outcome_of_fault(fault: Fault, table: &Table, action: Action, ops: &[Op]) -> WriteOutcome {
    let verb = match action {
        Action::Create => "create records in",
        Action::Attach => "upload a file to",
        Action::Comment => "restore a comment in",
        Action::Delete => "delete records in",
        _ => "update records in",
    };
    let cause = fault.cause;
    let named_record =
        ops.iter().filter_map(id_of).find(|id| fault.error.message.contains(id.as_str())).cloned();
    let scope =
        if action == Action::Comment { "data.recordComments:write" } else { "data.records:write" };
    let mut error = fault.while_trying(&format!("{verb} {}", table.name), scope);
    if named_record.is_none()
        && let Some(field) = field_at_fault(&error.message, table, ops)
    {
        error.message += &format!(" (in the field {field})");
    }
    match cause {
        Cause::BadRecordList if ops.len() > SAFE_BATCH => WriteOutcome::TooMany,
        Cause::BodyTooLarge => WriteOutcome::TooLarge(error),
        Cause::RateLimit | Cause::Unavailable(_) => WriteOutcome::Later(error),
        Cause::NoSuchRecord if named_record.is_some() => WriteOutcome::Gone(named_record, error),
        Cause::NotFound if action == Action::Delete => WriteOutcome::Gone(named_record, error),
        // An upload's URL names its record, so Airtable also responds like this if the record was deleted.
        Cause::Forbidden | Cause::NotFound if action == Action::Attach => {
            WriteOutcome::Gone(None, error)
        }
        Cause::BadRecordList | Cause::BadData | Cause::NoSuchRecord => {
            WriteOutcome::Rejected(error)
        }
        Cause::Unclear => WriteOutcome::Unknown(error),
        Cause::Quota
        | Cause::Forbidden
        | Cause::NotFound
        | Cause::Refused
        | Cause::NotPermitted
        | Cause::OffsetExpired => WriteOutcome::Refused(error),
    }
}

/// Finds the field of a refused value, since some of Airtable's messages quote only the value or the link.
/// Returns `None` if the message already names the field.
fn field_at_fault<'a>(message: &str, table: &'a Table, ops: &[Op]) -> Option<&'a str> {
    let [op] = ops else { return None };
    let is_quoted = |item: &Value| match item {
        Value::Link(link) => link.to.id().is_some_and(|id| message.contains(id.as_str())),
        other => message.contains(&format!("\"{other}\"")),
    };
    let (field, _) =
        op.change.cells().iter().find(|(_, value)| value.items().iter().any(is_quoted))?;
    table
        .field(field)
        .map(|field| field.name.as_str())
        .filter(|name| !message.contains(&format!("\"{name}\"")))
}
