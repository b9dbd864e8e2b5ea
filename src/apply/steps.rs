//! Takes a plan's steps on its table: creating it or its fields before the records, and the rest after.

use jiff::Timestamp;

use crate::connectors::{CreateTableError, Destination, DestinationSettings, Lifecycle};
use crate::error::{Error, Result};
use crate::model::{NewField, Schema, Step, Table, TableCreation, TableId};
use crate::store::Store;

/// What became of the steps so far.
#[derive(Default, Clone)]
pub struct StepsOutcome {
    /// A line for each that is done.
    pub lines: Vec<String>,
    pub calls: usize,
    pub error: Option<Error>,
}

pub struct StepRunner<'a> {
    pub destination: &'a dyn Destination,
    pub settings: &'a dyn DestinationSettings,
    pub store: &'a Store,
}

impl StepRunner<'_> {
    /// Takes the steps that come before the records, and gives the schema that results. What is
    /// there already, as another sync of the run may have made it, is left as it is.
    pub async fn begin(&self, steps: &[Step], lines: &mut Vec<String>) -> Result<Schema> {
        let mut schema = self.destination.schema().await?;
        let mut is_outdated = false;
        for step in steps.iter().filter(|step| step.comes_first()) {
            let remark = match (step, schema.table_named(self.settings.table())) {
                (Step::Table { name, tried_at }, None) => {
                    let remark = self.create(name, *tried_at, steps).await?;
                    // Told even if the next call fails.
                    lines.push(line(step, remark));
                    schema = self.destination.schema().await?;
                    continue;
                }
                (Step::Table { name, .. }, Some(_)) if self.settings.table().is_none() => {
                    return Err(Error::new(format!("{name} was created after this plan was made"))
                        .hint("plan again"));
                }
                (Step::Table { .. }, Some(_)) => None,
                (Step::Field(field), Some(table)) if table.field_named(&field.name).is_some() => {
                    None
                }
                (_, Some(table)) => {
                    is_outdated = true;
                    self.destination.schema_writer()?.take(table, step).await?
                }
                (_, None) => {
                    return Err(Error::new("the table was deleted after the plan was made")
                        .hint("plan again"));
                }
            };
            self.strike(step)?;
            lines.push(line(step, remark));
        }
        if is_outdated { self.destination.schema().await } else { Ok(schema) }
    }

    pub async fn finish(&self, table: &Table, step: &Step) -> Result<String> {
        let remark = self.destination.schema_writer()?.take(table, step).await?;
        self.strike(step).map(|()| line(step, remark))
    }

    /// Where a table's name will not find it again, the journal knows of the call before it is sent.
    async fn create(
        &self,
        name: &str,
        tried_at: Option<Timestamp>,
        steps: &[Step],
    ) -> Result<Option<String>> {
        let fields: Vec<&NewField> = steps.iter().filter_map(Step::as_field).collect();
        let create = self.destination.schema_writer()?.create_table(name, &fields);
        let Some(lifecycle) = self.settings.lifecycle() else {
            return create.await.map(|_| None).map_err(|failure| failure.error);
        };
        let (store, address) = (self.store, self.destination.address());
        let earlier = store.catalog.creation(address, name)?;
        if earlier.as_ref().map(|it| it.tried_at) != tried_at {
            return Err(Error::new(format!(
                "{name} was asked for after this plan was made, and may exist"
            ))
            .hint("plan again"));
        }
        let due = steps.iter().filter(|step| !step.is_table()).cloned().collect();
        let mut made = TableCreation { tried_at: Timestamp::now(), table: None, due };
        store.catalog.set_creation(address, name, Some(&made))?;
        let table: TableId = match create.await {
            Ok(table) => table,
            Err(CreateTableError { may_exist: true, error }) => {
                return Err(error.hint(lifecycle.uncertain_hint()));
            }
            Err(CreateTableError { error, .. }) => {
                return store.catalog.set_creation(address, name, earlier.as_ref()).and(Err(error));
            }
        };
        let line = lifecycle.created_note(table);
        made.table = Some(table);
        self.destination.adopt(table);
        store
            .catalog
            .set_creation(address, name, Some(&made))
            .map_err(|error| error.within(&line))?;
        Ok(Some(line))
    }

    /// The step is no longer due, so that no later run takes it.
    fn strike(&self, step: &Step) -> Result<()> {
        let address = self.destination.address();
        let Some(name) = self.settings.lifecycle().map(Lifecycle::name) else { return Ok(()) };
        let Some(mut made) = self.store.catalog.creation(address, name)? else { return Ok(()) };
        made.due.retain(|due| due != step && self.settings.allows(due));
        self.store.catalog.set_creation(address, name, Some(&made))
    }
}

fn line(step: &Step, remark: Option<String>) -> String {
    remark.map_or_else(|| step.to_string(), |remark| format!("{step}: {remark}"))
}
