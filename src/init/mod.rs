//! A first config, from a source and a table.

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

/// What is found out, which a person may still correct.
pub struct Proposal {
    request: Request,
    table: String,
    view: Option<String>,
    /// Or why none is proposed.
    pub key: Result<Vec<String>>,
    pub lines: Vec<Line>,
    /// The columns that go to no field, each with the field that it resembles most.
    spare: Vec<(String, Option<String>)>,
    pub notes: Vec<String>,
}

/// One field, and how it is filled.
pub struct Line {
    pub field: String,
    id: FieldId,
    pub column: String,
    /// A setting of the field, with its value.
    pub setting: Option<(&'static str, String)>,
    /// The values that it could have, where nothing tells which is right.
    pub choices: Option<(&'static str, Vec<String>)>,
    /// One of the column's values that needs the choice.
    pub example: String,
    /// Why it was paired, where the names do not agree.
    guess: Option<&'static str>,
    remark: Option<&'static str>,
}

/// Reads the source and the table, and writes to neither.
pub async fn propose(request: Request, options: &Options) -> Result<Proposal> {
    let mut proposal = Proposal {
        table: request.table.clone(),
        view: None,
        key: Ok(Vec::new()),
        lines: Vec::new(),
        spare: Vec::new(),
        notes: Vec::new(),
        request,
    };
    let config = |proposal: &Proposal| {
        ConfigFile::with_text(&options.config, proposal.text(&proposal.request.source, None))?
            .parse(&options.connectors)
    };
    // The config is not the user's, so its lines would only confuse.
    let plain = |error: Error| Error { excerpt: None, ..error };
    let workspace =
        Workspace::for_dry_run(config(&proposal).map_err(plain)?, options.clone(), Arc::default())?;
    let session = Session::open(&workspace).await;
    let no_sync = || Error::new("the config has no syncs");
    let (_, connection) = session.syncs.first().ok_or_else(no_sync)?;
    let connection = connection.as_ref().map_err(|error| plain(error.clone()))?;
    let (schema, table) =
        (connection.schema().await?, connection.spec(&[]).await.map_err(plain)?.target.table);

    let fields = table.writable_ids();
    let progress =
        |records| workspace.report(Event::Reading { table: table.name.clone(), records });
    let names = table
        .fields
        .iter()
        .flat_map(|it| [Some(&it.name), it.details.api_name.as_ref()])
        .flatten()
        .cloned()
        .collect();
    let source = SourceHandle::default();
    let mut sheet =
        source.sheet(&session, connection, names, true).await.map_err(plain).map_err(with_flag)?;
    sheet.rows.retain(|row| row.defect.is_none());
    let mut records =
        current::all(&*connection.destination, Query::new(&table, Select::All, &fields), progress)
            .await?;
    // A new table of Airtable starts with blank records.
    records.retain(|record: &Record| !record.cells.is_empty());

    proposal.table.clone_from(&table.name);
    proposal.view = table
        .views
        .iter()
        .find(|view| Some(view.id.as_str()) == proposal.request.view.as_deref())
        .map(|view| view.name.clone());
    (proposal.lines, proposal.spare) = pairs::pair(&sheet, &table, &records);
    proposal.notes.extend(proposal.lines.iter().filter_map(|line| {
        Some(format!("{} gets the column `{}`, {}", line.field, line.column, line.guess?))
    }));
    if proposal.lines.is_empty() {
        let fields = list(table.writable().map(|field| &field.name));
        let error = Error::new(format!(
            "no column of the source ({}) resembles a field of {} ({fields})",
            list(&sheet.columns),
            table.name
        ));
        return Err(error.hint("check the two, or name one column as its field"));
    }
    let spec = |proposal: &Proposal| {
        let sync = config(proposal)?.syncs.pop().ok_or_else(no_sync)?;
        sync.parsed.clone()?.resolve(schema)
    };
    let mut unsettled = spec(&proposal).map_err(plain)?;
    let columns = formats::settle(&mut proposal, &mut unsettled, &sheet, &records);
    // A `--date-format` may be no format.
    spec(&proposal).map_err(plain)?;
    proposal.key = match &proposal.request.key[..] {
        [] => key::choose(&table, &columns, &records, &mut proposal.notes),
        given => Ok(given.iter().map(|name| proposal.key_field(name)).collect::<Result<_>>()?),
    };
    session.close().await;
    Ok(proposal)
}

impl Proposal {
    /// The field that `name` names, by its own name or its column's.
    pub fn key_field(&self, name: &str) -> Result<String> {
        let by = |name_of: fn(&Line) -> &str| crate::text::find_named(&self.lines, name, name_of);
        by(|it| &it.field)
            .or_else(|| by(|it| &it.column))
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

/// There is no config yet to put a setting in.
fn with_flag(error: Error) -> Error {
    match (error.kind, error.hint.clone()) {
        (ErrorKind::NeedsSourceSetting, Some(hint)) => error
            .hint(format!("{hint}; give `init` a setting of the source as `--with 'NAME: VALUE'`")),
        _ => error,
    }
}

/// What the one rule of `job` makes of the rows.
fn read(sheet: &Sheet, spec: &SyncSpec) -> Result<Desired> {
    let no_files = |_: &std::path::Path, _: &str| Err("which is not a URL".to_owned());
    Ok(mapping::map(&mut std::iter::once(Ok(sheet.clone())), spec, &<_>::default(), &no_files)?
        .unwrap_or_default())
}
