//! Reads the sources before any lock is taken, so that a slow one keeps nobody else from the base.

use std::collections::HashMap;

use futures_util::future::join_all;

use super::connection::Connection;
use super::file_check::FirstRead;
use super::reading::asked_fields;
use super::session::Session;
use super::sources::{SourceHandle, Sources};
use super::{each, setup};
use crate::mapping;

/// With the first read of each file, by the name of each sync that has one. A failure is kept in
/// its source's place, and is reported when the sync is planned.
pub async fn prefetch(session: &Session<'_>) -> (Sources, HashMap<String, FirstRead>) {
    let mut sources = Sources::default();
    let (per_record, whole): (Vec<_>, Vec<_>) = (session.connections())
        .map(|connection| (connection, sources.share(session, connection)))
        .partition(|(connection, _)| connection.settings.for_each.is_some());

    let reads: Vec<_> = whole.iter().map(|(connection, share)| fetch(connection, share)).collect();
    let lookups = async {
        let mut specs = Vec::new();
        for (connection, share) in &per_record {
            if let Ok(setup) = setup::plan(session.engine, connection, share).await {
                specs.push((*connection, setup.spec));
            }
        }
        let mut lookups = Vec::new();
        for (connection, spec) in &specs {
            let (Some(each), fields) =
                (&spec.each, asked_fields(&specs, connection.address(), spec.target.table.id))
            else {
                continue;
            };
            lookups.push(async move {
                (
                    connection.sync.name.clone(),
                    each::ask(session.engine, connection, spec, each, &fields).await,
                )
            });
        }
        join_all(lookups).await
    };
    let (files, lookups) = tokio::join!(join_all(reads), lookups);
    sources.lookups.extend(lookups);
    (sources, files.into_iter().flatten().collect())
}

async fn fetch(
    connection: &Connection<'_>,
    share: &SourceHandle<'_>,
) -> Option<(String, FirstRead)> {
    let source = &connection.parsed.source_info;
    let wanted = match source.needs_columns {
        true => match connection.spec(&[]).await {
            Ok(spec) => mapping::wanted_columns(&spec).ok()?,
            Err(_)
                if connection.schema().await.is_ok()
                    && connection.parsed.destination.new_table().is_some() =>
            {
                mapping::columns_of(&setup::named_fields(connection)).ok()?
            }
            Err(_) => return None,
        },
        false => Vec::new(),
    };
    let fetched = share.fetched(connection, &wanted).await.ok()?;
    let is_file = source.file.is_some();
    is_file.then(|| (connection.sync.name.clone(), FirstRead::of(&fetched)))
}
