//! A dataset's metadata as a table.

use serde::Deserialize;
use serde_json::Value as Json;

use crate::error::{Error, Result};
use crate::model::{Details, Field, FieldId, Kind, Table, TableId};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct View {
    name: String,
    row_identifier_column_id: Option<u64>,
    columns: Vec<Column>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Column {
    #[serde(default)]
    id: i64,
    name: String,
    field_name: String,
    data_type_name: String,
    computation_strategy: Option<Json>,
}

pub fn table(id: TableId, view: Json, geocoding: bool) -> Result<Table> {
    let not_a_dataset = |cause| {
        Error::new(format!("{id} is not a dataset of rows: {cause}")).hint("check `dataset`")
    };
    let View { name, row_identifier_column_id, columns } =
        serde_json::from_value(view).map_err(not_a_dataset)?;
    // A column's number survives a rename. The dataset's id distinguishes it from other datasets' columns.
    let field_id =
        |column: &dyn std::fmt::Display| FieldId::from(format!("{id}.{column}").as_str());
    let fields: Vec<Field> = columns
        .into_iter()
        .map(|column| {
            let id = field_id(&column.id);
            column.field(id, geocoding)
        })
        .collect();
    let identifier = row_identifier_column_id
        .map(|column| field_id(&column))
        .filter(|id| fields.iter().any(|field| field.id == *id));
    Ok(Table { id, name, fields, identifier, views: Vec::new() })
}

impl Column {
    pub fn field(self, id: FieldId, is_geocoded: bool) -> Field {
        let kind = match self.data_type_name.as_str() {
            _ if self.computation_strategy.is_some() || self.field_name.starts_with(':') => {
                Kind::Computed
            }
            "text" => Kind::Text,
            "number" | "money" | "percent" | "double" => Kind::Decimal,
            "checkbox" => Kind::Boolean,
            "calendar_date" | "floating_timestamp" => Kind::LocalTime,
            "date" | "fixed_timestamp" => Kind::DateTime,
            "url" => Kind::Url,
            "point" => Kind::Point,
            "line" => Kind::Line,
            "polygon" => Kind::Polygon,
            "multipoint" => Kind::MultiPoint,
            "multiline" => Kind::MultiLine,
            "multipolygon" => Kind::MultiPolygon,
            "location" => Kind::Location,
            _ => Kind::Computed,
        };
        Field {
            id,
            name: self.name,
            kind,
            details: Details {
                api_name: Some(self.field_name),
                is_geocoded,
                drops_nul: true,
                ..Details::default()
            },
        }
    }
}

pub fn api_name(field: &Field) -> &str {
    field.details.api_name.as_ref().unwrap_or(&field.name)
}
