//! How one field gets its value, checked against the field's type.

use jiff::tz::{TimeZone, TimeZoneDatabase};

use crate::config::{Constant, FieldSettings, Place, Write};
use crate::error::Result;
use crate::model::{Datum, Field, Kind, Schema, Table};

#[derive(Debug, Clone)]
pub struct Rule {
    pub field: Field,
    pub input: Input,
    pub settings: FieldSettings,
    pub is_key: bool,
    pub typecast: bool,
    /// Where a time with no offset is.
    pub zone: TimeZone,
    pub link: Option<LinkRule>,
    pub place: Place,
}

#[derive(Debug, Clone)]
pub enum Input {
    /// A column, or else a path into one.
    Column(String),
    Template(String),
    Constant(Datum),
}

#[derive(Debug, Clone)]
pub struct LinkRule {
    pub table: Table,
    /// The field of that table whose values the source gives.
    pub by: Field,
    /// Whether a text is always one name, never a list.
    pub single: bool,
}

impl Rule {
    pub(super) fn new(
        field: &Field,
        settings: FieldSettings,
        place: Place,
        schema: &Schema,
        is_key: bool,
        typecast: bool,
    ) -> Result<Self> {
        check(field, &settings, &place, is_key)?;
        let input = match (&settings.value, &settings.from) {
            (Some(Constant(datum)), _) => Input::Constant(datum.clone()),
            (None, Some(from)) if from.contains("{{") || from.contains("{%") => {
                Input::Template(from.clone())
            }
            (None, from) => Input::Column(from.as_ref().unwrap_or(&field.name).clone()),
        };
        let zone = match settings.timezone.as_ref().or(field.details.zone.as_ref()) {
            // The bundled rules, so that the machine's own never matter.
            Some(name) => TimeZoneDatabase::bundled().get(name).map_err(|_| {
                let message = format!("the time zone `{name}` is not known");
                place
                    .at("timezone")
                    .error(message)
                    .hint("set `timezone` to a name such as Europe/Oslo")
            })?,
            None => TimeZone::UTC,
        };
        let link = link(field, &settings, &place, schema)?;
        Ok(Self { field: field.clone(), input, settings, is_key, typecast, zone, link, place })
    }

    /// Whether an option or a linked record that is not there is added.
    pub fn creates_missing(&self) -> bool {
        let can = self.link.as_ref().is_none_or(|link| link.by.kind != Kind::Computed);
        can && (self.settings.create_missing || self.typecast)
    }
}

fn check(field: &Field, settings: &FieldSettings, place: &Place, is_key: bool) -> Result<()> {
    let (name, kind) = (&field.name, field.holds());
    if field.kind == Kind::Computed && !is_key {
        let message =
            format!("{name} is computed by Airtable, or of a type that cannot be written");
        return Err(place.error(message).hint("remove it from `fields`"));
    }
    if settings.value.is_some() && settings.from.is_some() {
        return Err(place
            .at("value")
            .error(format!("{name} has both `value` and `from`"))
            .hint("keep one of them"));
    }
    if is_key && (settings.write != Write::Always || settings.optional) {
        let message = format!("{name} is part of the key, so it cannot have `write` or `optional`");
        return Err(place.error(message).hint("remove that setting"));
    }
    if settings.separator.as_ref().is_some_and(String::is_empty) {
        return Err(place.at("separator").error("`separator` is empty").hint("write it as \";\""));
    }
    if settings
        .date_format
        .as_ref()
        .is_some_and(|it| !it.contains('%') && it != "unix" && it != "unix_ms")
    {
        return Err(place
            .at("date_format")
            .error("`date_format` has no `%` codes")
            .hint("write it as \"%d.%m.%Y\", or `unix` or `unix_ms`"));
    }
    let uses = [
        ("date_format", settings.date_format.is_some(), kind.has_date()),
        ("timezone", settings.timezone.is_some(), kind.has_date()),
        (
            "decimal",
            settings.decimal.is_some(),
            kind.is_decimal() || settings.from.as_ref().is_some_and(|it| it.contains('{')),
        ),
        ("percent", settings.percent.is_some(), kind == Kind::Percent),
        ("separator", settings.separator.is_some(), kind.is_set()),
        ("link_by", settings.link_by.is_some(), kind == Kind::Links),
        (
            "create_missing",
            settings.create_missing,
            matches!(kind, Kind::Select | Kind::MultiSelect | Kind::Links),
        ),
        ("files_dir", settings.files_dir.is_some(), kind == Kind::Attachments),
        (
            "remove_mentions",
            settings.remove_mentions.is_some(),
            matches!(kind, Kind::Text | Kind::LongText | Kind::RichText),
        ),
    ];
    match uses.into_iter().find(|(_, is_set, fits)| *is_set && !fits) {
        Some((setting, ..)) => {
            let message = format!("`{setting}` means nothing for the {kind} field {name}");
            Err(place.at(setting).error(message).hint("remove it"))
        }
        None => Ok(()),
    }
}

fn link(
    field: &Field,
    settings: &FieldSettings,
    place: &Place,
    schema: &Schema,
) -> Result<Option<LinkRule>> {
    let Some(linked) = field.details.linked else { return Ok(None) };
    let unseen =
        || place.error(format!("{} links to a table that the token cannot see", field.name));
    let table = schema.table(linked.table).ok_or_else(unseen)?;
    let by = match &settings.link_by {
        Some(name) => super::field(table, name, &place.at("link_by"))?,
        None => table.fields.first().ok_or_else(unseen)?,
    };
    if settings.link_by.is_some() && (by.kind.is_set() || by.kind == Kind::Checkbox) {
        let message = format!("the {} field {} does not name a record", by.kind, by.name);
        return Err(place.at("link_by").error(message).hint("use a text, number or date field"));
    }
    if settings.create_missing && by.kind == Kind::Computed {
        let message =
            format!("{} is computed by Airtable, so a record cannot be created by it", by.name);
        return Err(place
            .at("create_missing")
            .error(message)
            .hint("name a writable field in `link_by`"));
    }
    let single = settings.separator.is_none() && linked.single;
    Ok(Some(LinkRule { table: table.clone(), by: by.clone(), single }))
}
