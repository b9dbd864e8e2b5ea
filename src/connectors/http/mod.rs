//! The `http` source: reads an HTTP API, page by page.

mod auth;
mod client;
pub mod indicators;
mod location;
mod page;
mod paging;
mod progress;
mod request;
mod response;
mod settings;
mod transport;

use std::time::Duration;

use async_trait::async_trait;

use super::deadline::deadline_of;
use super::source::LookupClient;
use super::substitution::{Substitution, record_fields_in};
use super::{ReadContext, Source, SourceData, within_deadline};
use crate::error::{Error, Result};
use crate::formats::Document;
use crate::formats::builder::check_bytes;
use crate::model::{Event, Events};
use crate::secrets::Secrets;
use crate::settings::{ConfigPath, SourceInfo, SourceKind};
use client::ApiClient;
use paging::Pager;
use request::Request;

pub use settings::Settings;

#[async_trait]
impl Source for Settings {
    fn check(&self, config_path: &ConfigPath) -> Result<()> {
        self.check_request(config_path)
    }

    fn info(&self) -> SourceInfo {
        SourceInfo {
            kind: if self.paginate.is_none() {
                SourceKind::UnpagedResponse
            } else {
                SourceKind::Other
            },
            is_paged: self.is_paged(),
            // The rows of a page that is not JSON are found, and counted, by their columns.
            needs_columns: true,
            record_fields: record_fields_in(self.templates()),
            ..SourceInfo::default()
        }
    }

    fn deadline(&self) -> Duration {
        deadline_of(self.deadline, Some(self.timeout()))
    }

    fn secrets(&self, variables: &[(String, String)]) -> Secrets {
        self.find_secrets(variables)
    }

    async fn read(&self, context: &ReadContext<'_>) -> Result<SourceData> {
        let client = ApiClient::new(self, context.secrets, context.events)?;
        let documents = read_pages(&client, self, context.wanted, context.events).await;
        let secrets = client.secrets();
        let documents = documents.map_err(|error| secrets.redact_error(error))?;
        Ok(SourceData { documents, secrets, ..SourceData::default() })
    }

    fn lookup_client<'a>(
        &'a self,
        context: &ReadContext<'a>,
    ) -> Result<Box<dyn LookupClient + 'a>> {
        Ok(Box::new(ApiClient::new(self, context.secrets, context.events)?))
    }
}

#[async_trait]
impl LookupClient for ApiClient<'_> {
    async fn log_in(&self) -> Result<()> {
        within_deadline(self.settings.deadline(), ApiClient::log_in(self)).await
    }

    async fn request(&self, substitution: Substitution<'_>) -> Result<Option<Document>> {
        within_deadline(self.settings.deadline(), self.look_up(substitution)).await
    }

    fn secrets(&self) -> Secrets {
        ApiClient::secrets(self)
    }
}

/// Requests every page in order, and returns the documents that the rows are to be parsed from.
async fn read_pages(
    client: &ApiClient<'_>,
    settings: &Settings,
    wanted: &[String],
    events: &Events,
) -> Result<Vec<Document>> {
    let secrets = client.secrets();
    let mut pager = Pager::new(settings, &secrets, wanted)?;
    let mut next = Some(pager.first_request(Request::new(settings, Substitution(None))?)?);
    let mut documents = Vec::new();
    let mut bytes = 0;
    while let Some(request) = next {
        let name = if settings.is_paged() {
            format!("{} (page {})", request.name(), pager.pages + 1)
        } else {
            request.name()
        };
        let read_page = async {
            let response = client.send(&request).await?;
            if pager.pages == 0 && settings.no_data_statuses.contains(&response.status.as_u16()) {
                return Ok(None);
            }
            bytes += response.body.len();
            check_bytes(bytes)?;
            if pager.pages > 0 && matches!(response.status.as_u16(), 400 | 404 | 416) {
                let hint = "if this is how the API ends its pages, set `has_more` or `total`, or page by its links";
                return Err(response.status_error(&client.secrets()).hint(hint));
            }
            let (head, document) = client.accept(response, &name)?;
            let (kept, next) = pager.advance(request, &head, document)?;
            documents.extend(kept);
            Ok::<_, Error>(next)
        };
        next = match read_page.await {
            // The request for a page beyond `total` is allowed to fail.
            Err(_) if pager.is_probing => None,
            other => other.map_err(|error| error.within(&name))?,
        };
        events(Event::Fetching { rows: pager.rows });
    }
    Ok(documents)
}
