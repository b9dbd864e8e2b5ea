//! Which scopes a token lacks. Airtable does not list them, so each is tried.

use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::{Value as Json, json};

use super::Airtable;
use super::fault::Cause;
use crate::error::Error;
use crate::model::{Problem, Severity};

const TOKENS: &str = "https://airtable.com/create/tokens";

impl Airtable {
    /// A write is tried with nothing to write: that is refused either way, but for lack of the scope with a 403.
    pub(super) async fn missing_scopes(&self) -> Vec<Problem> {
        let (base, settings) = (self.address.base.as_str(), &self.settings);
        let tables = ["v0", "meta", "bases", base, "tables"];
        let schema = self.fetch::<Json>(|| self.client.request(Method::GET, &tables)).await;
        // Scopes hold for the whole base, so any table will do, and a misspelt name does not matter.
        let table = match &schema {
            Ok(schema) => schema["tables"][0]["id"].as_str().unwrap_or(&settings.table),
            Err(fault) if matches!(fault.cause, Cause::Forbidden | Cause::NotFound) => {
                &settings.table
            }
            Err(_) => return Vec::new(),
        };
        let lacks_read = self
            .is_forbidden(
                Method::POST,
                &["v0", base, table, "listRecords"],
                Some(json!({ "maxRecords": 1 })),
            )
            .await;
        let lacks_write = self
            .is_forbidden(Method::PATCH, &["v0", base, table], Some(json!({ "records": [] })))
            .await;
        if schema.is_err() && lacks_read && lacks_write {
            let hint = format!(
                "check `base_id`; at {TOKENS}, add the base under Access, with the scopes data.records:read, data.records:write and schema.bases:read"
            );
            return vec![
                Error::new(format!("the token cannot reach base {base}")).hint(hint).into(),
            ];
        }
        let lacks_define =
            settings.create && self.is_forbidden(Method::POST, &tables, Some(json!({}))).await;
        let lacks_feed = settings.change_feed
            && self.is_forbidden(Method::GET, &["v0", "bases", base, "webhooks"], None).await;
        let scopes = [
            (schema.is_err(), Severity::Error, "schema.bases:read", ""),
            (lacks_read, Severity::Error, "data.records:read", ""),
            (
                lacks_write,
                Severity::Error,
                "data.records:write",
                ", or its user may not edit the base",
            ),
            (lacks_define, Severity::Error, "schema.bases:write", ", which `create` needs"),
            (
                lacks_feed,
                Severity::Note,
                "webhook:manage",
                ", so unattended runs read whole tables",
            ),
        ];
        let problem = |(_, severity, scope, so)| Problem {
            severity,
            detail: Error::new(format!("the token lacks the scope {scope}{so}"))
                .hint(format!("add it to the token at {TOKENS}")),
        };
        scopes.into_iter().filter(|(is_missing, ..)| *is_missing).map(problem).collect()
    }

    async fn is_forbidden(&self, method: Method, path: &[&str], body: Option<Json>) -> bool {
        let request = || {
            body.iter()
                .fold(self.client.request(method.clone(), path), |request, body| request.json(body))
        };
        self.fetch::<IgnoredAny>(request)
            .await
            .is_err_and(|fault| matches!(fault.cause, Cause::Forbidden | Cause::NotFound))
    }
}
