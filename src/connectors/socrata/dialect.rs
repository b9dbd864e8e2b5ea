//! How Socrata spells ids, and what it is sent of text.

use std::borrow::Cow;

use super::filter;
use crate::connectors::airtable::AirtableDialect;
use crate::model::{Dialect, Select, Table};

#[derive(Debug)]
pub struct SocrataDialect;

/// A dataset's rows often come from an Airtable table, whose ids and mention tags must not be published.
impl Dialect for SocrataDialect {
    fn id_column(&self) -> &'static str {
        AirtableDialect.id_column()
    }

    fn without_mentions<'a>(&self, text: &'a str) -> Cow<'a, str> {
        AirtableDialect.without_mentions(text)
    }

    fn calls_to_read(&self, table: &Table, select: Select<'_>) -> usize {
        filter::filters(table, select).len()
    }
}

/// Whether `text` has the shape of `ab12-cd34`.
pub fn is_dataset_id(text: &str) -> bool {
    let is_half = |half: &str| {
        half.len() == 4
            && half.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
    };
    text.split_once('-').is_some_and(|(first, second)| is_half(first) && is_half(second))
}
