//! YAML text to a tree of settings, in which every scalar is text. So a column can be called `2026`,
//! and a number can be written as `${NAME}`. Only the body of a request keeps its types.

use std::path::Path;
use std::sync::Arc;

use serde::de::IgnoredAny;
use serde_json::Value as Json;
use serde_yaml::Value as Yaml;

use super::text::Text;
use crate::error::{Error, Result};
use crate::settings::ConfigPath;

/// Returns the tree, and the path of its top.
pub fn load(path: &Path, text: String) -> Result<(Json, ConfigPath)> {
    let text = Arc::new(Text { name: path.display().to_string(), text });
    let root = ConfigPath::root(Arc::clone(&text) as _);
    let mut yaml: Yaml =
        serde_yaml::from_str(&text.text).map_err(|cause| invalid_yaml(&text, &root, &cause))?;
    yaml.apply_merge().map_err(|cause| root.error(cause.to_string()))?;
    Ok((scalars_as_text(yaml, ""), root))
}

fn invalid_yaml(text: &Text, root: &ConfigPath, cause: &serde_yaml::Error) -> Error {
    let error = root.error(format!("the config is not valid YAML: {cause}"));
    // If it parses once duplicate keys are ignored, they are the cause.
    if serde_yaml::from_str::<IgnoredAny>(&text.text).is_ok() {
        return error.hint("keep one of the two");
    }
    let has_tabs = text.text.lines().any(|line| line.trim_start_matches(' ').starts_with('\t'));
    let hint = if has_tabs {
        "indent with spaces, not tabs"
    } else {
        "check the indentation, and put quotes around text that holds `:`, `{` or `#`"
    };
    let excerpt = cause.location().and_then(|location| text.line_at(location.index(), false));
    Error { excerpt, ..error.hint(hint) }
}

/// `parent` is the key under which `yaml` stands.
fn scalars_as_text(yaml: Yaml, parent: &str) -> Json {
    let entry = |(key, value): (Yaml, Yaml)| {
        let key = match scalars_as_text(key, "") {
            Json::String(text) => text,
            other => other.to_string(),
        };
        let typed_body = if (parent, key.as_str()) == ("http", "body") {
            serde_json::to_value(&value).ok()
        } else {
            None
        };
        let value = typed_body.unwrap_or_else(|| scalars_as_text(value, &key));
        (key, value)
    };
    match yaml {
        Yaml::Null => Json::Null,
        Yaml::Bool(truth) => truth.to_string().into(),
        Yaml::Number(number) => number.to_string().into(),
        Yaml::String(text) => text.into(),
        Yaml::Sequence(items) => items.into_iter().map(|item| scalars_as_text(item, "")).collect(),
        Yaml::Mapping(entries) => entries.into_iter().map(entry).collect(),
        Yaml::Tagged(tagged) => scalars_as_text(tagged.value, parent),
    }
}

/// The tree as one line of text. The journal stores hashes of it, so its form must never change.
pub fn stable_text(tree: &Json) -> String {
    match tree {
        Json::Null => "Null".to_owned(),
        Json::Bool(truth) => format!("Bool({truth})"),
        Json::Number(number) => format!("Number({number})"),
        Json::String(_) => format!("String({tree})"),
        Json::Array(items) => {
            format!("Sequence [{}]", items.iter().map(stable_text).collect::<Vec<_>>().join(", "))
        }
        Json::Object(entries) => {
            let entry = |(key, value): (&String, &Json)| {
                format!("{}: {}", Json::from(key.as_str()), stable_text(value))
            };
            format!("Mapping {{{}}}", entries.iter().map(entry).collect::<Vec<_>>().join(", "))
        }
    }
}

/// Every key and every string in the tree.
pub fn scalars(tree: &Json) -> Vec<&str> {
    match tree {
        Json::String(text) => vec![text],
        Json::Array(items) => items.iter().flat_map(scalars).collect(),
        Json::Object(entries) => entries
            .iter()
            .flat_map(|(key, value)| [key.as_str()].into_iter().chain(scalars(value)))
            .collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stable_text_is_the_one_that_version_0_1_hashed() {
        let yaml = "http: {url: 'say \"hi\"', query: [1, é], body: {a: 2, b: true, c: null}}";
        let (tree, _) = load(Path::new("sync.yaml"), yaml.to_owned()).expect("it is YAML");
        let expected = r#"Mapping {"http": Mapping {"url": String("say \"hi\""), "query": Sequence [String("1"), String("é")], "body": Mapping {"a": Number(2), "b": Bool(true), "c": Null}}}"#;
        assert_eq!(stable_text(&tree), expected);
    }
}
