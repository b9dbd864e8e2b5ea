//! Changes a config in memory to get past one mistake, so that `check` can report the next one too.

use serde_json::{Map, Value as Json};

use crate::error::{Error, ErrorKind};
use crate::text::fold;

/// Settings of a destination that can be removed without changing which table is reached.
const DISPENSABLE: [&str; 6] =
    ["view", "batch_size", "typecast", "change_feed", "geocoding", "rate_limit_max_retries"];

/// Corrects or removes the setting that `error` is about. Returns false, and changes nothing, if that
/// would leave nothing to check or would cause mistakes of its own.
pub fn apply(tree: &mut Json, error: &Error) -> bool {
    let keys: Vec<&str> = error.setting().iter().map(String::as_str).collect();
    match (keys.as_slice(), error.suggestion()) {
        ([parents @ .., name], suggestion) if error.kind == ErrorKind::UnknownSetting => {
            let Some(settings) = settings_at(tree, parents) else { return false };
            let Some(value) = settings.shift_remove(*name) else { return false };
            if let Some(correct_name) = suggestion {
                settings.entry(correct_name).or_insert(value);
            }
            true
        }
        ([parents @ .., name @ ("table" | "mode")], Some(suggestion))
            if !parents.contains(&"fields") =>
        {
            let Some(settings) = settings_at(tree, parents) else { return false };
            settings.insert((*name).to_owned(), suggestion.into()) != Some(suggestion.into())
        }
        (["syncs", sync, "fields", field, ..], _) => {
            let key = &tree["syncs"][sync]["key"];
            let key_names = key.as_array().into_iter().flatten().chain([key]);
            let is_in_key =
                key_names.filter_map(Json::as_str).any(|name| fold(name) == fold(field));
            let removed_field = remove(tree, &["syncs", sync, "fields"], field);
            let removed_key = is_in_key && remove_key(tree, sync);
            removed_field || removed_key
        }
        (["syncs", sync, "key" | "mode" | "record_id", ..], _) => remove_key(tree, sync),
        (["syncs", _, "guardrails", name], _) => remove(tree, &keys[..3], name),
        (["syncs", _, "destination", _, name], _)
            if name.ends_with("_ms") || DISPENSABLE.contains(name) =>
        {
            remove(tree, &keys[..4], name)
        }
        (["syncs", _, "source" | "destination" | "fields" | "for_each" | "explode", ..], _) => {
            false
        }
        (["syncs", sync, setting, ..], _) => remove(tree, &["syncs", sync], setting),
        _ => false,
    }
}

/// Turns the sync into one that only appends rows, which still shows whether the rows fit their fields.
fn remove_key(tree: &mut Json, sync: &str) -> bool {
    let Some(settings) = settings_at(tree, &["syncs", sync]) else { return false };
    if settings.contains_key("for_each") {
        return false;
    }
    let before = settings.clone();
    for name in ["key", "record_id", "delete_missing", "mark_missing"] {
        settings.shift_remove(name);
    }
    settings.insert("mode".into(), "create".into());
    *settings != before
}

fn remove(tree: &mut Json, parents: &[&str], name: &str) -> bool {
    settings_at(tree, parents).is_some_and(|settings| settings.shift_remove(name).is_some())
}

fn settings_at<'a>(tree: &'a mut Json, keys: &[&str]) -> Option<&'a mut Map<String, Json>> {
    keys.iter().try_fold(tree, |tree, key| tree.get_mut(key))?.as_object_mut()
}
