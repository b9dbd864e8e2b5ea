//! Proposes a first config by reading a source and a table.

mod formats;
mod key;
mod pairs;
mod request;
mod write;
mod yaml;

use std::sync::Arc;

use crate::config::ConfigFile;
use crate::connectors::Query;
use crate::error::{Error, ErrorKind, Result};
use crate::mapping::{self, Desired};
use crate::model::{Event, FieldId, Record, Select, Sheet};
use crate::session::{Options, Session, Workspace};
use crate::snapshot::{SourceHandle, current};
use crate::spec::SyncSpec;
use crate::text::{count, list, suggest};

pub use request::Request;
pub use write::{demo, keep_secret, refuse_existing, save};

/// The config that `init` has worked out. The user may still correct it before it is saved.
pub struct Proposal {
    request: Request,
    table: String,
    view: Option<String>,
    /// The names of the key fields, or the reason why no key could be proposed.
    pub key: Result<Vec<String>>,
    pub lines: Vec<Line>,
    /// The columns that go to no field, each with the field that it resembles most.
    unpaired: Vec<(String, Option<String>)>,
    pub notes: Vec<String>,
}

/// One line under `fields` in the config: a field, and the column that fills it.
pub struct Line {
    pub field: String,
    id: FieldId,
    pub column: String,
    /// A setting of the field, with its value.
    pub setting: Option<(&'static str, String)>,
    /// A setting and its possible values, if the data does not show which value is right.
    pub choices: Option<(&'static str, Vec<String>)>,
    /// A value from the column, to show the user when there is a choice to make.
    pub example: String,
    /// Why the column was paired with the field, if their names differ.
    pairing_reason: Option<&'static str>,
    /// Why `setting` was chosen. It is written as a comment in the config.
    remark: Option<&'static str>,
}

/// Reads the source and the table, and writes to neither.
pub async fn propose(request: Request, options: &Options) -> Result<Proposal> {
    let mut proposal = Proposal {
        table: request.table.clone(),
        view: None,
        key: Ok(Vec::new()),
        lines: Vec::new(),
        unpaired: Vec::new(),
        notes: Vec::new(),
        request,
    };
    let config = |proposal: &Proposal| {
        ConfigFile::with_text(&options.config, proposal.text(&proposal.request.source, None))?
            .parse(&options.connectors)
    };
    // The user has not seen this draft config, so quoting its lines in an error would only confuse.
    let without_excerpt = |error: Error| Error { excerpt: None, ..error };
    let workspace = Workspace::for_dry_run(
        config(&proposal).map_err(without_excerpt)?,
        options.clone(),
        Arc::default(),
    )?;
    let session = Session::open(&workspace).await;
    let no_sync = || Error::new("the config has no syncs");
    let (_, connection) = session.syncs.first().ok_or_else(no_sync)?;
    let connection = connection.as_ref().map_err(|error| without_excerpt(error.clone()))?;
    let schema = connection.schema().await?;
    let table = connection.spec(&[]).await.map_err(without_excerpt)?.target.table;

    let fields = table.writable_ids();
    let progress =
        |records| workspace.report(Event::Reading { table: table.name.clone(), records });
    let names = table
        .fields
        .iter()
        .flat_map(|field| [Some(&field.name), field.details.api_name.as_ref()])
        .flatten()
        .cloned()
        .collect();
    let source = SourceHandle::default();
    let mut sheet = source
        .sheet(&session, connection, names, true)
        .await
        .map_err(without_excerpt)
        .map_err(add_flag_hint)?;
    sheet.rows.retain(|row| row.defect.is_none());
    let mut records =
        current::all(&*connection.destination, Query::new(&table, Select::All, &fields), progress)
            .await?;
    // A new Airtable table starts with blank records.
    records.retain(|record: &Record| !record.cells.is_empty());

    proposal.table.clone_from(&table.name);
    proposal.view = table
        .views
        .iter()
        .find(|view| Some(view.id.as_str()) == proposal.request.view.as_deref())
        .map(|view| view.name.clone());
    (proposal.lines, proposal.unpaired) = pairs::pair(&sheet, &table, &records);
    for line in &proposal.lines {
        if let Some(reason) = line.pairing_reason {
            proposal
                .notes
                .push(format!("{} gets the column `{}`, {reason}", line.field, line.column));
        }
    }
    if proposal.lines.is_empty() {
        let fields = list(table.writable().map(|field| &field.name));
        let error = Error::new(format!(
            "no column of the source ({}) resembles a field of {} ({fields})",
            list(&sheet.columns),
            table.name
        ));
        return Err(error.hint("check that these are the right source and table, or rename a column to match its field"));
    }
    let spec = |proposal: &Proposal| {
        let sync = config(proposal)?.syncs.pop().ok_or_else(no_sync)?;
        sync.parsed.clone()?.resolve(schema)
    };
    let mut unresolved = spec(&proposal).map_err(without_excerpt)?;
    let columns = formats::resolve(&mut proposal, &mut unresolved, &sheet, &records);
    // Parse the config again, because the value of `--date-format` may not be a valid format.
    spec(&proposal).map_err(without_excerpt)?;
    proposal.key = match &proposal.request.key[..] {
        [] => key::choose(&table, &columns, &records, &mut proposal.notes),
        given => Ok(given.iter().map(|name| proposal.key_field(name)).collect::<Result<_>>()?),
    };
    session.close().await;
    Ok(proposal)
}

impl Proposal {
    /// Finds the field that the user means by `name`, which may be the field's name or its column's.
    pub fn key_field(&self, name: &str) -> Result<String> {
        let find_by =
            |name_of: fn(&Line) -> &str| crate::text::find_named(&self.lines, name, name_of);
        find_by(|line| &line.field)
            .or_else(|| find_by(|line| &line.column))
            .map(|line| line.field.clone())
            .ok_or_else(|| {
                Error::new(format!(
                    "`{name}` is not one of the {} that get a column",
                    count(self.lines.len(), "field")
                ))
                .hint(suggest(name, self.lines.iter().map(|line| line.field.as_str())))
            })
    }
}

/// If the error asks for a source setting, points to `--with`, since there is no config to edit yet.
fn add_flag_hint(error: Error) -> Error {
    match (error.kind, error.hint.clone()) {
        (ErrorKind::NeedsSourceSetting, Some(hint)) => error
            .hint(format!("{hint}; give `init` a setting of the source as `--with 'NAME: VALUE'`")),
        _ => error,
    }
}

/// Maps the sheet's rows with `spec`, which has the rule of a single field. Local files are not read.
fn map_sheet(sheet: &Sheet, spec: &SyncSpec) -> Result<Desired> {
    let no_files = |_: &std::path::Path, _: &str| Err("which is not a URL".to_owned());
    Ok(mapping::map(&mut std::iter::once(Ok(sheet.clone())), spec, &<_>::default(), &no_files)?
        .unwrap_or_default())
}
