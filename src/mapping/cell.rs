//! Turns one datum into one cell. The field's type decides how text is read.

use std::borrow::Cow;
use std::collections::HashMap;

use url::Url;

use super::attachment::{labelled, split_files, web_file};
use super::format::ParsedValue;
use super::language::Calendar;
use super::scalar::scalar;
use super::{Inspect, date, duration, geo, number, split};
use crate::model::{Barcode, Datum, Field, File, FileSource, Kind, Value, WebLink};
use crate::spec::{LinkRule, Rule};
use crate::text::{clip, fold, nearest, suggest, tidy};

const MAX_TEXT: usize = 100_000;
const MAX_LISTED_OPTIONS: usize = 50;

/// Reads one field's values. Each error completes "the column holds `x`, …".
pub struct Reader<'a> {
    rule: &'a Rule,
    /// The field's options and the options that this source adds, by folded name. If several options
    /// have the same folded name, a value must be spelled exactly like one of them.
    options: HashMap<String, Vec<String>>,
    /// The field's `map` setting, by folded name.
    replacements: HashMap<String, &'a Datum>,
    inspect: Inspect<'a>,
    /// The local files that have been inspected so far, by the text that named them.
    files: HashMap<String, Result<File, String>>,
    calendar: Option<Calendar>,
}

impl<'a> Reader<'a> {
    pub fn new(rule: &'a Rule, inspect: Inspect<'a>) -> Self {
        let mut options: HashMap<String, Vec<String>> = HashMap::new();
        for name in &rule.field.details.options {
            options.entry(fold(name)).or_default().push(name.clone());
        }
        let replacements = rule.settings.map.iter().map(|(from, to)| (fold(from), &to.0)).collect();
        let calendar = rule.settings.language.map(Calendar::of);
        Self { rule, options, replacements, inspect, files: HashMap::new(), calendar }
    }

    /// Applies `map`: to the whole value, or else to each member of a list.
    #[inline]
    pub fn replace<'d>(&self, datum: Cow<'d, Datum>) -> Cow<'d, Datum> {
        if self.replacements.is_empty() { datum } else { self.replace_by_map(datum) }
    }

    fn replace_by_map<'d>(&self, datum: Cow<'d, Datum>) -> Cow<'d, Datum> {
        let replacement = |text: &str| {
            let exact = self.rule.settings.map.get(text.trim()).map(|to| &to.0);
            exact.or_else(|| self.replacements.get(&fold(text)).copied())
        };
        let replace_each = |items: &[Datum]| {
            Datum::List(
                items
                    .iter()
                    .map(|item| replacement(&item.to_string()).unwrap_or(item).clone())
                    .collect(),
            )
        };
        match (&*datum, replacement(&datum.to_string())) {
            (Datum::List(items), _) => Cow::Owned(replace_each(items)),
            (_, Some(whole)) => Cow::Owned(whole.clone()),
            (Datum::Text(text), None) if self.rule.field.kind.is_set() => {
                let names = self.split(text, |name| {
                    replacement(name).is_some() || self.options.contains_key(&fold(name))
                });
                let names: Vec<Datum> =
                    names.into_iter().map(|name| Datum::Text(name.into())).collect();
                if names.iter().any(|name| replacement(&name.to_string()).is_some()) {
                    Cow::Owned(replace_each(&names))
                } else {
                    datum
                }
            }
            _ => datum,
        }
    }

    pub fn read(&mut self, datum: &Datum) -> Result<ParsedValue, String> {
        let rule = self.rule;
        let kind = rule.field.holds();
        if kind.is_set() && rule.field.kind != Kind::Computed {
            return self.read_set(datum);
        }
        if let (Kind::Barcode, Some(text)) = (kind, datum.member("text")) {
            let symbology =
                datum.member("type").map(scalar).transpose()?.filter(|name| !name.is_empty());
            return Ok(ParsedValue::Sure(barcode(&scalar(text)?, symbology.map(Cow::into_owned))));
        }
        match kind {
            Kind::Url => return web_link(datum).map(ParsedValue::Sure),
            _ if kind.is_inexact() => return geo::read(datum, &rule.field).map(ParsedValue::Sure),
            _ => {}
        }
        let text = match kind {
            Kind::Collaborator => scalar(datum.member("email").unwrap_or(datum))?,
            _ => scalar(datum)?,
        };
        if text.is_empty() {
            return Ok(ParsedValue::Sure(Value::Empty));
        }
        let sure = |value: Result<Value, String>| value.map(ParsedValue::Sure);
        match kind {
            Kind::Number | Kind::Currency | Kind::Percent | Kind::Decimal => {
                let read = |text: &str| {
                    number::read(text, matches!(datum, Datum::Number(_)), kind, &rule.settings)
                };
                let parsed = read(&text);
                // The unit is removed here rather than by Airtable's own typecast, because it is not
                // known how Airtable reads a decimal comma.
                if parsed.is_err()
                    && rule.typecast
                    && let Some((figure, _)) = number::split_unit(&text)
                    && let Ok(cast) = read(figure)
                {
                    return Ok(cast.cast_if(true));
                }
                parsed
            }
            Kind::Date | Kind::DateTime | Kind::LocalTime => {
                date::read(&text, kind, rule, self.calendar.as_ref())
            }
            Kind::Duration => sure(duration::read(&text, rule.field.details.in_minutes)),
            Kind::Rating => sure(rating(&text, &rule.field)),
            Kind::Checkbox | Kind::Boolean => {
                let truth = yes_or_no(&text).ok_or_else(|| {
    format!("which is not a yes or a no; say which it is with the field's `map`, as in {{{}: true}}", clip(&text, 60))
})?;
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
            // XML wraps a list in an element of its own. An API reports a failed formula in the same shape.
            (Datum::Object(members), _)
                if members.len() == 1
                    && !matches!(members[0].0.as_str(), "error" | "specialValue") =>
            {
                return self.read_set(&members[0].1);
            }
            // The planner splits this text, because only it knows which record names contain a separator.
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
        let mut members = Vec::new();
        let mut is_cast = false;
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

    /// Splits a text into the members of a set: options, people, links or files.
    fn pieces(&self, text: &str) -> Vec<String> {
        match (self.rule.field.kind, &self.rule.settings.files_dir) {
            (Kind::Attachments, folder) => {
                split_files(text, self.rule.settings.separator.as_deref(), |path| {
                    folder.as_ref().is_some_and(|folder| (self.inspect)(folder, path).is_ok())
                })
            }
            _ => self.split(text, |name| self.options.contains_key(&fold(name))),
        }
    }

    fn split(&self, text: &str, is_known: impl Fn(&str) -> bool) -> Vec<String> {
        split(text, self.rule.settings.separator.as_deref(), is_known)
    }

    /// One member of a set, and whether it is cast.
    fn member(&mut self, item: &Datum) -> Result<(Value, bool), String> {
        let rule = self.rule;
        let inner = match rule.link {
            Some(_) => None,
            None => ["url", "email"].iter().find_map(|name| item.member(name)),
        };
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

    /// The option that `text` names, as the field spells it, and whether the option has to be created.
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
                // Each invalid row repeats this hint, so it lists the options only if they are few.
                let options = || details.options.iter().map(String::as_str);
                let hint = match nearest(text, options()) {
                    None if options().len() > MAX_LISTED_OPTIONS => {
                        format!("none of its {} options is similar", options().len())
                    }
                    _ => suggest(text, options()),
                };
                Err(format!(
                    "which is not an option of {name}, and `create_missing` is off ({hint})"
                ))
            }
        }
    }

    /// Reads a collaborator's e-mail address or id, or with `typecast` a name. Also returns whether the
    /// value is cast.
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
    // It is not known how Airtable counts characters, so count UTF-16 units, which is the strictest way.
    if text.len() > MAX_TEXT && text.encode_utf16().count() > MAX_TEXT {
        return Err("which is longer than the limit of 100,000 characters".to_owned());
    }
    Ok(Value::text(text))
}

pub fn yes_or_no(text: &str) -> Option<bool> {
    const YES: [&str; 11] = ["true", "yes", "1", "y", "t", "x", "on", "checked", "1.0", "✓", "✔"];
    const NO: [&str; 8] = ["false", "no", "0", "n", "f", "off", "unchecked", "0.0"];
    let is_one_of = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_one_of(&YES) {
        Some(true)
    } else if is_one_of(&NO) {
        Some(false)
    } else {
        None
    }
}

fn rating(text: &str, field: &Field) -> Result<Value, String> {
    let max_stars = field.details.max_rating.unwrap_or(10);
    let stars = text
        .chars()
        .all(|symbol| matches!(symbol, '★' | '☆'))
        .then(|| text.matches('★').count() as f64);
    match stars.or_else(|| text.parse().ok()) {
        Some(0.0) => Ok(Value::Empty),
        Some(stars) if stars.fract() == 0.0 && (1.0..=f64::from(max_stars)).contains(&stars) => {
            Ok(Value::number(stars))
        }
        _ => Err(format!("which is not a rating from 1 to {max_stars}")),
    }
}

fn barcode(text: &str, symbology: Option<String>) -> Value {
    if text.is_empty() {
        Value::Empty
    } else {
        Value::Barcode(Box::new(Barcode { text: text.to_owned(), symbology }))
    }
}

/// Reads a URL, or `description (URL)` as Socrata exports it, or an object with `url` and `description`.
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

fn is_named_by_text(link: &LinkRule) -> bool {
    !link.by.holds().is_decimal() && !link.by.holds().has_date()
}

/// Reads the name of a linked record as a value of the field in which the name is looked up.
fn link_name(text: &str, link: &LinkRule, rule: &Rule) -> Result<Value, String> {
    let kind = link.by.holds();
    if is_named_by_text(link) || rule.dialect.is_record_id(text) {
        Ok(Value::text(text))
    } else if kind.is_decimal() {
        number::exact(&number::literal_of(text, None, true).map_err(|error| error.to_string())?)
    } else {
        match date::read(text, kind, rule, None)?.uncast().0 {
            ParsedValue::Sure(date) | ParsedValue::Only(_, date) => Ok(date),
            _ => Err("which could be either of two dates; write it as 2026-01-31".to_owned()),
        }
    }
}
