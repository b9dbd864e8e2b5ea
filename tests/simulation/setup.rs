//! What each history draws before it starts: the service, the tables and the configs.

use fastrand::Rng;
use serde_json::{Value as Json, json};

pub const BASE: &str = "appSimulation0001";
pub const DATASET: &str = "simu-late";
pub const SECOND_DATASET: &str = "seco-ndly";
pub const MAIN: &str = "sync.yaml";
pub const OTHER: &str = "other.yaml";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Service {
    /// Two linked tables, with files and comments.
    Airtable,
    /// Two datasets, whose reads lag.
    Socrata { has_identifier: bool },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mode {
    Truncate,
    Upsert { deletes_missing: bool },
}

#[derive(Debug, Clone, Copy)]
pub struct Setup {
    pub service: Service,
    /// With no key, items are matched by content.
    pub has_key: bool,
    pub mode: Mode,
    /// Whether only the items with no note may be deleted.
    pub has_view: bool,
    pub has_default_guardrails: bool,
    /// Whether the groups have a config of their own, in which their sync is also called `items`.
    pub has_two_configs: bool,
    batch_size: usize,
    on_rejected: &'static str,
}

impl Setup {
    pub fn random(random: &mut Rng, is_socrata: bool) -> Self {
        let has_key = random.u8(..5) > 0;
        let has_identifier = has_key && random.bool();
        Self {
            service: if is_socrata {
                Service::Socrata { has_identifier }
            } else {
                Service::Airtable
            },
            has_key,
            mode: if has_key && random.bool() {
                Mode::Upsert { deletes_missing: random.u8(..4) > 0 }
            } else {
                Mode::Truncate
            },
            has_view: !is_socrata && random.u8(..3) == 0,
            has_default_guardrails: random.bool(),
            has_two_configs: random.u8(..3) == 0,
            batch_size: random.choice([2, 4, 25]).unwrap(),
            on_rejected: random.choice(["skip", "stop"]).unwrap(),
        }
    }

    /// In the order in which they have to be applied: items link to groups.
    pub fn configs(&self) -> &'static [&'static str] {
        if self.has_two_configs { &[OTHER, MAIN] } else { &[MAIN] }
    }

    pub fn base(&self) -> Json {
        let Service::Socrata { has_identifier } = self.service else { return airtable_base() };
        let columns = |names: &[&str]| -> Json {
            names.iter().map(|name| json!({ "name": name, "dataTypeName": "text" })).collect()
        };
        let metadata = json!({ "rowIdentifier": has_identifier.then_some("sku") });
        json!({ "datasets": [
            { "id": DATASET, "name": "Items", "columns": columns(&["SKU", "Name", "Note"]), "metadata": metadata },
            { "id": SECOND_DATASET, "name": "Groups", "columns": columns(&["Title"]) },
        ]})
    }

    /// Each file's name and content, for a sandbox at `url`.
    pub fn config_files(&self, url: &str) -> Vec<(&'static str, Json)> {
        let guardrails = match self.has_default_guardrails {
            true => json!({}),
            false => json!({ "max_delete_share": "100%", "max_clear_share": "100%" }),
        };
        let mut items = json!({
            "source": { "file": "items.json" }, "destination": self.destination(url, "Items"), "guardrails": guardrails,
            "key": if self.has_key { vec!["SKU"] } else { vec![] }, "fields": self.fields(), "on_rejected": self.on_rejected,
        });
        match self.mode {
            Mode::Truncate => items["mode"] = "truncate".into(),
            Mode::Upsert { deletes_missing } => items["delete_missing"] = deletes_missing.into(),
        }
        if self.has_view {
            items["destination"]["airtable"]["view"] = "Unnoted".into();
        }
        let groups = json!({
            "source": { "file": "groups.json" }, "destination": self.destination(url, "Groups"), "mode": "truncate",
            "key": "Title", "fields": { "Title": "Title" }, "guardrails": guardrails,
        });
        let idle = json!({ "source": { "file": "nothing.csv" }, "destination": groups["destination"], "key": "Title" });

        let mut files = vec![("idle.yaml", json!({ "syncs": { "idle": idle } }))];
        if self.has_two_configs {
            files.extend(
                [(MAIN, items), (OTHER, groups)]
                    .map(|(file, sync)| (file, json!({ "syncs": { "items": sync } }))),
            );
        } else {
            files.push((MAIN, json!({ "syncs": { "items": items, "groups": groups } })));
        }
        files
    }

    fn fields(&self) -> Json {
        let mut fields = json!({ "SKU": "SKU", "Name": "Name" });
        if self.service == Service::Airtable {
            (fields["Group"], fields["Files"]) = (json!("Group"), json!({ "files_dir": "." }));
            if self.has_key {
                fields["Twin"] = json!({ "separator": "|" });
            }
        }
        fields
    }

    fn destination(&self, url: &str, table: &str) -> Json {
        let (kind, mut settings) = match self.service {
            Service::Airtable => (
                "airtable",
                json!({ "base_id": BASE, "table": table, "token": "simulated", "api_base_url": url, "request_interval_ms": 0 }),
            ),
            Service::Socrata { .. } => {
                let dataset = if table == "Items" { DATASET } else { SECOND_DATASET };
                (
                    "socrata",
                    json!({ "domain": url, "dataset": dataset, "key_id": "id", "key_secret": "simulated" }),
                )
            }
        };
        settings["batch_size"] = self.batch_size.into();
        (settings["settle_ms"], settings["timeout_ms"]) = (3_600_000.into(), 86_400_000.into());
        json!({ kind: settings })
    }
}

fn airtable_base() -> Json {
    let text = |name| json!({ "name": name, "type": "singleLineText" });
    let link = |name, table, inverse: Option<&str>| json!({ "name": name, "type": "multipleRecordLinks", "options": { "linkedTableId": table, "inverseLinkFieldId": inverse } });
    let files = json!({ "name": "Files", "type": "multipleAttachments" });
    let items = [
        text("SKU"),
        text("Name"),
        text("Note"),
        link("Group", "Groups", Some("Items")),
        link("Twin", "Items", None),
        files,
    ];
    json!({ "id": BASE, "tables": [
        { "name": "Items", "fields": items, "views": [{ "name": "Unnoted", "filter": "NOT({Note})" }] },
        { "name": "Groups", "fields": [text("Title"), link("Items", "Items", Some("Group"))] },
    ]})
}
