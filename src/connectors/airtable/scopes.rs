//! Finds the scopes that a token lacks. Airtable does not list a token's scopes, so each one is tried.

use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::{Value as Json, json};

use super::Airtable;
use super::fault::Cause;
use crate::error::Error;
use crate::model::{Problem, Severity};

const TOKENS_PAGE: &str = "https://airtable.com/create/tokens";

impl Airtable {
    /// A write scope is tested with an empty write. Airtable always refuses that, but with a 403 only if the
    /// scope is missing.
    pub(super) async fn missing_scopes(&self) -> Vec<Problem> {
        let base = self.address.base.as_str();
        let settings = &self.settings;
        let tables = ["v0", "meta", "bases", base, "tables"];
        let schema = self.fetch::<Json>(|| self.client.request(Method::GET, &tables)).await;
        // Scopes apply to the whole base, so the first table is used. That works even if `table` is misspelt.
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
                "check `base_id`; at {TOKENS_PAGE}, add the base under Access, with the scopes data.records:read, data.records:write and schema.bases:read"
            );
            return vec![
                Error::new(format!("the token cannot reach base {base}")).hint(hint).into(),
            ];
        }
        let lacks_schema_write =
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
            (lacks_schema_write, Severity::Error, "schema.bases:write", ", which `create` needs"),
            (
                lacks_feed,
                Severity::Note,
                "webhook:manage",
                ", so unattended runs read whole tables",
            ),
        ];
        let problem = |(_, severity, scope, explanation)| Problem {
            severity,
            detail: Error::new(format!("the token lacks the scope {scope}{explanation}"))
                .hint(format!("add it to the token at {TOKENS_PAGE}")),
        };
        scopes.into_iter().filter(|(is_missing, ..)| *is_missing).map(problem).collect()
    }

    async fn is_forbidden(&self, method: Method, path: &[&str], body: Option<Json>) -> bool {
        let request = || {
            let request = self.client.request(method.clone(), path);
            match &body {
                Some(body) => request.json(body),
                None => request,
            }
        };
        self.fetch::<IgnoredAny>(request)
            .await
            .is_err_and(|fault| matches!(fault.cause, Cause::Forbidden | Cause::NotFound))
    }
}
