//! The cells of one record.

use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{FieldId, RecordId, Ref, Value};

/// Values by field, in the order given. A field that is absent differs from one that is `Empty`:
/// a write leaves the first alone and clears the second.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Cells(Box<[(FieldId, Value)]>);

/// A record as it was read. Its empty cells are left out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    pub id: RecordId,
    pub cells: Cells,
    /// How many comments it has, if that was asked for and told.
    pub comments: Option<u32>,
}

impl Cells {
    pub fn none() -> &'static Cells {
        static NONE: LazyLock<Cells> = LazyLock::new(Cells::default);
        &NONE
    }

    pub fn get(&self, field: FieldId) -> Option<&Value> {
        self.0.iter().find(|(id, _)| *id == field).map(|(_, value)| value)
    }

    /// The value of `field`, taking an absent one as empty, which is what it means in a [`Record`].
    pub fn value(&self, field: FieldId) -> &Value {
        self.get(field).unwrap_or(&Value::Empty)
    }

    pub fn set(&mut self, field: FieldId, value: Value) {
        match self.0.iter_mut().find(|(id, _)| *id == field) {
            Some((_, cell)) => *cell = value,
            None => {
                *self = std::mem::take(&mut self.0).into_iter().chain([(field, value)]).collect()
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (FieldId, &Value)> {
        self.0.iter().map(|(field, value)| (*field, value))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.0.iter_mut().map(|(_, value)| value)
    }

    /// The records that any of the cells link to.
    pub fn links(&self) -> impl Iterator<Item = &Ref> {
        self.0.iter().flat_map(|(_, value)| value.links())
    }

    pub fn fields(&self) -> impl Iterator<Item = FieldId> {
        self.0.iter().map(|(field, _)| *field)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Exactly `fields`, with the absent ones as `Empty`.
    pub fn pick(&self, fields: impl IntoIterator<Item = FieldId>) -> Cells {
        fields.into_iter().map(|field| (field, self.value(field).clone())).collect()
    }

    #[must_use]
    pub fn filter(self, mut keep: impl FnMut(FieldId, &Value) -> bool) -> Cells {
        self.0.into_iter().filter(|(field, value)| keep(*field, value)).collect()
    }
}

impl FromIterator<(FieldId, Value)> for Cells {
    fn from_iter<I: IntoIterator<Item = (FieldId, Value)>>(cells: I) -> Self {
        Self(cells.into_iter().collect())
    }
}

impl Serialize for Cells {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Cells {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(IndexMap::<FieldId, Value>::deserialize(deserializer)?.into_iter().collect())
    }
}
