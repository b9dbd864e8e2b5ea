//! Geometry and locations: WKT, GeoJSON, or coordinates and an address.
//!
//! Every value is validated here, because Socrata silently stores null for some values that it
//! cannot read.

use geo_types::{Geometry, Point};
use serde_json::Value as Json;
use wkt::TryFromWkt;

use super::scalar::scalar;
use crate::model::{Datum, Field, Kind, Location, Postal, Shape, Value};

const NO_GEOMETRY: &str = "which is not a geometry in WKT or GeoJSON";

pub fn read(datum: &Datum, field: &Field) -> Result<Value, String> {
    if field.kind == Kind::Location {
        return location(datum, field.details.is_geocoded);
    }
    let geometry = match (geometry(datum)?, field.kind) {
        (None, _) => return Ok(Value::Empty),
        (Some(Geometry::Point(one)), Kind::MultiPoint) => Geometry::MultiPoint(vec![one].into()),
        (Some(Geometry::LineString(one)), Kind::MultiLine) => Geometry::MultiLineString(one.into()),
        (Some(Geometry::Polygon(one)), Kind::MultiPolygon) => Geometry::MultiPolygon(one.into()),
        (Some(geometry), kind) if kind_of(&geometry) == Some(kind) => geometry,
        (Some(_), kind) => return Err(format!("which is not a {kind}")),
    };
    let too_few = || format!("which has too few points for a {}", field.kind);
    let shape = Shape::new(&geometry).ok_or_else(too_few)?;
    let paths = shape.paths();
    let min_points = match field.kind {
        Kind::Polygon | Kind::MultiPolygon => 4,
        Kind::Line | Kind::MultiLine => 2,
        _ => 1,
    };
    if paths.iter().any(|path| path.len() < min_points) {
        return Err(too_few());
    }
    for position in paths.into_iter().flatten() {
        on_earth(position.into())?;
    }
    Ok(Value::Shape(shape))
}

pub fn kind_of(geometry: &Geometry) -> Option<Kind> {
    Some(match geometry {
        Geometry::Point(_) => Kind::Point,
        Geometry::LineString(_) => Kind::Line,
        Geometry::Polygon(_) => Kind::Polygon,
        Geometry::MultiPoint(_) => Kind::MultiPoint,
        Geometry::MultiLineString(_) => Kind::MultiLine,
        Geometry::MultiPolygon(_) => Kind::MultiPolygon,
        _ => return None,
    })
}

/// Parses WKT, GeoJSON, or an object with a latitude and a longitude. `None` if the datum is blank.
pub fn geometry(datum: &Datum) -> Result<Option<Geometry>, String> {
    let json = match datum {
        Datum::Object(_) if datum.member("type").is_none() => {
            return Ok(coordinates(datum)?.map(Geometry::Point));
        }
        Datum::Object(_) => as_json(datum).to_string(),
        _ => match scalar(datum)? {
            text if text.is_empty() => return Ok(None),
            text if text.starts_with('{') => text.into_owned(),
            // No field holds a collection, and the parser would recurse to any depth of nesting in one.
            text if text.to_ascii_uppercase().contains("COLLECTION")
                || has_trailing_text(&text) =>
            {
                return Err(NO_GEOMETRY.to_owned());
            }
            text => {
                return Geometry::try_from_wkt_str(&text)
                    .map(Some)
                    .map_err(|_| NO_GEOMETRY.to_owned());
            }
        },
    };
    let parsed =
        json.parse::<geojson::GeoJson>().ok().and_then(|geojson| Geometry::try_from(geojson).ok());
    parsed.map(Some).ok_or_else(|| NO_GEOMETRY.to_owned())
}

/// Whether text follows the bracket that ends the geometry. The WKT parser would ignore that text.
fn has_trailing_text(wkt: &str) -> bool {
    let mut depth = 0;
    for (offset, character) in wkt.char_indices() {
        match character {
            '(' => depth += 1,
            ')' => {
                depth -= 1;
                if depth == 0 {
                    return offset + 1 < wkt.len();
                }
            }
            _ => {}
        }
    }
    false
}

fn as_json(datum: &Datum) -> Json {
    match datum {
        Datum::Number(literal) => literal.parse().unwrap_or_default(),
        Datum::Text(text) => text.as_str().into(),
        Datum::List(items) => items.iter().map(as_json).collect(),
        Datum::Object(members) => {
            members.iter().map(|(name, member)| (name.as_str(), as_json(member))).collect()
        }
        _ => Json::Null,
    }
}

/// The point at an object's latitude and longitude. `None` if both are blank.
fn coordinates(datum: &Datum) -> Result<Option<Point>, String> {
    let member =
        |names: &[&str]| names.iter().find_map(|name| datum.member(name)).map(scalar).transpose();
    match (member(&["latitude", "lat"])?, member(&["longitude", "lon", "lng"])?) {
        (None, None) if datum.member("address").or(datum.member("human_address")).is_none() => {
            Err(NO_GEOMETRY.to_owned())
        }
        (lat, lon) => point(&lat.unwrap_or_default(), &lon.unwrap_or_default()),
    }
}

fn point(lat: &str, lon: &str) -> Result<Option<Point>, String> {
    // Degrees never reach a thousand, so a comma can only be the decimal mark.
    let degrees = |text: &str| {
        text.trim().replace(',', ".").replace('−', "-").trim_end_matches('°').parse::<f64>().ok()
    };
    match degrees(lat).zip(degrees(lon)) {
        Some((lat, lon)) => on_earth(Point::new(lon, lat)).map(Some),
        None if lat.is_empty() && lon.is_empty() => Ok(None),
        None if lat.is_empty() || lon.is_empty() => {
            Err("which has only one of latitude and longitude".to_owned())
        }
        None => Err(format!("whose latitude `{lat}` and longitude `{lon}` are not both numbers")),
    }
}

/// Returns the point if its latitude and longitude are in range.
fn on_earth(point: Point) -> Result<Point, String> {
    if point.y().abs() <= 90.0 && point.x().abs() <= 180.0 {
        return Ok(point);
    }
    Err(format!(
        "whose latitude {} or longitude {} is out of range; they may be swapped, or not in degrees",
        point.y(),
        point.x()
    ))
}

fn location(datum: &Datum, is_geocoded: bool) -> Result<Value, String> {
    let text = if let Datum::Text(text) = datum { text.trim() } else { "" };
    let is_wkt =
        text.split_once('(').is_some_and(|(kind, _)| kind.trim().eq_ignore_ascii_case("point"));
    let (point, postal) = match (geometry(datum), serde_json::from_str::<Json>(text)) {
        (Ok(Some(Geometry::Point(point))), _) => (Some(on_earth(point)?), postal(&as_json(datum))?),
        (Ok(Some(_)), _) => return Err("which is not a point or an address".to_owned()),
        (Ok(None), _) => (None, postal(&as_json(datum))?),
        // Socrata's own JSON form of a location, given as text.
        (_, Ok(json)) if json.get("latitude").or(json.get("human_address")).is_some() => (
            point(&member_text(&json, "latitude"), &member_text(&json, "longitude"))?,
            postal(&json)?,
        ),
        (Err(reason), _) if is_wkt || text.is_empty() || text.starts_with('{') => {
            return Err(reason);
        }
        _ => parse_location_text(text)?,
    };
    match (point, postal.iter().flat_map(Postal::parts).count()) {
        (None, 0) => Ok(Value::Empty),
        (None, _) if !is_geocoded => {
            Err("which has no coordinates, and `geocoding` is off".to_owned())
        }
        _ => Ok(Value::Location(Box::new(Location {
            point: point.map(|point| [point.y().into(), point.x().into()]),
            postal,
        }))),
    }
}

/// Parses `latitude, longitude`, or an address, or both in the form that Socrata exports:
/// `address (latitude, longitude)`.
fn parse_location_text(text: &str) -> Result<(Option<Point>, Option<Postal>), String> {
    let (address, pair) =
        text.strip_suffix(')').and_then(|rest| rest.rsplit_once('(')).unwrap_or(("", text));
    let (address, point) = match pair.split_once(',') {
        Some((lat, lon)) if !pair.contains(char::is_alphabetic) => {
            (address.trim(), point(lat.trim(), lon.trim())?)
        }
        _ => (text, None),
    };
    Ok((
        point,
        (!address.is_empty()).then(|| Postal { address: address.to_owned(), ..Postal::default() }),
    ))
}

fn postal(object: &Json) -> Result<Option<Postal>, String> {
    let json = match object.get("human_address") {
        Some(Json::String(text)) => {
            &serde_json::from_str(text).map_err(|_| "whose `human_address` is not JSON")?
        }
        other => other.unwrap_or(object),
    };
    let [address, city, state, zip] =
        ["address", "city", "state", "zip"].map(|name| member_text(json, name));
    Ok(json.get("address").map(|_| Postal { address, city, state, zip }))
}

/// A member of a JSON object as text. Empty if the member is neither a string nor a number.
fn member_text(object: &Json, name: &str) -> String {
    match &object[name] {
        Json::String(text) => text.trim().to_owned(),
        Json::Number(number) => number.to_string(),
        _ => String::new(),
    }
}
