//! Puts a record's values into a request, each encoded for the place where it goes.

use std::sync::LazyLock;

use indexmap::IndexSet;
use minijinja::value::{Serde, ValueKind};
use minijinja::{Environment, ErrorKind, UndefinedBehavior, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
use serde_json::Value as Json;

use crate::error::{Error, Result};

/// A record's values, by the names that the templates use.
pub type Inputs = serde_json::Map<String, Json>;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone, Copy)]
pub enum Encoding {
    /// Not encoded here, because the caller encodes the whole text.
    Plain,
    Url,
    /// Between the quotes of a JSON or GraphQL string.
    Quoted,
    Xml,
}

/// Fills templates with the values of one record. With no record, it leaves every text as it is.
#[derive(Clone, Copy)]
pub struct Substitution<'a>(pub Option<&'a Inputs>);

impl Substitution<'_> {
    /// Renders `template`, with each inserted value encoded as `encoding` says.
    pub fn text(self, template: &str, encoding: Encoding) -> Result<String> {
        let Some(context) = self.context(template) else { return Ok(template.to_owned()) };
        let mut engine = engine();

        engine.set_formatter(move |out, _, value| {
            let text = text_of(value);
            Ok(out.write_str(&match encoding {
                Encoding::Plain => text,
                // `..` leads to the parent path even when it is percent-encoded, so it is refused.
                Encoding::Url if !text.is_empty() && text.bytes().all(|byte| byte == b'.') => {
                    return Err(minijinja::Error::new(
                        ErrorKind::InvalidOperation,
                        "a value in a URL cannot be only dots",
                    ));
                }
                Encoding::Url => utf8_percent_encode(&text, RESERVED).to_string(),
                Encoding::Quoted => {
                    let quoted = Json::from(text).to_string();
                    quoted[1..quoted.len() - 1].to_owned()
                }
                Encoding::Xml => quick_xml::escape::escape(text).into_owned(),
            })?)
        });
        engine.render_str(template, context).map_err(failed)
    }

    /// Renders each string in `template`, which is the value of the member `name`. A string that is
    /// a single `{{ … }}` is replaced by the expression's value, which keeps its JSON type.
    pub fn json(self, name: &str, template: &Json) -> Result<Json> {
        Ok(match template {
            Json::String(text) => match (self.context(text), only_expression(text)) {
                (Some(context), Some(expression)) => {
                    let engine = engine();
                    let value = engine
                        .compile_expression(expression)
                        .and_then(|compiled| compiled.eval(context));
                    serde_json::to_value(value.map_err(failed)?).unwrap_or_default()
                }
                _ if name == "query" && is_graphql(text) => {
                    self.text(text, Encoding::Quoted)?.into()
                }
                _ => self.text(text, Encoding::Plain)?.into(),
            },
            Json::Array(items) => {
                items.iter().map(|item| self.json("", item)).collect::<Result<_>>()?
            }
            Json::Object(members) => {
                let member =
                    |(name, member): (&String, &Json)| Ok((name.clone(), self.json(name, member)?));
                members.iter().map(member).collect::<Result<_>>()?
            }
            other => other.clone(),
        })
    }

    /// Renders a command's arguments. Fails if a record's value would turn an argument into an
    /// option, unless an earlier `--` has ended the options.
    pub fn arguments(self, templates: &[String]) -> Result<Vec<String>> {
        let argument = |(index, template): (usize, &String)| {
            let text = self.text(template, Encoding::Plain)?;
            if text.starts_with('-')
                && !template.starts_with('-')
                && !templates[..index].iter().any(|earlier| earlier == "--")
            {
                return Err(Error::new(
                    "a value that starts with `-` would be taken for an option",
                ));
            }
            Ok(text)
        };
        templates.iter().enumerate().map(argument).collect()
    }

    /// The variables for rendering `template`. `None` if there is no record, or the template uses
    /// none of its fields.
    fn context(self, template: &str) -> Option<Value> {
        let record = self.0?;
        if record_fields(template).is_empty() {
            return None;
        }
        Some(Value::from_pairs([("record", Value::from(Serde(record)))]))
    }
}

fn engine() -> Environment<'static> {
    let mut engine = Environment::new();
    engine.set_undefined_behavior(UndefinedBehavior::Strict);
    engine.set_fuel(Some(100_000));
    engine.set_debug(false);
    engine
}

/// The expression in `text`, if the whole text is one `{{ … }}`.
fn only_expression(text: &str) -> Option<&str> {
    text.trim().strip_prefix("{{")?.strip_suffix("}}").filter(|inner| !inner.contains("{{"))
}

/// Whether `text` has a brace that does not open a template tag, as a GraphQL query does.
fn is_graphql(text: &str) -> bool {
    text.replace("{{", "").replace("{%", "").contains('{')
}

fn text_of(value: &Value) -> String {
    match value.kind() {
        ValueKind::None => String::new(),
        ValueKind::Bool => value.is_true().to_string(),
        ValueKind::Seq => {
            let items = value.try_iter().into_iter().flatten().map(|item| text_of(&item));
            items.collect::<Vec<_>>().join(", ")
        }
        _ => value.to_string(),
    }
}

fn failed(cause: minijinja::Error) -> Error {
    let reason = cause.detail().map_or_else(|| cause.kind().to_string(), str::to_owned);
    Error::new(format!("the request cannot be made: {reason}"))
}

/// The names in `{{record.Domain}}` and `{{record["Company name"]}}`, as `text` spells them.
pub fn record_fields(text: &str) -> Vec<&str> {
    static TAG: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(?s)\{[{%].*?[%}]\}").ok());
    static FIELD: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(
            r#"(?-u:\b)record(?:\.([0-9A-Za-z_\x{80}-\x{10ffff}]+)|\[\s*"([^"]+)"\s*\]|\[\s*'([^']+)'\s*\])"#,
        )
        .ok()
    });
    let tags = TAG.iter().flat_map(|tag| tag.find_iter(text));
    let found =
        tags.flat_map(|tag| FIELD.iter().flat_map(move |field| field.captures_iter(tag.as_str())));
    found.filter_map(|found| Some(found.iter().skip(1).flatten().next()?.as_str())).collect()
}

/// The [`record_fields`] of all of `texts`, each once.
pub fn record_fields_in<'a>(texts: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let fields: IndexSet<&str> = texts.into_iter().flat_map(|text| record_fields(text)).collect();
    fields.into_iter().map(str::to_owned).collect()
}
