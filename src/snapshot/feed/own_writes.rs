//! What the journal's own runs have touched. The change feed will report it too, but perhaps late.

use crate::model::{Change, Entry, Ref, Schema, State, Touched, Value};

/// Adds the records that the entry touched. An entry that was not written counts too, because the cause may
/// be a record that is out of date in the mirror.
pub fn add(touched: &mut Touched, entry: &Entry, schema: &Schema) {
    let table = entry.op.table;
    let change = &entry.op.change;
    match (change, entry.record()) {
        (Change::Delete { .. }, Some(id)) => touched.delete(table, id),
        (_, Some(id)) => touched.add(table, id, None),
        (_, None) if entry.state == State::Conflict => {
            touched
                .stale_tables
                .insert(table, "a run found a change that the change feed had not reported");
        }
        (_, None) => {}
    }
    for (field, cell) in change.cells().iter() {
        let linked = schema.table(table).and_then(|table| table.field(field)?.details.linked);
        let Some(linked) = linked else { continue };
        let before = change.before().map_or(&Value::Empty, |cells| cells.value(field));
        let touched_field = match (entry.state, linked.inverse) {
            (State::Done, Some(inverse)) => Some(inverse),
            (State::Done, None) => continue,
            // The write may have failed because a linked record is gone, so the whole record is touched.
            _ => None,
        };
        let changed = cell.without(before).chain(before.without(cell)).flat_map(Value::links);
        for other in changed.filter_map(Ref::id) {
            touched.add(linked.table, other, touched_field);
        }
    }
}
