//! How one field gets its value, checked against the field's type.

use jiff::tz::{TimeZone, TimeZoneDatabase};

use crate::error::Result;
use crate::model::{Capabilities, Datum, Dialect, Field, FieldId, Kind, Schema, Table};
use crate::settings::{ConfigPath, Constant, FieldSettings, Write};

#[derive(Debug, Clone)]
pub struct Rule {
    pub field: Field,
    pub input: Input,
    pub settings: FieldSettings,
    pub is_key: bool,
    pub typecast: bool,
    pub dialect: &'static dyn Dialect,
    /// The time zone of a time that is given with no offset.
    pub zone: TimeZone,
    pub link: Option<LinkRule>,
    pub config_path: ConfigPath,
}

/// Where a field's value comes from.
#[derive(Debug, Clone)]
pub enum Input {
    /// The name of a column or, if no column has this name, a path into a column.
    Column(String),
    Template(String),
    Constant(Datum),
    /// An object that is built from these members, such as a location from its latitude and longitude.
    Parts(Vec<(&'static str, Input)>),
}

/// How a link field finds the records that a row names.
#[derive(Debug, Clone)]
pub struct LinkRule {
    /// The linked table.
    pub table: Table,
    /// The field of that table whose values the source gives.
    pub by: Field,
    /// Whether a text is always one name, never a list.
    pub single: bool,
}

impl Input {
    fn of(name: &str, settings: &FieldSettings) -> Self {
        let from = |from: &str| {
            if from.contains("{{") || from.contains("{%") {
                Self::Template(from.to_owned())
            } else {
                Self::Column(from.to_owned())
            }
        };
        let parts = [
            ("latitude", &settings.lat),
            ("longitude", &settings.lon),
            ("address", &settings.address),
        ];
        let parts: Vec<_> = parts
            .into_iter()
            .filter_map(|(part, text)| Some((part, from(text.as_ref()?))))
            .collect();
        match (&settings.value, &settings.from) {
            (Some(Constant(datum)), _) => Self::Constant(datum.clone()),
            (None, Some(text)) => from(text),
            (None, None) if parts.is_empty() => Self::Column(name.to_owned()),
            (None, None) => Self::Parts(parts),
        }
    }
}

impl Rule {
    pub(super) fn new(
        field: &Field,
        settings: FieldSettings,
        config_path: ConfigPath,
        schema: &Schema,
        is_key: bool,
        Capabilities { typecast, dialect, .. }: Capabilities,
    ) -> Result<Self> {
        check(field, &settings, &config_path, is_key)?;
        let input = Input::of(&field.name, &settings);
        let zone = match settings.timezone.as_ref().or(field.details.zone.as_ref()) {
            // Use the bundled time zone database, so that the result is the same on every machine.
            Some(name) => TimeZoneDatabase::bundled().get(name).map_err(|_| {
                let message = format!("the time zone `{name}` is not known");
                config_path
                    .at("timezone")
                    .error(message)
                    .hint("set `timezone` to a name such as Europe/Oslo")
            })?,
            None => TimeZone::UTC,
        };
        let link = link(field, &settings, &config_path, schema)?;
        Ok(Self {
            field: field.clone(),
            input,
            settings,
            is_key,
            typecast,
            dialect,
            zone,
            link,
            config_path,
        })
    }

    /// A rule for reading the values of a field that is yet to be created. The field has no type yet,
    /// so its settings are not checked.
    pub fn probe(
        name: &str,
        settings: FieldSettings,
        config_path: ConfigPath,
        is_key: bool,
    ) -> Self {
        let field = Field {
            id: FieldId::planned("", name),
            name: name.to_owned(),
            kind: Kind::Text,
            details: <_>::default(),
        };
        Self {
            field,
            input: Input::of(name, &settings),
            settings,
            is_key,
            typecast: false,
            dialect: Capabilities::default().dialect,
            zone: TimeZone::UTC,
            link: None,
            config_path,
        }
    }

    /// Another name that the field's column may have: the field's API name, unless `from` is set.
    pub fn alias(&self) -> Option<&String> {
        let is_mapped_by_name =
            self.settings.from.is_none() && matches!(self.input, Input::Column(_));
        if is_mapped_by_name { self.field.details.api_name.as_ref() } else { None }
    }

    /// Whether an option or a linked record that does not exist yet is created.
    pub fn creates_missing(&self) -> bool {
        let can_create = self.link.as_ref().is_none_or(|link| link.by.kind != Kind::Computed);
        can_create && (self.settings.create_missing || self.typecast)
    }
}

/// Fails if the field's settings contradict each other, or do not apply to its type.
fn check(
    field: &Field,
    settings: &FieldSettings,
    config_path: &ConfigPath,
    is_key: bool,
) -> Result<()> {
    let name = &field.name;
    let kind = field.holds();
    if field.kind == Kind::Computed && !is_key {
        let message =
            format!("{name} is computed by the server, or of a type that cannot be written");
        return Err(config_path.error(message).hint("remove it from `fields`"));
    }
    if settings.value.is_some() && settings.from.is_some() {
        return Err(config_path
            .at("value")
            .error(format!("{name} has both `value` and `from`"))
            .hint("keep one of them"));
    }
    if settings.lat.is_some() != settings.lon.is_some() {
        return Err(config_path
            .error(format!("{name} has only one of `lat` and `lon`"))
            .hint("name both columns"));
    }
    if settings.from.is_some() && (settings.lat.is_some() || settings.address.is_some()) {
        return Err(config_path
            .at("from")
            .error(format!("{name} has `from` beside `lat`, `lon` or `address`"))
            .hint("remove `from`"));
    }
    if is_key && (settings.write != Write::Always || settings.optional) {
        let message = format!("{name} is part of the key, so it cannot have `write` or `optional`");
        return Err(config_path.error(message).hint("remove that setting"));
    }
    if settings.separator.as_ref().is_some_and(String::is_empty) {
        return Err(config_path
            .at("separator")
            .error("`separator` is empty")
            .hint("write it as \";\""));
    }
    if settings.date_format.as_ref().is_some_and(|format| {
        !format.contains('%') && !matches!(format.as_str(), "unix" | "unix_ms" | "excel")
    }) {
        return Err(config_path
            .at("date_format")
            .error("`date_format` has no `%` codes")
            .hint("write it as \"%d.%m.%Y\", or `excel`, `unix` or `unix_ms`"));
    }
    // Each setting's name, whether it is set, and whether it applies to this field.
    let uses = [
        (
            "lat",
            settings.lat.is_some(),
            matches!(kind, Kind::Point | Kind::MultiPoint | Kind::Location),
        ),
        ("address", settings.address.is_some(), kind == Kind::Location),
        ("date_format", settings.date_format.is_some(), kind.has_date()),
        ("language", settings.language.is_some(), kind.has_date()),
        ("timezone", settings.timezone.is_some(), kind.has_date()),
        (
            "decimal",
            settings.decimal.is_some(),
            kind.is_decimal() || settings.from.as_ref().is_some_and(|from| from.contains('{')),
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
            let message = format!("`{setting}` does not apply to the {kind} field {name}");
            Err(config_path.at(setting).error(message).hint("remove it"))
        }
        None => Ok(()),
    }
}

/// `None` if the field is not a link field.
fn link(
    field: &Field,
    settings: &FieldSettings,
    config_path: &ConfigPath,
    schema: &Schema,
) -> Result<Option<LinkRule>> {
    let Some(linked) = field.details.linked else { return Ok(None) };
    let not_visible =
        || config_path.error(format!("{} links to a table that the token cannot see", field.name));
    let table = schema.table(linked.table).ok_or_else(not_visible)?;
    let by = match &settings.link_by {
        Some(name) => super::field(table, name, &config_path.at("link_by"))?,
        None => table.fields.first().ok_or_else(not_visible)?,
    };
    if settings.link_by.is_some() && (by.kind.is_set() || by.kind == Kind::Checkbox) {
        let message =
            format!("the {} field {} cannot be used to find a linked record", by.kind, by.name);
        return Err(config_path
            .at("link_by")
            .error(message)
            .hint("use a text, number or date field"));
    }
    if settings.create_missing && by.kind == Kind::Computed {
        let message =
            format!("{} is computed by the server, so a record cannot be created by it", by.name);
        return Err(config_path
            .at("create_missing")
            .error(message)
            .hint("name a writable field in `link_by`"));
    }
    let single = settings.separator.is_none() && linked.single;
    Ok(Some(LinkRule { table: table.clone(), by: by.clone(), single }))
}
