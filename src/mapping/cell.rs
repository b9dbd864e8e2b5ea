//! One datum to one cell. The field's type decides how text is read.

use std::borrow::Cow;
use std::collections::HashMap;

use percent_encoding::percent_decode_str;
use url::Url;

use super::format::ParsedValue;
use super::scalar::scalar;
use super::{Inspect, date, duration, geo, number, split};
use crate::model::{Barcode, Datum, Field, File, FileSource, Kind, Value, WebLink};
use crate::spec::{LinkRule, Rule};
use crate::text::{fold, suggest, tidy};

const MAX_TEXT: usize = 100_000;

/// Reads one field's values. Each error completes "the column holds `x`, …".
pub struct Reader<'a> {
    rule: &'a Rule,
    /// By folded name: the field's options, then those that this source adds. Where several fold
    /// alike, only an exact spelling picks one.
    options: HashMap<String, Vec<String>>,
    replacements: HashMap<String, &'a Datum>,
    inspect: Inspect<'a>,
    files: HashMap<String, Result<File, String>>,
}

impl<'a> Reader<'a> {
    pub fn new(rule: &'a Rule, inspect: Inspect<'a>) -> Self {
        let mut options: HashMap<String, Vec<String>> = HashMap::new();
        for name in &rule.field.details.options {
            options.entry(fold(name)).or_default().push(name.clone());
        }
        let replacements = rule.settings.map.iter().map(|(from, to)| (fold(from), &to.0)).collect();
        Self { rule, options, replacements, inspect, files: HashMap::new() }
    }

    /// Applies `map`: to the whole value, or else to each member of a list.
    pub fn replace<'d>(&self, datum: Cow<'d, Datum>) -> Cow<'d, Datum> {
        if self.replacements.is_empty() {
            return datum;
        }
        let replacement = |text: &str| {
            let exact = self.rule.settings.map.get(text.trim()).map(|to| &to.0);
            exact.or_else(|| self.replacements.get(&fold(text)).copied())
        };
        let each = |items: &[Datum]| {
            Datum::List(
                items.iter().map(|it| replacement(&it.to_string()).unwrap_or(it).clone()).collect(),
            )
        };
        match (&*datum, replacement(&datum.to_string())) {
            (Datum::List(items), _) => Cow::Owned(each(items)),
            (_, Some(whole)) => Cow::Owned(whole.clone()),
            (Datum::Text(text), None) if self.rule.field.kind.is_set() => {
                let names = self.split(text, |name| {
                    replacement(name).is_some() || self.options.contains_key(&fold(name))
                });
                let names: Vec<Datum> =
                    names.into_iter().map(|name| Datum::Text(name.into())).collect();
                if names.iter().any(|name| replacement(&name.to_string()).is_some()) {
                    Cow::Owned(each(&names))
                } else {
                    datum
                }
            }
            _ => datum,
        }
    }

    pub fn read(&mut self, datum: &Datum) -> Result<ParsedValue, String> {
        let (rule, kind) = (self.rule, self.rule.field.holds());
        if kind.is_set() && rule.field.kind != Kind::Computed {
            return self.read_set(datum);
        }
        if let (Kind::Barcode, Some(text)) = (kind, datum.member("text")) {
            let symbology =
                datum.member("type").map(scalar).transpose()?.filter(|it| !it.is_empty());
            return Ok(ParsedValue::Sure(barcode(&scalar(text)?, symbology.map(Cow::into_owned))));
        }
        match kind {
            Kind::Url => return web_link(datum).map(ParsedValue::Sure),
            _ if kind.is_inexact() => return geo::read(datum, &rule.field).map(ParsedValue::Sure),
            _ => {}
        }
        let text =
            scalar(datum.member("email").filter(|_| kind == Kind::Collaborator).unwrap_or(datum))?;
        if text.is_empty() {
            return Ok(ParsedValue::Sure(Value::Empty));
        }
        let sure = |value: Result<Value, String>| value.map(ParsedValue::Sure);
        match kind {
            Kind::Number | Kind::Currency | Kind::Percent | Kind::Decimal => {
                let read = |text: &str| {
                    number::read(text, matches!(datum, Datum::Number(_)), kind, &rule.settings)
                };
                // Here and not by Airtable, whose idea of a decimal comma is not known.
                let cast = || read(number::without_unit(&text).filter(|_| rule.typecast)?).ok();
                read(&text)
                    .or_else(|reason| cast().map(|reading| reading.cast_if(true)).ok_or(reason))
            }
            Kind::Date | Kind::DateTime | Kind::LocalTime => date::read(&text, kind, rule),
            Kind::Duration => sure(duration::read(&text, rule.field.details.in_minutes)),
            Kind::Rating => sure(rating(&text, &rule.field)),
            Kind::Checkbox | Kind::Boolean => {
                let truth = yes_or_no(&text).ok_or("which is not a yes or a no")?;
                Ok(ParsedValue::Sure(if kind == Kind::Checkbox {
                    Value::checkbox(truth)
                } else {
                    Value::text(&truth.to_string())
                }))
            }
            Kind::Select if rule.field.kind != Kind::Computed => {
                self.option(&text).map(|(value, is_new)| ParsedValue::Sure(value).cast_if(is_new))
            }
            Kind::Collaborator => {
                self.person(&text).map(|(value, is_cast)| ParsedValue::Sure(value).cast_if(is_cast))
            }
            Kind::Barcode => Ok(ParsedValue::Sure(barcode(&text, None))),
            _ if rule.field.details.drops_nul && text.contains('\0') => {
                sure(plain_text(text.replace('\0', "").trim()))
            }
            _ if rule.settings.remove_mentions == Some(false) => sure(plain_text(&text)),
            _ => sure(plain_text(&rule.dialect.without_mentions(&text))),
        }
    }

    fn read_set(&mut self, datum: &Datum) -> Result<ParsedValue, String> {
        let rule = self.rule;
        let pieces: Vec<Datum>;
        let items = match (datum, &rule.link) {
            (Datum::List(items), _) => &items[..],
            // XML wraps a list in an element of its own.
            (Datum::Object(members), _) if members.len() == 1 => {
                return self.read_set(&members[0].1);
            }
            // Only the planner knows the names that a text must not be split inside.
            (Datum::Text(text), Some(link)) if is_named_by_text(link) => {
                return Ok(ParsedValue::Sure(Value::text(&tidy(text))));
            }
            (Datum::Text(text), link) if link.as_ref().is_none_or(|link| !link.single) => {
                pieces =
                    self.pieces(text).into_iter().map(|name| Datum::Text(name.into())).collect();
                &pieces
            }
            (single, _) => std::slice::from_ref(single),
        };
        let (mut members, mut is_cast) = (Vec::new(), false);
        for item in items {
            let (member, cast) = self.member(item).map_err(|reason| match items {
                [_] => reason,
                _ => format!("among them `{item}`, {reason}"),
            })?;
            members.push(member);
            is_cast |= cast;
        }
        Ok(ParsedValue::Sure(Value::set(members)).cast_if(is_cast))
    }

    fn pieces(&self, text: &str) -> Vec<String> {
        match (self.rule.field.kind, &self.rule.settings.files_dir) {
            (Kind::Attachments, folder) => self.split(text, |name| match web_file(name) {
                // A URL can hold commas, but not the start of the next one.
                Some(_) => name.split_once("://").is_some_and(|(before, after)| {
                    !before.contains([',', ';', '\n'])
                        && !after.contains("://")
                        && !after.ends_with([',', ';'])
                }),
                None => {
                    let is_whole_list = name == text.trim() && name.contains([',', ';']);
                    is_whole_list
                        && folder
                            .as_ref()
                            .is_some_and(|folder| (self.inspect)(folder, name).is_ok())
                }
            }),
            _ => self.split(text, |name| self.options.contains_key(&fold(name))),
        }
    }

    fn split(&self, text: &str, is_known: impl Fn(&str) -> bool) -> Vec<String> {
        split(text, self.rule.settings.separator.as_deref(), is_known)
    }

    /// One member of a set, and whether it is cast.
    fn member(&mut self, item: &Datum) -> Result<(Value, bool), String> {
        let rule = self.rule;
        let inner = ["url", "email"]
            .iter()
            .find_map(|name| item.member(name))
            .filter(|_| rule.link.is_none());
        let text = scalar(inner.unwrap_or(item))?;
        match (rule.field.kind, &rule.link) {
            _ if text.is_empty() => Ok((Value::Empty, false)),
            (_, Some(link)) => Ok((link_name(&text, link, rule)?, false)),
            (Kind::MultiSelect, _) => self.option(&text),
            (Kind::Collaborators, _) => self.person(&text),
            _ => {
                let mut file = self.file(&text)?;
                if let Some(name) =
                    item.member("filename").map(scalar).transpose()?.filter(|name| !name.is_empty())
                {
                    file.name = name.into_owned();
                }
                let id = item
                    .member("id")
                    .map(Datum::to_string)
                    .filter(|id| rule.dialect.is_attachment_id(id));
                if let (Some(id), Some(FileSource::Url(url))) = (id, &file.source) {
                    file.source = Some(FileSource::Expiring { url: url.clone(), id });
                }
                Ok((file.into(), false))
            }
        }
    }

    /// The option's own spelling, and whether the field lacks it so far.
    fn option(&mut self, text: &str) -> Result<(Value, bool), String> {
        let Field { name, details, .. } = &self.rule.field;
        if details.options.iter().any(|option| option == text) {
            return Ok((Value::text(text), false));
        }
        let folded = fold(text);
        if self.rule.creates_missing() {
            self.options.entry(folded.clone()).or_insert_with(|| vec![text.to_owned()]);
        }
        match self.options.get(&folded).map(Vec::as_slice) {
            Some([only]) => Ok((Value::text(only), !details.options.contains(only))),
            _ => {
                let hint = suggest(text, details.options.iter().map(String::as_str));
                Err(format!(
                    "which is not an option of {name}, and `create_missing` is off ({hint})"
                ))
            }
        }
    }

    /// An address or an id; with `typecast`, also a name.
    fn person(&self, text: &str) -> Result<(Value, bool), String> {
        let address = text
            .strip_suffix('>')
            .and_then(|text| text.rsplit_once('<'))
            .map_or(text, |(_, address)| address);
        if address.contains('@') && !address.contains([' ', ',', ';']) {
            Ok((Value::text(&address.to_lowercase()), false))
        } else if self.rule.dialect.is_collaborator_id(text) {
            Ok((Value::text(text), false))
        } else if self.rule.typecast {
            Ok((Value::text(text), true))
        } else {
            Err("which is not a collaborator's e-mail address or id".to_owned())
        }
    }

    fn file(&mut self, text: &str) -> Result<File, String> {
        match (web_file(text), &self.rule.settings.files_dir) {
            (Some(file), _) => Ok(file),
            (None, Some(folder)) => self
                .files
                .entry(text.to_owned())
                .or_insert_with(|| (self.inspect)(folder, text))
                .clone(),
            (None, None) => Err("which is not a URL; for local files, set `files_dir`".to_owned()),
        }
    }
}

fn plain_text(text: &str) -> Result<Value, String> {
    // How Airtable counts is not known, so take the largest count.
    if text.len() > MAX_TEXT && text.encode_utf16().count() > MAX_TEXT {
        return Err("which is longer than the limit of 100,000 characters".to_owned());
    }
    Ok(Value::text(text))
}

pub fn yes_or_no(text: &str) -> Option<bool> {
    const YES: [&str; 11] = ["true", "yes", "1", "y", "t", "x", "on", "checked", "1.0", "✓", "✔"];
    const NO: [&str; 8] = ["false", "no", "0", "n", "f", "off", "unchecked", "0.0"];
    let is_one_of = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    is_one_of(&YES).then_some(true).or_else(|| is_one_of(&NO).then_some(false))
}

fn rating(text: &str, field: &Field) -> Result<Value, String> {
    let most = field.details.most.unwrap_or(10);
    let stars =
        text.chars().all(|it| matches!(it, '★' | '☆')).then(|| text.matches('★').count() as f64);
    match stars.or_else(|| text.parse().ok()) {
        Some(0.0) => Ok(Value::Empty),
        Some(stars) if stars.fract() == 0.0 && (1.0..=f64::from(most)).contains(&stars) => {
            Ok(Value::number(stars))
        }
        _ => Err(format!("which is not a rating from 1 to {most}")),
    }
}

fn barcode(text: &str, symbology: Option<String>) -> Value {
    if text.is_empty() {
        Value::Empty
    } else {
        Value::Barcode(Box::new(Barcode { text: text.to_owned(), symbology }))
    }
}

/// A URL, `description (URL)` as Socrata exports it, or an object of the two.
fn web_link(datum: &Datum) -> Result<Value, String> {
    let text = scalar(datum.member("url").unwrap_or(datum))?;
    let (described, url) = labelled(&text).unzip();
    let url = url.unwrap_or(&text);
    let description = datum
        .member("description")
        .map(scalar)
        .transpose()?
        .as_deref()
        .or(described)
        .map(str::to_owned);
    match Url::parse(url) {
        _ if url.is_empty() => Ok(Value::Empty),
        Ok(_) if !url.contains(char::is_whitespace) => {
            Ok(Value::Url(Box::new(WebLink { url: url.to_owned(), description })))
        }
        _ => Err("which is not a URL such as https://example.com".to_owned()),
    }
}

/// The two parts of `label (URL)`.
fn labelled(text: &str) -> Option<(&str, &str)> {
    text.strip_suffix(')')
        .and_then(|text| text.rsplit_once(" ("))
        .filter(|(_, url)| url.contains("://"))
}

/// A URL, or `name.png (URL)` as Airtable exports it.
fn web_file(text: &str) -> Option<File> {
    let named = labelled(text);
    let address = named.map_or(text, |(_, url)| url);
    let url = Url::parse(address).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && !address.contains(", ")
            && !address.contains("; ")
            && !address.contains('\n')
    })?;
    let last = url.path_segments()?.rfind(|segment| !segment.is_empty()).or(url.host_str())?;
    let name =
        named.map_or_else(|| percent_decode_str(last).decode_utf8_lossy(), |(name, _)| name.into());
    Some(File {
        name: name.into_owned(),
        source: Some(FileSource::Url(address.to_owned())),
        ..File::default()
    })
}

fn is_named_by_text(link: &LinkRule) -> bool {
    !link.by.holds().is_decimal() && !link.by.holds().has_date()
}

/// A name as the type of the field that it is looked up in.
fn link_name(text: &str, link: &LinkRule, rule: &Rule) -> Result<Value, String> {
    let kind = link.by.holds();
    if is_named_by_text(link) || rule.dialect.is_record_id(text) {
        Ok(Value::text(text))
    } else if kind.is_decimal() {
        number::exact(&number::literal_of(text, None, true).map_err(|error| error.to_string())?)
    } else {
        match date::read(text, kind, rule)?.uncast().0 {
            ParsedValue::Sure(date) | ParsedValue::Only(_, date) => Ok(date),
            _ => Err("which could be either of two dates; write it as 2026-01-31".to_owned()),
        }
    }
}
