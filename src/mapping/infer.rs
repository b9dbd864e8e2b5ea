//! Infers the type of a new field from all of its values. If there is any doubt, the type is text.

use super::input::{Columns, Getter, RowView, elements};
use super::template::Engines;
use super::{date, geo, number, split};
use crate::error::Result;
use crate::model::{Datum, Kind, Sample, Sheet};
use crate::settings::{DecimalMark, FieldSettings};
use crate::spec::Rule;
use crate::text::{clip, tidy, words};

const MAX_NAMES: usize = 500;
/// A longer run of digits is a code, such as a barcode or a phone number.
const MAX_DIGITS: usize = 11;

/// One sample for each of `rules`, from the rows for which the rule `condition` gives true.
pub fn infer(
    sheet: &Sheet,
    rules: &[Rule],
    explode: Option<&str>,
    condition: Option<&Rule>,
) -> Result<Vec<Sample>> {
    let engines = Engines::new(sheet.has_decimal_point);
    let mut columns = Columns::new(sheet);
    let list = explode.and_then(|list| columns.find(list));
    if let Some(list) = explode {
        columns.explode(list);
    }
    let condition = match condition {
        Some(rule) if !sheet.rows.is_empty() => Getter::bind(rule, &columns, &engines)?,
        _ => None,
    };
    let passes = |view: RowView<'_>| {
        condition
            .as_ref()
            .is_none_or(|getter| getter.get(view).is_ok_and(|result| *result == Datum::Bool(true)))
    };
    let sample = |rule: &Rule| {
        let mut sample = Sample::default();
        let mut seen = None;
        let mut tally = Tally::default();
        if !sheet.rows.is_empty()
            && let Some(getter) = Getter::bind(rule, &columns, &engines)?
        {
            for row in sheet.rows.iter().filter(|row| row.defect.is_none()) {
                let list =
                    list.as_ref().map(|path| path.read(RowView { row, element: &Datum::Absent }));
                for element in &*list.as_deref().map_or([Datum::Absent][..].into(), elements) {
                    let view = RowView { row, element };
                    if !passes(view) {
                        continue;
                    }
                    let Ok(datum) = getter.get(view) else { continue };
                    let datum =
                        rule.settings.map.get(datum.to_string().trim()).map_or(&*datum, |to| &to.0);
                    if let Some(kind) = observe(datum, &rule.settings, &mut sample) {
                        seen = Some(seen.map_or(kind, |seen| widen(seen, kind)));
                        tally.add(kind, datum);
                    }
                }
            }
        }
        sample.kind = match implied_kind(&rule.settings, seen, &sample).or(seen) {
            Some(Kind::Computed) => None,
            // Keys and codes are text, because the next one may be `007` or `A17`.
            Some(Kind::Number | Kind::Decimal) if rule.is_key || names_a_code(&rule.field.name) => {
                Some(Kind::Text)
            }
            Some(Kind::Checkbox) if rule.is_key => Some(Kind::Text),
            // A column that holds only `NO` is just as likely to be the country code of Norway.
            Some(Kind::Checkbox) if sample.names.iter().all(|name| name == "NO") => {
                Some(Kind::Text)
            }
            kind => kind.or(Some(Kind::Text)),
        };
        if rule.settings.kind.is_none() && !rule.is_key && !names_a_code(&rule.field.name) {
            sample.caveat = tally.caveat(sample.kind);
        }
        Ok(sample)
    };
    rules.iter().map(sample).collect()
}

/// Counts a column's values, to notice a type that a few of them have decided.
#[derive(Default)]
struct Tally {
    values: usize,
    /// Numbers and dates.
    figures: usize,
    /// The numbers that a spreadsheet uses for the days from 1982 to 2064.
    serials: usize,
    first_text: Option<String>,
}

impl Tally {
    fn add(&mut self, kind: Kind, datum: &Datum) {
        self.values += 1;
        self.figures += usize::from(kind.is_decimal() || kind.has_date());
        match datum {
            Datum::Text(text) | Datum::Number(text) if kind == Kind::Number => {
                self.serials += usize::from(matches!(text.trim().parse(), Ok(30_000..60_000)));
            }
            _ if kind == Kind::Text && self.first_text.is_none() => {
                self.first_text = Some(datum.to_string())
            }
            _ => {}
        }
    }

    /// A field's type is hard to change later, so the plan says if it may be an accident.
    fn caveat(&self, kind: Option<Kind>) -> Option<String> {
        match (kind?, &self.first_text) {
            (Kind::Text, Some(text)) if self.figures * 2 > self.values => Some(format!(
                "becomes a text field because of values such as `{}`; if that means blank, list it under the source's `null_values`, or else set the field's `type`",
                clip(text.trim(), 60)
            )),
            (Kind::Number, _) if self.serials == self.values => {
                Some("becomes a number field; if its numbers are a spreadsheet's dates, set `date_format: excel`".to_owned())
            }
            _ => None,
        }
    }
}

fn names_a_code(name: &str) -> bool {
    const WORDS: [&str; 16] = [
        "id", "code", "sku", "zip", "zipcode", "postcode", "postal", "phone", "tel", "fax", "ssn",
        "fips", "pin", "ean", "isbn", "version",
    ];
    words(name).last().is_some_and(|word| WORDS.contains(&word.as_str()))
}

/// The kind that the field's settings imply, if any.
fn implied_kind(settings: &FieldSettings, seen: Option<Kind>, sample: &Sample) -> Option<Kind> {
    Some(match settings {
        FieldSettings { address: Some(_), .. } => Kind::Location,
        FieldSettings { lat: Some(_), .. } => Kind::Point,
        FieldSettings { files_dir: Some(_), .. } => Kind::Attachments,
        FieldSettings { separator: Some(_), .. } => Kind::MultiSelect,
        FieldSettings { percent: Some(_), .. } => Kind::Percent,
        FieldSettings { date_format: Some(format), .. }
            if format.starts_with("unix") || format.contains('z') =>
        {
            Kind::DateTime
        }
        FieldSettings { date_format: Some(format), .. }
            if format.contains(['H', 'I', 'T', 'R']) =>
        {
            Kind::LocalTime
        }
        FieldSettings { date_format: Some(format), .. }
            if format == "excel" && sample.decimals > 0 =>
        {
            Kind::LocalTime
        }
        FieldSettings { language: Some(_), .. }
            if sample.names.iter().any(|date| date.contains(':')) =>
        {
            seen.filter(|kind| kind.has_date()).unwrap_or(Kind::LocalTime)
        }
        FieldSettings { date_format: Some(_), .. } | FieldSettings { language: Some(_), .. } => {
            seen.filter(|kind| kind.has_date()).unwrap_or(Kind::Date)
        }
        _ => return None,
    })
}

/// Adds the datum to `sample`, and returns the narrowest kind that can hold it. Returns `None` for a
/// blank, and `Computed` if no kind can hold it.
fn observe(datum: &Datum, settings: &FieldSettings, sample: &mut Sample) -> Option<Kind> {
    let names = match datum {
        Datum::Absent | Datum::Null | Datum::Error(_) => return None,
        Datum::List(items)
            if items.iter().all(|item| !matches!(item, Datum::List(_) | Datum::Object(_))) =>
        {
            items.iter().map(Datum::to_string).collect()
        }
        Datum::List(_) => return Some(Kind::Computed),
        Datum::Object(_) if datum.member("url").is_some() => return Some(Kind::Url),
        Datum::Object(_) if datum.member("text").is_some() => return Some(Kind::Text),
        Datum::Object(_) => return Some(geometry(datum).unwrap_or(Kind::Computed)),
        Datum::Text(text)
            if settings.separator.is_some()
                || settings.kind.as_ref().is_some_and(|kind| kind.starts_with("multi")) =>
        {
            split(text, settings.separator.as_deref(), |_| false)
        }
        single => vec![single.to_string()],
    };
    let names = names.iter().map(|name| tidy(name).into_owned()).filter(|name| !name.is_empty());
    sample.names.extend(names.take(MAX_NAMES.saturating_sub(sample.names.len())));
    let text = datum.to_string();
    Some(match tidy(&text).as_ref() {
        "" => return None,
        _ if matches!(datum, Datum::List(_)) => Kind::MultiSelect,
        text if text.contains('\n') => Kind::LongText,
        text if ["true", "false", "yes", "no"]
            .iter()
            .any(|word| word.eq_ignore_ascii_case(text)) =>
        {
            Kind::Checkbox
        }
        text => number_kind(text, sample)
            .or_else(|| date::kind_of(text))
            .or_else(|| if text.ends_with([')', '}']) { geometry(datum) } else { None })
            .unwrap_or(Kind::Text),
    })
}

fn geometry(datum: &Datum) -> Option<Kind> {
    geo::kind_of(&geo::geometry(datum).ok()??)
}

/// The kind for a text that reads as a number. Notes its decimals and its currency in `sample`.
fn number_kind(text: &str, sample: &mut Sample) -> Option<Kind> {
    let literal = number::literal_of(text.trim_end_matches('%').trim_end(), None, true);
    let literal =
        literal.or_else(|_| number::literal_of(text, Some(DecimalMark::Point), true)).ok()?;
    let (whole, fraction) = literal
        .trim_start_matches('-')
        .split_once('.')
        .unwrap_or((literal.trim_start_matches('-'), ""));
    let currency = number::currency_of(text);
    let is_code = (whole.len() > 1 && whole.starts_with('0'))
        || (whole.len() > MAX_DIGITS && fraction.is_empty())
        || text.starts_with(['+', '('])
        || (currency.is_none() && text.contains(['e', 'E']) && fraction.is_empty())
        || (currency.is_none()
            && text.trim_end_matches(['%', ' ']).contains(' ')
            && fraction.is_empty());
    sample.decimals = sample.decimals.max(fraction.len());
    sample.currency = sample.currency.or(currency);
    Some(if is_code {
        Kind::Text
    } else if number::exact(&literal).is_err() {
        Kind::Decimal
    } else if text.ends_with('%') {
        Kind::Percent
    } else if currency.is_some() {
        Kind::Currency
    } else {
        Kind::Number
    })
}

/// The narrowest kind that can hold the values of both kinds.
fn widen(a: Kind, b: Kind) -> Kind {
    use Kind::*;
    let pairs = [
        (Number, Currency),
        (Number, Decimal),
        (Currency, Decimal),
        (Date, LocalTime),
        (Date, DateTime),
        (LocalTime, DateTime),
        (Point, MultiPoint),
        (Line, MultiLine),
        (Polygon, MultiPolygon),
    ];
    let wider =
        pairs.into_iter().find(|pair| *pair == (a, b) || *pair == (b, a)).map(|(_, wider)| wider);
    let absorbing =
        [Computed, MultiSelect, LongText].into_iter().find(|kind| a == *kind || b == *kind);
    if a == b { a } else { wider.or(absorbing).unwrap_or(Text) }
}
