//! Text as YAML, for writing a config.

/// `text` as a value that a config reads back as that text, with no variable in it.
pub fn scalar(text: &str) -> String {
    quoted(&text.replace("${", "$${"))
}

/// `text` as YAML that reads back as that text, also inside brackets and braces.
pub fn quoted(text: &str) -> String {
    let is_simple =
        text.chars().all(|character| character.is_alphanumeric() || " _-./".contains(character));
    let reads_back = serde_yaml::from_str::<serde_yaml::Value>(text)
        .is_ok_and(|value| value.as_str() == Some(text));
    if is_simple && reads_back {
        text.to_owned()
    } else {
        serde_json::Value::from(text).to_string()
    }
}
