//! The type for a field that is to be created, from all of its values. On any doubt it is text.

use super::input::{Columns, Getter, View};
use super::row::elements;
use super::template::Engines;
use super::{date, geo, number, split};
use crate::error::Result;
use crate::model::{Datum, Kind, Sample, Sheet};
use crate::settings::FieldSettings;
use crate::spec::Rule;
use crate::text::{tidy, words};

const MOST_NAMES: usize = 500;
/// A longer run of digits is a code, such as a barcode or a phone number.
const MOST_DIGITS: usize = 11;

/// One sample for each of `rules`, from the rows for which the rule `condition` gives true.
pub fn infer(
    sheet: &Sheet,
    rules: &[Rule],
    explode: Option<&str>,
    condition: Option<&Rule>,
) -> Result<Vec<Sample>> {
    let (engines, mut columns) = (Engines::new(sheet.has_decimal_point), Columns::new(sheet));
    let list = explode.and_then(|list| columns.find(list));
    explode.inspect(|list| columns.explode(list));
    let condition = condition
        .filter(|_| !sheet.rows.is_empty())
        .map(|rule| Getter::bind(rule, &columns, &engines))
        .transpose()?
        .flatten();
    let passes = |view: View<'_>| {
        condition.as_ref().is_none_or(|it| it.get(view).is_ok_and(|it| *it == Datum::Bool(true)))
    };
    let sample = |rule: &Rule| {
        let (mut sample, mut seen) = (Sample::default(), None);
        let getter =
            if sheet.rows.is_empty() { None } else { Getter::bind(rule, &columns, &engines)? };
        for (getter, row) in getter.iter().flat_map(|it| {
            sheet.rows.iter().filter(|row| row.defect.is_none()).map(move |row| (it, row))
        }) {
            let list = list.as_ref().map(|path| path.read(View { row, element: &Datum::Absent }));
            for element in &*list.as_deref().map_or([Datum::Absent][..].into(), elements) {
                let view = View { row, element };
                let (true, Ok(datum)) = (passes(view), getter.get(view)) else { continue };
                let datum =
                    rule.settings.map.get(datum.to_string().trim()).map_or(&*datum, |to| &to.0);
                if let Some(kind) = weigh(datum, &rule.settings, &mut sample) {
                    seen = Some(seen.map_or(kind, |seen| widen(seen, kind)));
                }
            }
        }
        sample.kind = match declared(&rule.settings, seen).or(seen) {
            Some(Kind::Computed) => None,
            // The next key or code may be `007` or `A17`.
            Some(Kind::Number | Kind::Decimal) if rule.is_key || names_a_code(&rule.field.name) => {
                Some(Kind::Text)
            }
            Some(Kind::Checkbox) if rule.is_key => Some(Kind::Text),
            // Norway, as likely as not.
            Some(Kind::Checkbox) if sample.names.iter().all(|name| name == "NO") => {
                Some(Kind::Text)
            }
            kind => kind.or(Some(Kind::Text)),
        };
        Ok(sample)
    };
    rules.iter().map(sample).collect()
}

fn names_a_code(name: &str) -> bool {
    const WORDS: [&str; 16] = [
        "id", "code", "sku", "zip", "zipcode", "postcode", "postal", "phone", "tel", "fax", "ssn",
        "fips", "pin", "ean", "isbn", "version",
    ];
    words(name).last().is_some_and(|word| WORDS.contains(&word.as_str()))
}

/// The kind that a setting calls for.
fn declared(settings: &FieldSettings, seen: Option<Kind>) -> Option<Kind> {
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
        FieldSettings { date_format: Some(_), .. } => {
            seen.filter(|kind| kind.has_date()).unwrap_or(Kind::Date)
        }
        _ => return None,
    })
}

/// The least kind that holds the value: `None` for a blank, and `Computed` if there is none.
fn weigh(datum: &Datum, settings: &FieldSettings, sample: &mut Sample) -> Option<Kind> {
    let names = match datum {
        Datum::Absent | Datum::Null | Datum::Error(_) => return None,
        Datum::List(items)
            if items.iter().all(|it| !matches!(it, Datum::List(_) | Datum::Object(_))) =>
        {
            items.iter().map(Datum::to_string).collect()
        }
        Datum::List(_) => return Some(Kind::Computed),
        Datum::Object(_) if datum.member("url").is_some() => return Some(Kind::Url),
        Datum::Object(_) if datum.member("text").is_some() => return Some(Kind::Text),
        Datum::Object(_) => return Some(geometry(datum).unwrap_or(Kind::Computed)),
        Datum::Text(text)
            if settings.separator.is_some()
                || settings.kind.as_ref().is_some_and(|it| it.starts_with("multi")) =>
        {
            split(text, settings.separator.as_deref(), |_| false)
        }
        single => vec![single.to_string()],
    };
    let names = names.iter().map(|name| tidy(name).into_owned()).filter(|name| !name.is_empty());
    sample.names.extend(names.take(MOST_NAMES.saturating_sub(sample.names.len())));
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
        text => figure(text, sample)
            .or_else(|| date::kind_of(text))
            .or_else(|| text.ends_with([')', '}']).then(|| geometry(datum))?)
            .unwrap_or(Kind::Text),
    })
}

fn geometry(datum: &Datum) -> Option<Kind> {
    geo::kind_of(&geo::geometry(datum).ok()??)
}

fn figure(text: &str, sample: &mut Sample) -> Option<Kind> {
    let literal = number::literal_of(text.trim_end_matches('%').trim_end(), None, true);
    let literal = literal
        .or_else(|_| number::literal_of(text, Some(crate::settings::DecimalMark::Point), true))
        .ok()?;
    let (whole, fraction) = literal
        .trim_start_matches('-')
        .split_once('.')
        .unwrap_or((literal.trim_start_matches('-'), ""));
    let currency = number::currency_of(text);
    let is_code = (whole.len() > 1 && whole.starts_with('0'))
        || (whole.len() > MOST_DIGITS && fraction.is_empty())
        || text.starts_with(['+', '('])
        || (currency.is_none() && text.contains(['e', 'E']) && fraction.is_empty())
        || (currency.is_none()
            && text.trim_end_matches(['%', ' ']).contains(' ')
            && fraction.is_empty());
    sample.decimals = sample.decimals.max(fraction.len());
    sample.currency = sample.currency.or(currency);
    Some(match () {
        () if is_code => Kind::Text,
        () if number::exact(&literal).is_err() => Kind::Decimal,
        () if text.ends_with('%') => Kind::Percent,
        () if currency.is_some() => Kind::Currency,
        () => Kind::Number,
    })
}

/// The least kind that holds the values of both.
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
