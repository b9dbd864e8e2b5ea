//! JSONPath over raw JSON, so that what it finds keeps every digit.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use serde_json::value::RawValue;
use serde_json_path::{JsonPath, PathElement};

use super::raw::{Name, broken, is_list, items, members};
use crate::error::{Error, Result};
use crate::text::{find_named, first_path_step, suggest};

/// The plain steps at the start of a path have to find something, and match names as columns do.
/// The rest selects from what they find, and may select nothing.
pub struct Path {
    setting: &'static str,
    pub steps: Vec<String>,
    rest: Option<JsonPath>,
    /// Whether the rest has a filter.
    pub filters: bool,
    /// Whether the rest takes one value from each item of a list, as `[*].node` does.
    maps: bool,
}

impl Path {
    pub fn parse(setting: &'static str, text: &str) -> Result<Self> {
        let text = text.trim();
        let (mut steps, mut rest) = (Vec::new(), text.strip_prefix('$').unwrap_or(text));
        while let Some((step, after)) = first_path_step(rest) {
            steps.push(step.to_owned());
            rest = after;
        }
        let malformed = |why: String| {
            Error::new(format!("`{setting}` is not a path that can be read: {why}"))
                .hint("write it as $.data.items, $.edges[*].node or $.data[-1].id")
        };
        if rest.split(['\'', '"']).step_by(2).any(|code| code.contains('$')) {
            return Err(malformed("a filter cannot refer to `$`".to_owned()));
        }
        let filters = rest.contains('?');
        let maps = rest
            .strip_prefix("[*]")
            .is_some_and(|tail| !tail.contains(['*', '?', ':', ',']) && !tail.contains(".."));
        let rest =
            (!matches!(rest, "" | "." | "[*]")).then(|| JsonPath::parse(&format!("${rest}")));
        let rest = rest.transpose().map_err(|cause| malformed(cause.message().to_owned()))?;
        Ok(Self { setting, steps, rest, filters, maps })
    }

    /// What the plain steps lead to.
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

    /// What the rest selects from the [`Self::start`].
    pub fn select<'a>(&self, start: &'a RawValue) -> Result<Vec<&'a RawValue>> {
        let Some(rest) = &self.rest else { return Ok(vec![start]) };
        let tree: serde_json::Value = serde_json::from_str(start.get()).map_err(broken)?;
        let (mut opened, mut selected) = (Opened::default(), Vec::new());
        for location in rest.query_located(&tree).locations() {
            let mut value = Some(start);
            for step in location.iter() {
                value = value.map(|value| opened.child(value, step)).transpose()?.flatten();
            }
            selected.extend(value);
        }
        Ok(selected)
    }

    /// The rows at the [`Self::start`]: the items of a list, or what is selected, with lists spread.
    pub fn rows<'a>(&self, start: &'a RawValue) -> Result<Vec<&'a RawValue>> {
        if self.rest.is_none() {
            return items(start);
        }
        let spread = |value| if is_list(value) { items(value) } else { Ok(vec![value]) };
        let mut selected = self.select(start)?;
        selected.retain(|value| value.get() != "null");
        if self.maps && is_list(start) && selected.len() < items(start)?.len() {
            return Err(Error::new("`rows` finds nothing in some items of its list")
                .hint("check the path; to pass over such items, filter them, as in $.edges[?@.node != null].node"));
        }
        Ok(selected.into_iter().map(spread).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Whether the rest can find rows in a start that is not a list.
    pub fn selects(&self) -> bool {
        self.rest.is_some()
    }

    /// The last value that the path finds in `root`, if it finds any.
    pub fn last<'a>(&self, root: &'a RawValue) -> Result<Option<&'a RawValue>> {
        self.start(root).map_or(Ok(None), |start| Ok(self.select(start)?.pop()))
    }
}

/// Lists and objects by where their text starts, so that each is split only once.
#[derive(Default)]
struct Opened<'a> {
    lists: HashMap<*const u8, Vec<&'a RawValue>>,
    objects: HashMap<*const u8, HashMap<std::borrow::Cow<'a, str>, &'a RawValue>>,
}

impl<'a> Opened<'a> {
    fn child(
        &mut self,
        value: &'a RawValue,
        step: &PathElement<'_>,
    ) -> Result<Option<&'a RawValue>> {
        let place = value.get().as_ptr();
        Ok(match step {
            PathElement::Index(index) => match self.lists.entry(place) {
                Entry::Occupied(list) => list.get().get(*index).copied(),
                Entry::Vacant(list) => list.insert(items(value)?).get(*index).copied(),
            },
            PathElement::Name(name) => match self.objects.entry(place) {
                Entry::Occupied(object) => object.get().get(*name).copied(),
                Entry::Vacant(object) => {
                    let members = members(value)?.into_iter().map(|(Name(name), it)| (name, it));
                    object.insert(members.collect()).get(*name).copied()
                }
            },
        })
    }
}
