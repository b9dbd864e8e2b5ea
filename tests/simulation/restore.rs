//! Shows that what a run has removed can be brought back, by reverting it with `--force`.

use std::collections::HashSet;

use serde_json::Value as Json;

use crate::audit::values;
use crate::count;
use crate::driver::{Job, Trouble};
use crate::setup::MAIN;
use crate::world::{Content, World};

/// The tables just before a run sent anything.
pub struct Before {
    content: Content,
    records: Vec<Json>,
    removals: usize,
    deletes_by_people: usize,
}

impl World {
    pub fn before_run(&self) -> Before {
        Before {
            content: self.content(),
            records: self.state().into_values().collect(),
            removals: self.audit.removed.len(),
            deletes_by_people: self.audit.deleted_by_people.len(),
        }
    }

    /// `run` is the newest. People may get at its records first, even while its writes are in doubt.
    pub async fn restore(&mut self, run: String, before: Before, people_come_first: bool) {
        self.sandbox.release();
        self.observe();
        let removed = self.audit.removed[before.removals..].to_vec();
        let left: HashSet<String> = self.state().into_keys().collect();
        if people_come_first {
            self.people_edit();
        }
        let added: Vec<Json> = self
            .state()
            .into_values()
            .filter(|record| !left.contains(record["id"].as_str().unwrap()))
            .collect();
        self.drive(MAIN, Job::Revert { run, force: true }, Trouble::NONE).await;

        if !people_come_first {
            count("runs restored exactly", 1);
            return self.check(self.content() == before.content, || {
                format!("the revert left\n{:?}\nnot\n{:?}", self.content(), before.content)
            });
        }
        // What a person has deleted since stays deleted, and a key that a person has taken stays theirs.
        let is_out_of_reach = |old: &Json| {
            let deleted = &self.audit.deleted_by_people[before.deletes_by_people..];
            let is_taken = |new: &Json| {
                self.setup.has_key
                    && new["id"] != old["id"]
                    && new["fields"]["SKU"] == old["fields"]["SKU"]
            };
            deleted.iter().any(|record| {
                record["id"] == old["id"] && left.contains(old["id"].as_str().unwrap())
            }) || added.iter().any(is_taken)
        };
        let lost: Vec<&Json> = before.records.iter().filter(|old| is_out_of_reach(old)).collect();
        let now: HashSet<String> = self.state().values().flat_map(values).collect();
        for (id, value) in removed.iter().filter(|(id, _)| lost.iter().all(|old| old["id"] != **id))
        {
            let was_there =
                before.records.iter().any(|old| old["id"] == **id && values(old).contains(value));
            count("values restored after people's edits", usize::from(was_there));
            self.check(!was_there || now.contains(value), || {
                format!("`{value}` of {id} did not come back")
            });
        }
        if self.setup.has_key {
            let lost: Vec<&str> =
                lost.iter().filter_map(|old| old["fields"]["SKU"].as_str()).collect();
            self.check_links(&before.content, &lost);
        }
    }

    /// People make no links, so each is as it was, but for those of the items with the keys `lost`.
    fn check_links(&self, before: &Content, lost: &[&str]) {
        let links = |content: &Content| -> HashSet<[String; 3]> {
            let mut links = HashSet::new();
            for record in content.iter().filter(|record| record.contains_key("SKU")) {
                for field in ["Group", "Twin"] {
                    let targets = record.get(field).into_iter().flatten();
                    links.extend(
                        targets.map(|target| [&record["SKU"][0], field, target].map(str::to_owned)),
                    );
                }
            }
            links.retain(|[from, _, to]| {
                !lost.contains(&from.as_str()) && !lost.contains(&to.as_str())
            });
            links
        };
        let (expected, found) = (links(before), links(&self.content()));
        count("links restored after people's edits", expected.len());
        self.check(expected == found, || {
            format!("these links differ: {:?}", expected.symmetric_difference(&found))
        });
    }
}
