//! How Airtable spells ids and stores text.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::formula;
use crate::model::{Dialect, Select, Table};

#[derive(Debug)]
pub struct AirtableDialect;

impl Dialect for AirtableDialect {
    fn id_column(&self) -> &'static str {
        "airtable_record_id"
    }

    fn is_record_id(&self, text: &str) -> bool {
        is_id(text, "rec")
    }

    /// Whether `text` is the id of a user or of a group.
    fn is_collaborator_id(&self, text: &str) -> bool {
        is_id(text, "usr") || is_id(text, "ugp")
    }

    fn is_attachment_id(&self, text: &str) -> bool {
        text.starts_with("att")
    }

    fn without_mentions<'a>(&self, text: &'a str) -> Cow<'a, str> {
        static TAG: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r"</?airtable:mention(?-u:\b)[^>]*>").ok());
        let mut text = Cow::Borrowed(text);
        // In a loop, because removing one tag can join the two halves of another.
        while text.contains('<')
            && let Some(tag) = &*TAG
            && tag.is_match(&text)
        {
            text = tag.replace_all(&text, "").into_owned().into();
        }
        text
    }

    /// Airtable stores every bullet as `-`.
    fn is_same_rich_text(&self, sent: &str, stored: &str) -> bool {
        let with_dashes = |text: &str| format!("\n{text}").replace("\n* ", "\n- ");
        with_dashes(sent) == with_dashes(stored)
    }

    fn calls_to_read(&self, table: &Table, select: Select<'_>) -> usize {
        formula::filters(table, select).len()
    }
}

/// Whether `text` has the shape of an id with this prefix, such as `rec`.
pub fn is_id(text: &str, prefix: &str) -> bool {
    text.len() == 17
        && text.starts_with(prefix)
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}
