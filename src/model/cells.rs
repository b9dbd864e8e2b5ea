//! The cells of one record.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{FieldId, RecordId, Ref, Value};

/// Values by field, in the order given. A field that is absent differs from one that is `Empty`:
/// a write leaves the first alone and clears the second.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Cells {
    /// Records with the same fields share this list, so each cell needs memory only for its value.
    fields: Arc<[FieldId]>,
    values: Box<[Value]>,
}

/// A record as it was read. Its empty cells are left out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    pub id: RecordId,
    pub cells: Cells,
    /// How many comments it has, if the count was requested and the server returned it.
    pub comments: Option<u32>,
}

impl Cells {
    /// `values` has one value for each of `fields`.
    pub fn new(fields: &[FieldId], values: Vec<Value>) -> Self {
        Self { fields: shared(fields), values: values.into() }
    }

    pub fn none() -> &'static Cells {
        static NONE: LazyLock<Cells> = LazyLock::new(Cells::default);
        &NONE
    }

    pub fn get(&self, field: FieldId) -> Option<&Value> {
        self.position(field).map(|index| &self.values[index])
    }

    /// The value of `field`, or `Empty` if it is absent. A record that was read leaves out its empty cells.
    pub fn value(&self, field: FieldId) -> &Value {
        self.get(field).unwrap_or(&Value::Empty)
    }

    pub fn set(&mut self, field: FieldId, value: Value) {
        match self.position(field) {
            Some(index) => self.values[index] = value,
            None => {
                let Self { fields, values } = std::mem::take(self);
                *self = fields.iter().copied().zip(values).chain([(field, value)]).collect();
            }
        }
    }

    fn position(&self, field: FieldId) -> Option<usize> {
        self.fields.iter().position(|id| *id == field)
    }

    pub fn iter(&self) -> impl Iterator<Item = (FieldId, &Value)> {
        self.fields().zip(&self.values)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.values.iter_mut()
    }

    /// The records that any of the cells link to.
    pub fn links(&self) -> impl Iterator<Item = &Ref> {
        self.values.iter().flat_map(Value::links)
    }

    pub fn fields(&self) -> impl Iterator<Item = FieldId> {
        self.fields.iter().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Exactly `fields`, with the absent ones as `Empty`.
    pub fn pick(&self, fields: impl IntoIterator<Item = FieldId>) -> Cells {
        fields.into_iter().map(|field| (field, self.value(field).clone())).collect()
    }

    /// Replaces each field's id with `new_id(id)`.
    pub fn rename(&mut self, new_id: impl Fn(FieldId) -> FieldId) {
        self.fields = shared(&self.fields().map(new_id).collect::<Vec<_>>());
    }

    #[must_use]
    pub fn filter(self, mut keep: impl FnMut(FieldId, &Value) -> bool) -> Cells {
        let mut values = self.values.into_vec();
        let mut all_fields = self.fields.iter();
        let mut fields = Vec::with_capacity(values.len());
        values.retain(|value| match all_fields.next() {
            Some(&field) if keep(field, value) => {
                fields.push(field);
                true
            }
            _ => false,
        });
        Self::new(&fields, values)
    }
}

impl FromIterator<(FieldId, Value)> for Cells {
    fn from_iter<I: IntoIterator<Item = (FieldId, Value)>>(cells: I) -> Self {
        let cells = cells.into_iter();
        let capacity = cells.size_hint().1.unwrap_or_default();
        let mut columns = (Vec::with_capacity(capacity), Vec::with_capacity(capacity));
        columns.extend(cells);
        Self::new(&columns.0, columns.1)
    }
}

/// `fields` as a list that is shared with other records of this thread that have the same fields.
fn shared(fields: &[FieldId]) -> Arc<[FieldId]> {
    const MAX_CACHED: usize = 4096;
    thread_local! {
        static CACHE: RefCell<HashSet<Arc<[FieldId]>>> = RefCell::default();
        /// Consecutive records mostly have the same fields, which spares hashing them.
        static LAST: RefCell<Arc<[FieldId]>> = RefCell::default();
    }
    let find = |cache: &mut HashSet<Arc<[FieldId]>>| {
        if let Some(cached) = cache.get(fields) {
            return Arc::clone(cached);
        }
        if cache.len() == MAX_CACHED {
            cache.clear();
        }
        let new = Arc::from(fields);
        cache.insert(Arc::clone(&new));
        new
    };
    LAST.with_borrow_mut(|last| {
        if **last != *fields {
            *last = CACHE.with_borrow_mut(find);
        }
        Arc::clone(last)
    })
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
