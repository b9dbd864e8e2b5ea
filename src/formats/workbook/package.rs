//! The zip archive that holds the parts of most kinds of workbook.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Cursor, Read};

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use zip::ZipArchive;

use super::cells::{broken, too_large};
use crate::error::Result;
use crate::formats::builder::MAX_BYTES;

pub struct Package<'a> {
    pub bytes: &'a [u8],
    archive: ZipArchive<Cursor<&'a [u8]>>,
}

impl<'a> Package<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        Ok(Self { bytes, archive: ZipArchive::new(Cursor::new(bytes)).map_err(broken)? })
    }

    pub fn has(&self, name: &str) -> bool {
        self.archive.index_for_name(name).is_some()
    }

    pub fn part(&mut self, name: &str) -> Result<impl BufRead> {
        Ok(BufReader::with_capacity(1 << 16, self.archive.by_name(name).map_err(broken)?))
    }

    /// Fails if the parts unpack to more than [`MAX_BYTES`]. Adds up the sizes that they declare, and then
    /// unpacks each, because a declared size can be false. `inspect` gets each piece with its part's name.
    pub fn check_size(&mut self, inspect: &mut dyn FnMut(&str, &[u8])) -> Result<()> {
        let archive = &mut self.archive;
        let sizes =
            (0..archive.len()).map(|index| archive.by_index_raw(index).map(|entry| entry.size()));
        let sizes: Vec<u64> = sizes.collect::<Result<_, _>>().map_err(broken)?;
        if sizes.iter().fold(0, |sum, size| size.saturating_add(sum)) > MAX_BYTES {
            return Err(too_large());
        }
        let mut piece = vec![0; 1 << 17];
        for (index, mut remaining) in sizes.into_iter().enumerate() {
            let mut entry = archive.by_index(index).map_err(broken)?;
            let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
            while let length @ 1.. = entry.read(&mut piece).map_err(broken)? {
                remaining = remaining
                    .checked_sub(length as u64)
                    .ok_or_else(|| broken("a part is larger than it declares"))?;
                inspect(&name, &piece[..length]);
            }
        }
        Ok(())
    }

    /// What the part called `name` refers to, by id.
    pub fn relationships(&mut self, name: &str) -> Result<HashMap<String, String>> {
        let (folder, file) = name.rsplit_once('/').unwrap_or(("", name));
        let name = format!("{folder}/_rels/{file}.rels");
        let mut targets = HashMap::new();
        if !self.has(&name) {
            return Ok(targets);
        }
        let (mut reader, mut buffer) = (Reader::from_reader(self.part(&name)?), Vec::new());
        loop {
            buffer.clear();
            match reader.read_event_into(&mut buffer).map_err(broken)? {
                Event::Start(tag) | Event::Empty(tag) => {
                    targets.extend(attribute(&tag, "Id").zip(attribute(&tag, "Target")))
                }
                Event::Eof => return Ok(targets),
                _ => {}
            }
        }
    }
}

/// The value of the attribute with this name, whatever its prefix.
pub fn attribute(tag: &BytesStart<'_>, name: &str) -> Option<String> {
    let found = tag
        .attributes()
        .with_checks(false)
        .flatten()
        .find(|attribute| attribute.key.local_name().into_inner() == name)?;
    Some(found.normalized_value(XmlVersion::Implicit1_0).ok()?.into_owned())
}
