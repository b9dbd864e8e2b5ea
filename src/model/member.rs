//! What a cell can hold besides text and numbers: links, files and barcodes.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::Ref;

/// Compares, orders and hashes a type by its `identity()` alone.
macro_rules! by_identity {
    ($name:ident) => {
        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.identity() == other.identity()
            }
        }

        impl Eq for $name {}

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
                Some(self.cmp(other))
            }
        }

        impl Ord for $name {
            fn cmp(&self, other: &Self) -> std::cmp::Ordering {
                self.identity().cmp(&other.identity())
            }
        }

        impl std::hash::Hash for $name {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                std::hash::Hash::hash(&self.identity(), state);
            }
        }
    };
}
pub(super) use by_identity;

/// A link to a record. Two links are equal if they lead to the same record; `name` is only for display.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Link {
    pub to: Ref,
    #[serde(default, skip_serializing_if = "CompactString::is_empty")]
    pub name: CompactString,
}

/// An attachment. A file that the server has is compared by its id. A file that is still to be sent has no id,
/// and is compared by its name and source.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct File {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<CompactString>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<FileSource>,
    /// The URL from which the bytes can be downloaded. It expires, so it is never compared or stored.
    #[serde(skip)]
    pub download: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileSource {
    /// The server fetches the file from this URL.
    Url(String),
    /// The attachment `id` of another table. The server fetches it from `url`, which changes with each read.
    Expiring { url: String, id: String },
    /// Under the field's `files_dir`, with the blake3 hash of its bytes.
    Local { path: String, hash: String },
    /// In the journal, under the blake3 hash of its bytes.
    Saved(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Barcode {
    pub text: String,
    #[serde(default, rename = "type", skip_serializing_if = "Option::is_none")]
    pub symbology: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WebLink {
    pub url: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

by_identity!(Link);
by_identity!(File);

impl Link {
    fn identity(&self) -> &Ref {
        &self.to
    }
}

impl File {
    fn identity(&self) -> Result<&str, (&str, Option<&FileSource>)> {
        self.id.as_deref().ok_or((&self.name, self.source.as_ref()))
    }

    /// Whether the two files have the same name and, if both sizes are known, the same size.
    pub fn resembles(&self, other: &File) -> bool {
        self.name == other.name && self.size.zip(other.size).is_none_or(|(a, b)| a == b)
    }

    /// Whether the server has its bytes. A file that it has yet to fetch from a URL has no size.
    pub(crate) fn has_arrived(&self) -> bool {
        self.id.is_some() && self.size.is_some()
    }

    /// For a message: its URL without what may be a credential, or its name if it has no URL.
    pub(crate) fn address(&self) -> String {
        let Some(FileSource::Url(url)) = &self.source else { return self.name.to_string() };
        url::Url::parse(url).map_or_else(
            |_| self.name.to_string(),
            |url| url.origin().ascii_serialization() + url.path(),
        )
    }

    /// Whether its bytes have to be sent, in a call of their own.
    pub fn needs_upload(&self) -> bool {
        self.id.is_none() && self.source.as_ref().and_then(FileSource::url).is_none()
    }
}

impl FileSource {
    pub fn url(&self) -> Option<&str> {
        match self {
            Self::Url(url) | Self::Expiring { url, .. } => Some(url),
            Self::Local { .. } | Self::Saved(_) => None,
        }
    }

    /// A text that changes whenever the file at the source is a different one.
    pub fn fingerprint(&self) -> &str {
        match self {
            Self::Url(text)
            | Self::Expiring { id: text, .. }
            | Self::Local { hash: text, .. }
            | Self::Saved(text) => text,
        }
    }
}
