//! Uploads attachments, and downloads an attachment to save it before it is removed.

use base64::Engine;
use reqwest::{Method, RequestBuilder};
use serde_json::json;
use url::Url;

use super::{Airtable, READ_RETRIES};
use crate::connectors::Download;
use crate::error::{Error, Result};
use crate::http::retry;
use crate::model::{FieldId, File, RecordId};

pub const LARGEST_UPLOAD: u64 = 5 << 20;

/// Airtable serves uploads on a separate host. Any other server, such as the sandbox, serves them itself.
pub fn upload_root(api: &Url) -> Url {
    let mut root = api.clone();
    if root.host_str() == Some("api.airtable.com")
        && root.set_host(Some("content.airtable.com")).is_ok()
    {
        return root;
    }
    api.clone()
}

impl Airtable {
    pub(super) fn upload_request(
        &self,
        record: &RecordId,
        field: FieldId,
        file: &File,
        bytes: &[u8],
    ) -> RequestBuilder {
        let path = ["v0", &self.address.base, record.as_str(), field.as_str(), "uploadAttachment"];
        self.client.request_at(&self.uploads, Method::POST, &path).json(&json!({
            "contentType": mime_guess::from_path(&file.name).first_or_octet_stream().essence_str(),
            "filename": file.name,
            "file": base64::prelude::BASE64_STANDARD.encode(bytes),
        }))
    }

    /// Needs no permit, since a download is not a call to the API.
    pub(super) async fn fetch_file(&self, file: &File) -> Result<Download> {
        let Some(url) = file.download.as_ref().and_then(|url| Url::parse(url).ok()) else {
            return Ok(Download::Gone);
        };
        // Until Airtable has fetched a file, the file's URL is whatever the data supplied, so it is not requested.
        if !self.is_hosted_by_server(&url) {
            return Ok(Download::Pending(url.into()));
        }
        if file.size.is_some_and(|size| size > LARGEST_UPLOAD) {
            return Ok(Download::TooLarge);
        }
        let mut waits = READ_RETRIES.into_iter();
        let attempt = |_| async {
            match self.client.send(self.client.anonymous_get(url.clone())).await {
                Ok(response) if response.status == 404 => Ok(Download::Gone),
                Ok(response) if response.body.len() as u64 > LARGEST_UPLOAD => {
                    Ok(Download::TooLarge)
                }
                Ok(response) if response.status == 200 => Ok(Download::Bytes(response.body)),
                Ok(response) => Err(format!("the server returned {}", response.status)),
                Err(no_response) => Err(no_response.cause),
            }
        };
        let download = retry(attempt, |result| if result.is_ok() { None } else { waits.next() });
        download.await.map_err(|cause| {
            Error::new(format!("cannot save the file {} before it is removed: {cause}", file.name))
                .hint("try again")
        })
    }

    fn is_hosted_by_server(&self, url: &Url) -> bool {
        let is_airtable_host =
            |host: &str| host == "dl.airtable.com" || host.ends_with(".airtableusercontent.com");
        url.origin() == self.client.root().origin()
            || (url.scheme() == "https" && url.host_str().is_some_and(is_airtable_host))
    }
}
