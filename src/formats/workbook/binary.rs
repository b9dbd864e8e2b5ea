//! What the two binary kinds of workbook, `.xls` and `.xlsb`, have in common.

use std::collections::HashMap;

use super::number_format::NumberFormat;

/// The unread bytes of a record. Numbers are little-endian. If too few bytes are left, none is read.
pub struct Bytes<'a>(pub &'a [u8]);

impl<'a> Bytes<'a> {
    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    pub fn u8(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub fn u16(&mut self) -> Option<u16> {
        Some(u16::from_le_bytes(self.take(2)?.try_into().ok()?))
    }

    pub fn u32(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.take(4)?.try_into().ok()?))
    }

    pub fn utf16(&mut self, units: usize) -> Option<String> {
        Some(
            encoding_rs::UTF_16LE
                .decode_without_bom_handling(self.take(units.checked_mul(2)?)?)
                .0
                .into_owned(),
        )
    }

    /// Text that starts with its length.
    pub fn counted_utf16(&mut self) -> Option<String> {
        let units = self.u32()?;
        self.utf16(units as usize)
    }
}

/// The number format of each style.
#[derive(Default)]
pub struct Styles {
    /// By id. `None` for a format that changes nothing.
    formats: HashMap<u16, Option<NumberFormat>>,
    /// The id of each style's format.
    styles: Vec<u16>,
}

impl Styles {
    pub fn add_format(&mut self, id: u16, code: &str) {
        self.formats.insert(id, NumberFormat::of(code));
    }

    pub fn add_style(&mut self, format_id: u16) {
        self.formats.entry(format_id).or_insert_with(|| NumberFormat::built_in(format_id));
        self.styles.push(format_id);
    }

    pub fn format(&self, style: usize) -> Option<&NumberFormat> {
        self.formats.get(self.styles.get(style)?)?.as_ref()
    }
}
