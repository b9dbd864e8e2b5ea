//! The kinds of source and destination that a config can name.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::{DestinationSettings, Source};
use crate::model::{Address, RecordId, TableId};
use crate::secrets::Credential;
use crate::settings::ParseError;

#[derive(Default)]
pub struct Registry {
    pub sources: Vec<Connector<dyn Source>>,
    pub destinations: Vec<Connector<dyn DestinationSettings>>,
    record_urls: Vec<RecordUrl>,
}

type RecordUrl = fn(&Address, TableId, &RecordId) -> Option<String>;

/// One kind of source or destination.
pub struct Connector<T: ?Sized> {
    /// Its key in the config.
    pub name: &'static str,
    pub credentials: &'static [Credential],
    pub parse: fn(&Json) -> Result<Box<T>, ParseError>,
    pub json_schema: fn(&mut SchemaGenerator) -> Schema,
}

impl Registry {
    #[must_use]
    pub fn source<S: Source + DeserializeOwned + JsonSchema + 'static>(
        mut self,
        name: &'static str,
    ) -> Self {
        self.sources.push(Connector {
            name,
            credentials: S::credentials(),
            parse: |tree| Ok(Box::new(crate::settings::parse::<S>(tree)?)),
            json_schema: SchemaGenerator::subschema_for::<S>,
        });
        self
    }

    #[must_use]
    pub fn destination<D: DestinationSettings + DeserializeOwned + JsonSchema + 'static>(
        mut self,
        name: &'static str,
    ) -> Self {
        self.destinations.push(Connector {
            name,
            credentials: D::credentials(),
            parse: |tree| Ok(Box::new(crate::settings::parse::<D>(tree)?)),
            json_schema: SchemaGenerator::subschema_for::<D>,
        });
        self.record_urls.push(D::record_url);
        self
    }

    /// The credentials of every kind of destination.
    pub fn credentials(&self) -> impl Iterator<Item = &'static Credential> {
        self.destinations.iter().flat_map(|connector| connector.credentials)
    }

    /// Where a person can open the record, if its system has such pages.
    pub fn record_url(
        &self,
        address: &Address,
        table: TableId,
        record: &RecordId,
    ) -> Option<String> {
        self.record_urls.iter().find_map(|url| url(address, table, record))
    }
}
