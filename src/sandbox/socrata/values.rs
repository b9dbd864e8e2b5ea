//! What each type of column takes, and the form in which it is read back.

use jiff::Timestamp;
use jiff::civil::DateTime;
use serde_json::{Value as Json, json};

/// `None` if the value is refused. A URL or a location that cannot be read is stored as null.
pub fn stored(kind: &str, value: &Json) -> Option<Json> {
    let text = value.as_str();
    match kind {
        _ if value.is_null() => Some(Json::Null),
        "text" => text.map(|text| text.replace('\0', "").into()),
        "number" => {
            let digits = text.map_or_else(|| value.to_string(), str::to_owned);
            digits.parse::<f64>().ok()?;
            // Numbers come back as strings, and may have trailing zeros.
            Some(
                if digits.contains('.') && !digits.contains(['e', 'E']) {
                    digits + "0"
                } else {
                    digits
                }
                .into(),
            )
        }
        "checkbox" => value.as_bool().or_else(|| text?.parse().ok()).map(Json::from),
        "calendar_date" => text?.parse::<DateTime>().ok().map(|time| format!("{time:.3}").into()),
        "date" => text?.parse::<Timestamp>().ok().map(|time| format!("{time:.3}").into()),
        "url" => Some(if value["url"].is_string() { value.clone() } else { Json::Null }),
        "location" => Some(location(value)),
        "point" => geometry("Point", value),
        "line" => geometry("LineString", value),
        "polygon" => geometry("Polygon", value),
        "multipoint" => geometry("MultiPoint", value),
        "multiline" => geometry("MultiLineString", value),
        "multipolygon" => geometry("MultiPolygon", value),
        _ => None,
    }
}

fn location(value: &Json) -> Json {
    if !value.is_object() {
        return Json::Null;
    }
    let human = value["human_address"]
        .as_str()
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or(value["human_address"].clone());
    let parts: Json = ["address", "city", "state", "zip"]
        .into_iter()
        .map(|part| (part, human[part].as_str().unwrap_or_default()))
        .collect();
    let mut stored = json!({ "human_address": parts.to_string().replace("\":\"", "\": \"") });
    for (name, degrees) in
        ["latitude", "longitude"].into_iter().filter_map(|name| Some((name, value.get(name)?)))
    {
        stored[name] = degrees.as_str().map_or_else(|| degrees.to_string(), str::to_owned).into();
    }
    stored
}

/// What Socrata does to coordinates is not known, so this rounds them and reverses each ring of a polygon.
fn geometry(kind: &str, value: &Json) -> Option<Json> {
    fn rewrite(json: &Json, is_polygon: bool) -> Json {
        match (json.as_array(), json.as_f64()) {
            (Some(ring), _) if is_polygon && json[0][0].is_number() => {
                ring.iter().rev().map(|point| rewrite(point, false)).collect()
            }
            (Some(items), _) => items.iter().map(|item| rewrite(item, is_polygon)).collect(),
            (_, degrees) => json!(degrees.map(|degrees| (degrees * 1e6).round() / 1e6)),
        }
    }
    (value["type"] == kind).then(|| json!({ "type": kind, "coordinates": rewrite(&value["coordinates"], kind.ends_with("Polygon")) }))
}
