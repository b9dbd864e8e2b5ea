//! What the journal's own runs have touched. The change feed will report it too, but perhaps late.

use crate::model::{Change, Entry, Ref, Schema, State, Touched, Value};

/// An entry that was not written counts too: it may have met a record that the mirror has wrong.
pub fn add(touched: &mut Touched, entry: &Entry, schema: &Schema) {
    let (table, change) = (entry.op.table, &entry.op.change);
    match (change, entry.record()) {
        (Change::Delete { .. }, Some(id)) => touched.delete(table, id),
        (_, Some(id)) => touched.add(table, id, None),
        (_, None) if entry.state == State::Conflict => {
            touched
                .doubts
                .insert(table, "a run met a record that the change feed had not reported");
        }
        (_, None) => {}
    }
    for (field, cell) in change.cells().iter() {
        let linked = schema.table(table).and_then(|table| table.field(field)?.details.linked);
        let Some(linked) = linked else { continue };
        let before = change.before().map_or(&Value::Empty, |cells| cells.value(field));
        // A write that failed may have done so because a linked record is gone.
        let field = linked.inverse.filter(|_| entry.state == State::Done);
        if field.is_some() || entry.state != State::Done {
            let changed = cell.without(before).chain(before.without(cell)).flat_map(Value::links);
            changed.filter_map(Ref::id).for_each(|other| touched.add(linked.table, other, field));
        }
    }
}
