//! A base, its sources, and the people who edit both.

use std::collections::BTreeMap;
use std::path::PathBuf;

use fastrand::Rng;
use rowplan::model::Run;
use rowplan::sandbox::{self, Call, FeedFault, Operation, Sandbox, Seed};
use rowplan::{Engine, Options};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::audit::Audit;
use crate::count;
use crate::driver::{Job, Trouble};
use crate::edit::Edit;
use crate::setup::{DATASET, MAIN, Mode, SECOND_DATASET, Service, Setup};

const KEYS: [&str; 12] =
    ["a", "b", "c", "d", "e", "f", "g", "h", "i", "say \"hi\"", "back\\", "two\nlines"];
const GROUPS: [&str; 5] = ["G1", "G2", "G3", "G4", "G5"];

/// A history takes milliseconds. By the server's clock, people add their records this much later, which is
/// past `settle_ms`. Within it, nothing tells their record from a lost create that they have edited.
const PEOPLE_COME_AFTER: jiff::SignedDuration = jiff::SignedDuration::from_hours(24);

/// Each record without any id, as its fields' texts by name.
pub type Content = Vec<BTreeMap<String, Vec<String>>>;

pub struct World {
    pub setup: Setup,
    pub random: Rng,
    pub sandbox: Sandbox,
    pub audit: Audit,
    /// What has happened, for a failure's message.
    pub story: Vec<String>,

    items: BTreeMap<&'static str, Json>,
    groups: Vec<&'static str>,
    /// Every value is new, so that each can be traced.
    counter: u32,
    folder: TempDir,
}

impl World {
    pub async fn new(seed: u64, is_socrata: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let setup = Setup::random(&mut random, is_socrata);
        let options = sandbox::Options {
            max_creates: if random.bool() { 25 } else { 10 },
            stale_reads: random.u64(..3),
            has_lag_headers: random.u8(..4) > 0,
            ..sandbox::Options::default()
        };
        let sandbox =
            Sandbox::start(&Seed::from_json(setup.base()).unwrap(), options).await.unwrap();
        // In memory where that is on offer: the simulation crashes a run, never the machine.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let story = vec![format!("seed {seed}, {setup:?}")];
        let mut world = Self {
            setup,
            random,
            sandbox,
            audit: Audit::default(),
            story,
            items: BTreeMap::new(),
            groups: vec![GROUPS[0]],
            counter: 0,
            folder,
        };
        world.configure();
        for _ in 0..world.random.usize(..4) {
            world.people_edit();
        }
        world.change_source();
        world
    }

    fn configure(&self) {
        for (file, config) in self.setup.config_files(&self.sandbox.url()) {
            std::fs::write(self.path(file), config.to_string()).unwrap();
        }
        std::fs::write(self.path("nothing.csv"), "Title\n").unwrap();
    }

    /// Unattended passes of a sync that writes nothing, which start or replace the base's change feed.
    pub async fn start_feed(&mut self) {
        for _ in 0..2 {
            self.drive("idle.yaml", Job::Idle, Trouble::NONE).await;
        }
    }

    pub async fn trouble_feed(&mut self) {
        use FeedFault::*;
        match self
            .random
            .choice([Lag, Lag, Lag, CatchUp, CatchUp, Gap, Expire, Break, Delete])
            .filter(|_| self.random.u8(..3) > 0)
        {
            Some(fault) => {
                count("faults of the feed", 1);
                self.story.push(format!("the feed: {fault:?}"));
                self.sandbox.disturb(fault);
            }
            None => self.start_feed().await,
        }
    }

    /// Once the feed has caught up, a plan from the mirrors is the plan from a full read.
    pub async fn compare_warm_and_cold(&mut self) {
        self.sandbox.disturb(FeedFault::CatchUp);
        let mut plans = Vec::new();
        for refresh in [false, true] {
            let (mut options, before) = (self.options(MAIN), self.sandbox.calls().len());
            options.refresh = refresh;
            let plan = Engine::open(options).unwrap().plan().await.unwrap();
            let is_whole = |call: &Call| {
                call.operation == Operation::Read && call.body.get("filterByFormula").is_none()
            };
            count(
                "plans with no full read",
                usize::from(!self.sandbox.calls()[before..].iter().any(is_whole)),
            );
            plans.push(json!([
                plan.id,
                plan.syncs.iter().map(|sync| (&sync.changes, sync.summary)).collect::<Vec<_>>()
            ]));
        }
        self.check(plans[0] == plans[1], || format!("warm: {}\ncold: {}", plans[0], plans[1]));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn options(&self, config: &str) -> Options {
        Options::new(self.path(config))
    }

    pub fn engine(&self, config: &str) -> Engine {
        Engine::open(self.options(config)).unwrap()
    }

    /// Those of every config, newest first.
    pub fn runs(&self) -> Vec<String> {
        let history = |config: &&str| self.engine(config).history(usize::MAX).unwrap();
        let mut runs: Vec<Run> = self.setup.configs().iter().flat_map(history).collect();
        runs.sort_by_key(|run| std::cmp::Reverse(run.started_at));
        runs.iter().map(|run| run.id.to_string()).collect()
    }

    fn fresh(&mut self, prefix: &str) -> String {
        self.counter += 1;
        format!("{prefix}{}", self.counter)
    }

    pub fn change_source(&mut self) {
        if self.random.bool() {
            self.groups = GROUPS
                .into_iter()
                .filter(|group| *group == GROUPS[0] || self.random.bool())
                .collect();
        }
        for key in KEYS {
            match self.random.u8(..6) {
                0 if self.items.len() > 1 => drop(self.items.remove(key)),
                1 | 2 => {
                    let files: Vec<String> = (0..self.random.u8(..5).saturating_sub(2))
                        .map(|_| self.new_file())
                        .collect();
                    let item = json!({ "SKU": key, "Name": self.fresh("name"), "Files": files });
                    self.items.insert(key, item);
                }
                _ => {}
            }
        }
        self.items
            .entry(KEYS[0])
            .or_insert(json!({ "SKU": KEYS[0], "Name": "first", "Files": [] }));
        let keys: Vec<&str> = self.items.keys().copied().collect();
        for item in self.items.values_mut() {
            for (field, names) in [("Group", &self.groups), ("Twin", &keys)] {
                if !names.iter().any(|name| item[field] == json!([name]))
                    || self.random.u8(..6) == 0
                {
                    item[field] = json!(
                        self.random
                            .choice(names)
                            .filter(|_| self.random.bool())
                            .into_iter()
                            .collect::<Vec<_>>()
                    );
                }
            }
        }
        if self.setup.service != Service::Airtable {
            self.items
                .values_mut()
                .for_each(|item| *item = json!({ "SKU": item["SKU"], "Name": item["Name"] }));
        }
        let groups: Json = self.groups.iter().map(|title| json!({ "Title": title })).collect();
        std::fs::write(self.path("groups.json"), groups.to_string()).unwrap();
        std::fs::write(
            self.path("items.json"),
            json!(self.items.values().collect::<Vec<_>>()).to_string(),
        )
        .unwrap();
    }

    fn new_file(&mut self) -> String {
        let name = self.fresh("file");
        if self.random.bool() {
            return format!("https://example.com/{name}");
        }
        std::fs::write(self.path(&name), &name).unwrap();
        name
    }

    /// A write that is held back lands first: Airtable has no conditional write, so an edit between
    /// a write's re-read and its landing is the window that no client can close.
    pub fn people_edit(&mut self) {
        self.sandbox.release();
        self.observe();
        for _ in 0..self.random.usize(1..4) {
            let records = self.records("Items");
            let record = self.random.choice(&records);
            let free = KEYS
                .into_iter()
                .filter(|key| records.iter().all(|record| record["fields"]["SKU"] != *key))
                .collect::<Vec<_>>();
            let edit = match (self.random.u8(..7), record, self.random.choice(free)) {
                (0, Some(record), _) => Edit::Delete(record),
                (1, Some(record), _) if self.setup.service == Service::Airtable => {
                    Edit::Comment(record, self.fresh("comment"))
                }
                (1 | 2, Some(record), _) => Edit::Set(record, "Note", self.fresh("note")),
                (3 | 4, Some(record), _) => Edit::Set(record, "Name", self.fresh("typed")),
                (_, _, Some(key)) => Edit::Add(key, self.fresh("typed")),
                _ => continue,
            };
            let (method, path, body) = if self.setup.service == Service::Airtable {
                edit.in_airtable()
            } else {
                edit.in_socrata()
            };
            self.story.push(format!("a person: {method} {path} {body}"));
            self.sandbox
                .act_at(jiff::Timestamp::now() + PEOPLE_COME_AFTER, method, &path, body)
                .unwrap();
            self.audit.accept(self.state());
        }
    }

    /// Each under the id by which plans know it, which a row that is deleted and added again may get again.
    pub fn records(&self, table: &str) -> Vec<Json> {
        let tables = self.sandbox.tables().unwrap();
        let found = tables.as_array().unwrap().iter().find(|candidate| candidate["name"] == table);
        let mut records =
            found.map(|table| table["records"].as_array().unwrap().clone()).unwrap_or_default();
        for record in &mut records {
            record["row"] = record["id"].clone();
            record["id"] = match self.setup.service {
                Service::Airtable => continue,
                Service::Socrata { .. } if table == "Groups" => {
                    format!("{SECOND_DATASET}#{}", record["id"].as_str().unwrap())
                }
                Service::Socrata { has_identifier: true } => {
                    format!("{DATASET}/{}", record["fields"]["SKU"].as_str().unwrap())
                }
                Service::Socrata { has_identifier: false } => {
                    format!("{DATASET}#{}", record["id"].as_str().unwrap())
                }
            }
            .into();
        }
        records
    }

    /// By id.
    pub fn state(&self) -> BTreeMap<String, Json> {
        let records = self.records("Items").into_iter().chain(self.records("Groups"));
        records.map(|record| (record["id"].as_str().unwrap().to_owned(), record)).collect()
    }

    /// Each record without any id: links by name, files by their bytes, comments without their quoting.
    pub fn content(&self) -> Content {
        let state = self.state();
        let text = |item: &Json| match (item.as_str(), item["url"].as_str()) {
            (Some(text), _) => state.get(text).map_or(text.to_owned(), |linked| {
                linked["fields"]
                    .get("SKU")
                    .unwrap_or(&linked["fields"]["Title"])
                    .as_str()
                    .unwrap()
                    .to_owned()
            }),
            (_, url) => String::from_utf8(self.sandbox.file(url.unwrap()).unwrap()).unwrap(),
        };
        let sorted = |mut texts: Vec<String>| {
            texts.sort();
            texts
        };
        let record = |record: &Json| {
            let cell = |(name, value): (&String, &Json)| {
                (
                    name.clone(),
                    sorted(value.as_array().map_or_else(
                        || vec![text(value)],
                        |items| items.iter().map(text).collect(),
                    )),
                )
            };
            let comments = record["comments"].as_array().map(|all| {
                all.iter().map(|item| text(item).lines().last().unwrap().to_owned()).collect()
            });
            record["fields"]
                .as_object()
                .unwrap()
                .iter()
                .map(cell)
                .chain(comments.map(|all| ("comments".to_owned(), sorted(all))))
                .collect()
        };
        let mut content: Vec<BTreeMap<_, _>> = state.values().map(record).collect();
        content.sort();
        content
    }

    pub async fn assert_converged(&self) {
        for config in self.setup.configs() {
            let plan = self.engine(config).plan().await.unwrap();
            let left: Vec<_> =
                plan.syncs.iter().map(|sync| (&sync.changes, &sync.problems)).collect();
            let is_calm =
                left.iter().all(|(changes, problems)| changes.is_empty() && problems.is_empty());
            self.check(is_calm, || format!("a calm run left {}", json!(left)));
        }
        let content = self.content();
        self.check(self.records("Groups").len() == self.groups.len(), || {
            format!("the tables hold {content:?}")
        });
        let mut unmatched: Vec<_> =
            content.iter().filter(|record| !record.contains_key("Title")).collect();
        for item in self.items.values() {
            let holds = |record: &BTreeMap<String, Vec<String>>,
                         (field, wanted): (&String, &Json)| {
                let mut wanted: Vec<String> = serde_json::from_value(if wanted.is_array() {
                    wanted.clone()
                } else {
                    json!([wanted])
                })
                .unwrap();
                wanted.sort();
                record.get(field).cloned().unwrap_or_default() == wanted
                    || (field == "Twin" && !self.setup.has_key)
            };
            // Of equal records, the sync may have kept the one that it is not allowed to delete.
            unmatched.sort_by_key(|record| record.contains_key("Note"));
            let found = unmatched.iter().position(|record| {
                item.as_object().unwrap().iter().all(|cell| holds(record, cell))
            });
            self.check(found.is_some(), || format!("{item} is not among {content:?}"));
            found.map(|at| unmatched.remove(at));
        }
        let may_stay = |record: &&BTreeMap<_, _>| {
            self.setup.mode == (Mode::Upsert { deletes_missing: false })
                || (self.setup.has_view && record.contains_key("Note"))
        };
        self.check(unmatched.iter().all(may_stay), || format!("no row asks for {unmatched:?}"));
    }

    #[track_caller]
    pub fn check(&self, holds: bool, message: impl FnOnce() -> String) {
        assert!(holds, "{}\n{}", self.story.join("\n"), message());
    }
}
