//! Cells and the ids of rows, to and from Socrata's JSON.

use geo_types::Geometry;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::model::{Kind, Location, Postal, RecordId, Shape, TableId, Value, WebLink};
use crate::text::exact_decimal;

/// How a row is addressed. The row's record id is the dataset's id followed by the handle.
#[derive(Clone, Copy)]
pub enum Handle<'a> {
    /// The value of the row identifier, as it is stored.
    Identifier(&'a str),
    /// The row's `:id`, which Socrata assigns.
    System(&'a str),
}

impl<'a> Handle<'a> {
    pub fn of(dataset: TableId, record: &'a RecordId) -> Option<Self> {
        let rest = record.as_str().strip_prefix(dataset.as_str())?;
        rest.strip_prefix('/').map(Self::Identifier).or(rest.strip_prefix('#').map(Self::System))
    }

    pub fn record(self, dataset: TableId) -> RecordId {
        match self {
            Self::Identifier(value) => format!("{dataset}/{value}"),
            Self::System(id) => format!("{dataset}#{id}"),
        }
        .as_str()
        .into()
    }
}

/// A string, or the digits of a number.
pub fn text_of(json: &Json) -> Option<String> {
    json.as_str().map(str::to_owned).or_else(|| json.as_number().map(ToString::to_string))
}

/// Returns `None` if `json` is not a value of this kind.
pub fn decode(kind: Kind, json: &Json) -> Option<Value> {
    Some(match kind {
        _ if json.is_null() => Value::Empty,
        Kind::Text => Value::text(json.as_str()?),
        Kind::Decimal => Value::text(&exact_decimal(&text_of(json)?)?),
        Kind::Boolean => Value::text(&json.as_bool()?.to_string()),
        Kind::LocalTime => {
            Value::text(&format!("{:.3}", json.as_str()?.parse::<jiff::civil::DateTime>().ok()?))
        }
        Kind::DateTime => {
            Value::text(&format!("{:.3}", json.as_str()?.parse::<jiff::Timestamp>().ok()?))
        }
        Kind::Url => {
            let part =
                |name| json[name].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
            json.as_object()?;
            Value::Url(Box::new(WebLink {
                url: part("url").unwrap_or_default(),
                description: part("description"),
            }))
        }
        Kind::Location => location(json)?,
        Kind::Computed => text_of(json).map_or(Value::Empty, |text| Value::text(&text)),
        _ => Shape::new(&Geometry::try_from(geojson::Geometry::deserialize(json).ok()?).ok()?)
            .map_or(Value::Empty, Value::Shape),
    })
}

fn location(json: &Json) -> Option<Value> {
    let degrees = |name| text_of(json.get(name)?)?.parse().ok();
    let point = degrees("latitude").zip(degrees("longitude")).map(<[_; 2]>::from);
    let human = match json.as_object()?.get("human_address") {
        Some(Json::String(text)) => serde_json::from_str(text).ok()?,
        other => other.cloned().unwrap_or_default(),
    };
    let part = |name| text_of(&human[name]).unwrap_or_default();
    let postal = Postal {
        address: part("address"),
        city: part("city"),
        state: part("state"),
        zip: part("zip"),
    };
    let postal = Some(postal).filter(|postal| postal.parts().next().is_some());
    Some(if point.is_none() && postal.is_none() {
        Value::Empty
    } else {
        Value::Location(Box::new(Location { point, postal }))
    })
}

/// Numbers are sent as strings, so that no digits are lost.
pub fn encode(kind: Kind, value: &Value) -> Json {
    match value {
        Value::Text(truth) if kind == Kind::Boolean => (truth == "true").into(),
        Value::Url(link) => json!(link),
        Value::Shape(shape) => shape.geometry().map_or_else(
            || shape.to_string().into(),
            |geometry| json!(geojson::Geometry::from(&geometry)),
        ),
        Value::Location(location) => {
            let point = location.point.iter().flat_map(|[lat, lon]| {
                [("latitude", lat.to_string()), ("longitude", lon.to_string())]
            });
            let postal = location.postal.iter().filter(|postal| postal.parts().next().is_some());
            point.chain(postal.map(|postal| ("human_address", json!(postal).to_string()))).collect()
        }
        plain => json!(plain),
    }
}
