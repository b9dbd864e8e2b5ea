//! An HTTP API, page by page.

mod auth;
mod location;
mod page;
mod paging;
mod request;
mod response;
pub(super) mod signs;
mod web;

pub(super) use web::Web;

use super::SourceData;
use super::template::Substitution;
use crate::config::{Http, Secrets};
use crate::error::{Error, Result};
use crate::formats::Document;
use crate::formats::builder::check_bytes;
use crate::model::{Event, Events};
use paging::Walk;
use request::Request;

/// `wanted` finds the rows of a page that is not JSON, to count them.
pub async fn read(
    settings: &Http,
    secrets: &Secrets,
    wanted: &[String],
    events: &Events,
) -> Result<SourceData> {
    let web = Web::new(settings, secrets, events)?;
    let documents = pages(&web, settings, wanted, events).await;
    let secrets = web.secrets();
    let documents = documents.map_err(|error| secrets.redact_error(error))?;
    Ok(SourceData { documents, secrets, ..SourceData::default() })
}

async fn pages(
    web: &Web<'_>,
    settings: &Http,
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
