//! Geometry and street addresses. A server may round coordinates, reverse a polygon's rings and add to an address.

use std::fmt;

use geo_types::{Coord, Geometry, Polygon};
use ordered_float::OrderedFloat;
use serde::{Deserialize, Serialize};
use wkt::{ToWkt, TryFromWkt};

/// In degrees: what rounding to six decimals, or about 10 cm, can move a coordinate by.
const TOLERANCE: f64 = 5.1e-7;

/// A geometry, as WKT in one spelling.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Shape(Box<str>);

/// A point, a street address, or both. The server may fill in the one that is missing.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location {
    /// Latitude and longitude.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub point: Option<[OrderedFloat<f64>; 2]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub postal: Option<Postal>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Postal {
    pub address: String,
    pub city: String,
    pub state: String,
    pub zip: String,
}

impl Shape {
    /// `None` if the geometry or any part of it is empty, or if it is a collection of geometries.
    pub(crate) fn new(geometry: &Geometry) -> Option<Self> {
        let paths = paths(geometry.clone());
        (!paths.is_empty() && !paths.iter().any(Vec::is_empty))
            .then(|| Self(geometry.wkt_string().into()))
    }

    pub(crate) fn geometry(&self) -> Option<Geometry> {
        Geometry::try_from_wkt_str(&self.0).ok()
    }

    /// Its points, lines or rings.
    pub(crate) fn paths(&self) -> Vec<Vec<Coord>> {
        self.geometry().map(paths).unwrap_or_default()
    }

    /// Whether the shapes are the same within [`TOLERANCE`]. A polygon's ring may start at any corner, and run either way.
    pub(super) fn is_near(&self, other: &Self) -> bool {
        let is_near = |a: &Coord, b: &Coord| (a.x - b.x).abs().max((a.y - b.y).abs()) < TOLERANCE;
        let is_same_path = |(a, b): (&Vec<Coord>, &Vec<Coord>)| {
            let corners = a.len().saturating_sub(1);
            let follows = |start: usize, step: usize| {
                (0..corners).all(|index| is_near(&a[index], &b[(start + index * step) % corners]))
            };
            // Modulo `corners`, a step of `corners - 1` walks the ring backwards.
            let is_same_ring =
                || (0..corners).any(|start| follows(start, 1) || follows(start, corners - 1));
            a.len() == b.len()
                && (a.iter().zip(b).all(|(a, b)| is_near(a, b))
                    || (self.0.contains("POLYGON") && is_same_ring()))
        };
        let (own, others) = (self.paths(), other.paths());
        own.len() == others.len() && !own.is_empty() && own.iter().zip(&others).all(is_same_path)
    }

    /// The corners, rounded and sorted: a text that the server's rounding and reordering are unlikely to change.
    pub(super) fn stable_text(&self) -> String {
        let corners = self
            .paths()
            .into_iter()
            .flatten()
            .map(|corner| format!("{:.6} {:.6};", corner.x, corner.y));
        corners.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }
}

fn paths(geometry: Geometry) -> Vec<Vec<Coord>> {
    fn rings(polygon: Polygon) -> impl Iterator<Item = Vec<Coord>> {
        let (outer, inner) = polygon.into_inner();
        [outer].into_iter().chain(inner).map(|ring| ring.0)
    }
    match geometry {
        Geometry::Point(point) => vec![vec![point.0]],
        Geometry::MultiPoint(points) => points.into_iter().map(|point| vec![point.0]).collect(),
        Geometry::LineString(line) => vec![line.0],
        Geometry::MultiLineString(lines) => lines.into_iter().map(|line| line.0).collect(),
        Geometry::Polygon(polygon) => rings(polygon).collect(),
        Geometry::MultiPolygon(polygons) => polygons.into_iter().flat_map(rings).collect(),
        _ => Vec::new(),
    }
}

impl Location {
    /// Whether this stored location has every part that `wanted` sets.
    pub(super) fn fulfils(&self, wanted: &Self) -> bool {
        let is_near = |wanted: [OrderedFloat<f64>; 2]| {
            self.point.is_some_and(|point| {
                point.iter().zip(wanted).all(|(a, b)| (a.0 - b.0).abs() < TOLERANCE)
            })
        };
        wanted.point.is_none_or(is_near)
            && (wanted.postal.is_none() || self.compact_address() == wanted.compact_address())
    }

    /// The address without spaces and commas, so that it does not matter how it is divided into parts.
    fn compact_address(&self) -> String {
        self.postal
            .iter()
            .flat_map(Postal::parts)
            .flat_map(str::chars)
            .filter(|character| !character.is_whitespace() && *character != ',')
            .collect()
    }

    /// The address or, if there is none, the rounded point: a text that the server is unlikely to change.
    pub(super) fn stable_text(&self) -> String {
        let address = self.compact_address();
        if !address.is_empty() {
            return address;
        }
        self.point.map(|[lat, lon]| format!("{lat:.6} {lon:.6}")).unwrap_or_default()
    }
}

impl Postal {
    /// The parts that are not blank.
    pub fn parts(&self) -> impl Iterator<Item = &str> {
        [&self.address, &self.city, &self.state, &self.zip]
            .into_iter()
            .map(|part| part.trim())
            .filter(|part| !part.is_empty())
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = self.postal.iter().flat_map(Postal::parts).collect::<Vec<_>>().join(", ");
        let point = self.point.map(|[lat, lon]| format!("({lat}, {lon})")).unwrap_or_default();
        f.write_str(format!("{address} {point}").trim())
    }
}
