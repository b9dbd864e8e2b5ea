//! JSONPath over raw JSON, so that what it finds keeps every digit.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use serde_json::value::RawValue;
use serde_json_path::{JsonPath, PathElement};

use super::raw::{Name, broken, is_list, items, members};
use crate::error::{Error, Result};
use crate::text::{find_named, first_path_step, suggest};

/// A JSONPath in two parts. The leading plain steps (names and indexes) must find a value, and
/// their names are matched as loosely as column names are. The rest selects from that value, and
/// may select nothing.
pub struct Path {
    /// The setting that the path came from, for messages.
    setting: &'static str,
    pub steps: Vec<String>,
    rest: Option<JsonPath>,
    /// Whether the rest has a filter.
    pub has_filter: bool,
    /// Whether the rest takes one value from each item of a list, as `[*].node` does.
    maps_items: bool,
}

impl Path {
    pub fn parse(setting: &'static str, text: &str) -> Result<Self> {
        let text = text.trim();
        let mut steps = Vec::new();
        let mut rest = text.strip_prefix('$').unwrap_or(text);
        while let Some((step, after)) = first_path_step(rest) {
            steps.push(step.to_owned());
            rest = after;
        }
        let malformed = |reason: String| {
            Error::new(format!("`{setting}` is not a path that can be read: {reason}"))
                .hint("write it as $.data.items, $.edges[*].node or $.data[-1].id")
        };
        if rest.split(['\'', '"']).step_by(2).any(|code| code.contains('$')) {
            return Err(malformed("a filter cannot refer to `$`".to_owned()));
        }
        let has_filter = rest.contains('?');
        let maps_items = rest
            .strip_prefix("[*]")
            .is_some_and(|tail| !tail.contains(['*', '?', ':', ',']) && !tail.contains(".."));
        let rest = match rest {
            "" | "." | "[*]" => None,
            _ => Some(
                JsonPath::parse(&format!("${rest}"))
                    .map_err(|cause| malformed(cause.message().to_owned()))?,
            ),
        };
        Ok(Self { setting, steps, rest, has_filter, maps_items })
    }

    /// The value that the plain steps lead to. Fails if a step finds nothing.
    pub fn start<'a>(&self, mut value: &'a RawValue) -> Result<&'a RawValue> {
        for step in &self.steps {
            let missing = || Error::new(format!("`{}` finds no `{step}`", self.setting));
            value = match step.parse::<usize>() {
                Ok(index) if is_list(value) => items(value)?.get(index).ok_or_else(missing)?,
                _ => {
                    let members = members(value)?;
                    let names = || members.iter().map(|(name, _)| name.as_ref());
                    let found = find_named(&members, step, |(name, _)| name.as_ref());
                    found.ok_or_else(|| missing().hint(suggest(step, names())))?.1
                }
            };
        }
        Ok(value)
    }

    /// The values that the rest of the path selects from `start`, the result of [`Self::start`].
    pub fn select<'a>(&self, start: &'a RawValue) -> Result<Vec<&'a RawValue>> {
        let Some(rest) = &self.rest else { return Ok(vec![start]) };
        let tree: serde_json::Value = serde_json::from_str(start.get()).map_err(broken)?;
        let mut cache = ChildCache::default();
        let mut selected = Vec::new();
        for location in rest.query_located(&tree).locations() {
            let mut value = Some(start);
            for step in location.iter() {
                value = value.map(|value| cache.child(value, step)).transpose()?.flatten();
            }
            selected.extend(value);
        }
        Ok(selected)
    }

    /// The rows at `start`, the result of [`Self::start`]. If the path has only plain steps, they
    /// are the items of that list. Otherwise they are the selected values, with each list replaced
    /// by its items.
    pub fn rows<'a>(&self, start: &'a RawValue) -> Result<Vec<&'a RawValue>> {
        if self.rest.is_none() {
            return items(start);
        }
        let flatten = |value| if is_list(value) { items(value) } else { Ok(vec![value]) };
        let mut selected = self.select(start)?;
        selected.retain(|value| value.get() != "null");
        if self.maps_items && is_list(start) && selected.len() < items(start)?.len() {
            return Err(Error::new("`rows` finds nothing in some items of its list")
                .hint("check the path; to skip such items, filter them, as in $.edges[?@.node != null].node"));
        }
        Ok(selected.into_iter().map(flatten).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Whether the path goes on after its plain steps, and so can find rows in a value that is not
    /// a list.
    pub fn has_selector(&self) -> bool {
        self.rest.is_some()
    }

    /// The last value that the path finds in `root`, if it finds any.
    pub fn last<'a>(&self, root: &'a RawValue) -> Result<Option<&'a RawValue>> {
        self.start(root).map_or(Ok(None), |start| Ok(self.select(start)?.pop()))
    }
}

/// The children of lists and objects, by the address of the parent's text, so that each parent is
/// split only once.
#[derive(Default)]
struct ChildCache<'a> {
    lists: HashMap<*const u8, Vec<&'a RawValue>>,
    objects: HashMap<*const u8, HashMap<std::borrow::Cow<'a, str>, &'a RawValue>>,
}

impl<'a> ChildCache<'a> {
    fn child(
        &mut self,
        value: &'a RawValue,
        step: &PathElement<'_>,
    ) -> Result<Option<&'a RawValue>> {
        let address = value.get().as_ptr();
        Ok(match step {
            PathElement::Index(index) => match self.lists.entry(address) {
                Entry::Occupied(list) => list.get().get(*index).copied(),
                Entry::Vacant(list) => list.insert(items(value)?).get(*index).copied(),
            },
            PathElement::Name(name) => match self.objects.entry(address) {
                Entry::Occupied(object) => object.get().get(*name).copied(),
                Entry::Vacant(object) => {
                    let members =
                        members(value)?.into_iter().map(|(Name(name), member)| (name, member));
                    object.insert(members.collect()).get(*name).copied()
                }
            },
        })
    }
}
