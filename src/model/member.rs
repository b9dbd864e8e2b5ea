//! What a cell can hold besides text and numbers: sets, links, files and barcodes.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use compact_str::CompactString;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::{Ref, Value};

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
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }

        impl Ord for $name {
            fn cmp(&self, other: &Self) -> Ordering {
                self.identity().cmp(&other.identity())
            }
        }

        impl Hash for $name {
            fn hash<H: Hasher>(&self, state: &mut H) {
                self.identity().hash(state);
            }
        }
    };
}

/// Values without repeats. They are written in their order, but compare as a set.
#[derive(Debug, Clone)]
pub struct Members(Box<[Value]>);

/// A link is the record that it leads to.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Link {
    pub to: Ref,
    #[serde(default, skip_serializing_if = "CompactString::is_empty")]
    pub name: CompactString,
}

/// A file in a cell is its id; one that is still to be sent is its name and its source.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct File {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<CompactString>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<FileSource>,
    /// Where the server offers the bytes. It expires, so it is never compared or stored.
    #[serde(skip)]
    pub download: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileSource {
    /// The server fetches it.
    Url(String),
    /// Likewise, from a URL that changes with each read of the attachment `id` of another table.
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

by_identity!(Members);
by_identity!(Link);
by_identity!(File);

impl Members {
    /// `None` if there is nothing but empty values.
    pub(super) fn new(items: impl IntoIterator<Item = Value>) -> Option<Self> {
        let mut items: Vec<Value> = items.into_iter().filter(|item| !item.is_empty()).collect();
        if items.len() > 1 {
            items = items.into_iter().collect::<IndexSet<_>>().into_iter().collect();
        }
        (!items.is_empty()).then(|| Self(items.into()))
    }

    fn identity(&self) -> Vec<&Value> {
        let mut sorted: Vec<&Value> = self.0.iter().collect();
        sorted.sort_unstable();
        sorted
    }
}

impl std::ops::Deref for Members {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0
    }
}

impl Link {
    fn identity(&self) -> &Ref {
        &self.to
    }
}

impl File {
    fn identity(&self) -> Result<&str, (&str, Option<&FileSource>)> {
        self.id.as_deref().ok_or((&self.name, self.source.as_ref()))
    }

    /// Whether the two have one name and, as far as it is known, one size.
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

impl From<File> for Value {
    fn from(file: File) -> Self {
        Self::File(Box::new(file))
    }
}

impl FileSource {
    pub fn url(&self) -> Option<&str> {
        match self {
            Self::Url(url) | Self::Expiring { url, .. } => Some(url),
            Self::Local { .. } | Self::Saved(_) => None,
        }
    }

    /// Changes when the source does.
    pub fn fingerprint(&self) -> &str {
        match self {
            Self::Url(text)
            | Self::Expiring { id: text, .. }
            | Self::Local { hash: text, .. }
            | Self::Saved(text) => text,
        }
    }
}
