//! Finds what a token may not do. Airtable does not list a token's scopes, so each one is tried.

use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::{Value as Json, json};

use super::Airtable;
use super::fault::Cause;
use crate::error::Error;
use crate::model::{Problem, Severity};
use crate::text::find_named;

const TOKENS_PAGE: &str = "https://airtable.com/create/tokens";

/// Why a call is not allowed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Refusal {
    /// The token lacks the scope or the base.
    Scope,
    /// The token's user lacks the role.
    Role,
}

/// Something that a token may be allowed to do.
struct Right {
    scope: &'static str,
    action: &'static str,
    /// The role that the token's user needs.
    role: &'static str,
    /// What follows from lacking it, as the end of a sentence.
    effect: &'static str,
    severity: Severity,
}

const READ_SCHEMA: Right = Right {
    scope: "schema.bases:read",
    action: "read the base",
    role: "a reader",
    effect: "",
    severity: Severity::Error,
};
const READ: Right = Right { scope: "data.records:read", action: "read the table", ..READ_SCHEMA };
const WRITE: Right = Right {
    scope: "data.records:write",
    action: "edit the table",
    role: "an editor",
    ..READ_SCHEMA
};
const DEFINE: Right = Right {
    scope: "schema.bases:write",
    action: "create tables and fields",
    role: "a creator",
    effect: ", which `create` needs",
    severity: Severity::Error,
};
const FEED: Right = Right {
    scope: "webhook:manage",
    action: "create webhooks",
    role: "a creator",
    effect: ", so unattended runs read whole tables",
    severity: Severity::Note,
};

impl Right {
    fn lacking(self, refusal: Refusal) -> Problem {
        let Self { scope, action, role, effect, severity } = self;
        let detail = match refusal {
            Refusal::Scope => Error::new(format!("the token lacks the scope {scope}{effect}"))
                .hint(format!("add it to the token at {TOKENS_PAGE}; the token's user also has to be {role} of the base")),
            Refusal::Role => Error::new(format!("the token's user may not {action}{effect}"))
                .hint(format!("use the token of {role} of the base; a table's own permissions apply too, and a synced table cannot be written")),
        };
        Problem { severity, detail }
    }
}

impl Airtable {
    /// A write is tested with an empty one. Airtable always refuses that, but with a 403 only if it is not allowed.
    pub(super) async fn missing_scopes(&self) -> Vec<Problem> {
        let (base, settings) = (self.address.base.as_str(), &self.settings);
        let tables = ["v0", "meta", "bases", base, "tables"];
        let schema = self.fetch::<Json>(|| self.client.request(Method::GET, &tables)).await;
        // Scopes apply to the whole base, so any table will do if `table` is misspelt or yet to be created.
        let table = match &schema {
            Ok(schema) => {
                let all = schema["tables"].as_array().map_or(&[][..], Vec::as_slice);
                let by = |key| {
                    find_named(all, &settings.table, |table| {
                        table[key].as_str().unwrap_or_default()
                    })
                };
                by("id").or(by("name")).or(all.first()).and_then(|table| table["id"].as_str())
            }
            Err(fault) if matches!(fault.cause, Cause::Forbidden | Cause::NotFound) => {
                Some(settings.table.as_str())
            }
            Err(_) => return Vec::new(),
        };
        let (mut read, mut write, mut define, mut feed) = (None, None, None, None);
        if let Some(table) = table {
            read = self
                .refusal(
                    Method::POST,
                    &["v0", base, table, "listRecords"],
                    json!({ "maxRecords": 1 }),
                )
                .await;
            write =
                self.refusal(Method::PATCH, &["v0", base, table], json!({ "records": [] })).await;
        }
        if schema.is_err() && read.is_some() && write.is_some() {
            let hint = format!(
                "check `base_id`; at {TOKENS_PAGE}, add the base under Access, with the scopes data.records:read, data.records:write and schema.bases:read"
            );
            return vec![
                Error::new(format!("the token cannot reach base {base}")).hint(hint).into(),
            ];
        }

        // Airtable may refuse an empty write for being empty before it looks at the role, so the role is read too.
        let role = self.role().await;
        let lacks_role = |enough: &[&str]| {
            role.as_deref().filter(|role| !enough.contains(role)).map(|_| Refusal::Role)
        };
        write = write.or(lacks_role(&["edit", "create", "owner"]));
        if settings.create {
            define = self
                .refusal(Method::POST, &tables, json!({}))
                .await
                .or(lacks_role(&["create", "owner"]));
        }
        if settings.change_feed {
            feed = self
                .refusal(Method::POST, &["v0", "bases", base, "webhooks"], json!({}))
                .await
                .or(lacks_role(&["create", "owner"]));
        }

        let schema = schema.is_err().then_some(Refusal::Scope);
        let rights =
            [(READ_SCHEMA, schema), (READ, read), (WRITE, write), (DEFINE, define), (FEED, feed)];
        rights.into_iter().filter_map(|(right, refusal)| Some(right.lacking(refusal?))).collect()
    }

    /// The permission level of the token's user in the base. `None` if the first page of bases does not give it.
    async fn role(&self) -> Option<String> {
        let list: Json =
            self.fetch(|| self.client.request(Method::GET, &["v0", "meta", "bases"])).await.ok()?;
        let base =
            list["bases"].as_array()?.iter().find(|base| base["id"] == *self.address.base)?;
        base["permissionLevel"].as_str().map(str::to_owned)
    }

    async fn refusal(&self, method: Method, path: &[&str], body: Json) -> Option<Refusal> {
        let request = || self.client.request(method.clone(), path).json(&body);
        match self.fetch::<IgnoredAny>(request).await.err()?.cause {
            Cause::Forbidden | Cause::NotFound => Some(Refusal::Scope),
            Cause::NotPermitted => Some(Refusal::Role),
            _ => None,
        }
    }
}
