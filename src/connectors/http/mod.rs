//! An HTTP API, page by page.

mod auth;
mod location;
mod page;
mod paging;
mod request;
mod response;
mod settings;
pub mod signs;
mod web;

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
use paging::Walk;
use request::Request;
use web::Web;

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
        let web = Web::new(self, context.secrets, context.events)?;
        let documents = pages(&web, self, context.wanted, context.events).await;
        let secrets = web.secrets();
        let documents = documents.map_err(|error| secrets.redact_error(error))?;
        Ok(SourceData { documents, secrets, ..SourceData::default() })
    }

    fn lookup_client<'a>(
        &'a self,
        context: &ReadContext<'a>,
    ) -> Result<Box<dyn LookupClient + 'a>> {
        Ok(Box::new(Web::new(self, context.secrets, context.events)?))
    }
}

#[async_trait]
impl LookupClient for Web<'_> {
    async fn log_in(&self) -> Result<()> {
        within_deadline(self.settings.deadline(), Web::log_in(self)).await
    }

    async fn request(&self, substitution: Substitution<'_>) -> Result<Option<Document>> {
        within_deadline(self.settings.deadline(), self.answer(substitution)).await
    }

    fn secrets(&self) -> Secrets {
        Web::secrets(self)
    }
}

async fn pages(
    web: &Web<'_>,
    settings: &Settings,
    wanted: &[String],
    events: &Events,
) -> Result<Vec<Document>> {
    let secrets = web.secrets();
    let mut walk = Walk::new(settings, &secrets, wanted)?;
    let mut next = Some(walk.first(Request::new(settings, Substitution(None))?)?);
    let (mut documents, mut bytes) = (Vec::new(), 0);
    while let Some(request) = next {
        let name = match walk.pages {
            _ if !settings.is_paged() => request.name(),
            before => format!("{} (page {})", request.name(), before + 1),
        };
        let advance = async {
            let response = web.send(&request).await?;
            if walk.pages == 0 && settings.no_data_statuses.contains(&response.status.as_u16()) {
                return Ok(None);
            }
            bytes += response.body.len();
            check_bytes(bytes)?;
            if walk.pages > 0 && matches!(response.status.as_u16(), 400 | 404 | 416) {
                let hint = "if this is how the API ends its pages, set `has_more` or `total`, or page by its links";
                return Err(web.refusal(&response).hint(hint));
            }
            let (head, document) = web.accept(response, &name)?;
            let (kept, next) = walk.advance(request, &head, document)?;
            documents.extend(kept);
            Ok::<_, Error>(next)
        };
        next = match advance.await {
            Err(_) if walk.is_probing => None,
            other => other.map_err(|error| error.within(&name))?,
        };
        events(Event::Fetching { rows: walk.rows });
    }
    Ok(documents)
}
