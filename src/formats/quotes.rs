//! Checks the quotes of delimited text before it is parsed, since a CSV reader accepts any quotes, and
//! takes the rows below a stray one for part of its cell.

use std::borrow::Cow;

use super::Layout;
use super::layout::Quote;
use crate::error::{Error, ErrorKind, Result};

#[derive(Clone, Copy)]
pub struct Quoting {
    delimiter: char,
    pub quote: char,
    escape: Option<char>,
    /// Whether the config names the quote, and so vouches for it.
    is_stated: bool,
}

impl Quoting {
    /// `None` if the layout turns quotes off.
    pub fn of(layout: &Layout, delimiter: u8) -> Option<Self> {
        let quote = match layout.quote {
            Some(Quote::None) => return None,
            Some(Quote::Character(quote)) => quote,
            None => b'"',
        };
        Some(Self {
            delimiter: delimiter.into(),
            quote: quote.into(),
            escape: layout.escape.map(char::from),
            is_stated: layout.quote.is_some(),
        })
    }
    /// Fails if a quote is not closed at the end of its cell. Returns the text as the CSV reader needs it:
    /// with no spaces before an opening quote, and with each escaped quote doubled instead.
    ///
    /// `text` starts with the header, which has `width` cells and is on `first_line`.
    pub fn check(self, text: &str, first_line: usize, width: usize) -> Result<Cow<'_, str>> {
        let ends_cell =
            |next: Option<char>| next.is_none_or(|next| next == self.delimiter || next == '\n');
        let line_of = |offset: usize| first_line + text[..offset].matches('\n').count();
        let mut tidied = String::new();
        let mut copied_to = 0;
        let mut offset = 0;
        let mut first_suspect = None;
        let mut has_ordinary_quotes = false;
        while let Some(open) = text[offset..].find(self.quote).map(|found| offset + found) {
            offset = open + 1;
            let before =
                text[..open].trim_end_matches(|space| space == ' ' && space != self.delimiter);
            if !ends_cell(before.chars().next_back()) {
                continue; // Inside an unquoted value, as in 12" pipe.
            }
            if before.len() < open {
                tidied.push_str(&text[copied_to..before.len()]);
                copied_to = open;
            }
            let mut replace_escape = |at: usize, escaped: char| {
                tidied.push_str(&text[copied_to..at]);
                tidied.extend((escaped == self.quote).then_some(escaped));
                copied_to = at + 1;
            };
            let end = self.closing_quote(text, offset, &mut replace_escape);
            let after = |end: usize| {
                text[end..].trim_start_matches(|space| space == ' ' && space != self.delimiter)
            };
            offset = end
                .filter(|end| ends_cell(after(*end).chars().next()))
                .ok_or_else(|| self.unclosed(&text[open..], line_of(open)))?;
            if !self.is_stated && self.holds_rows(text, open, offset, width) {
                first_suspect.get_or_insert(open);
            } else {
                has_ordinary_quotes = true;
            }
        }
        // Tab-separated files are often written with no quoting, and a value rarely has a tab in it.
        if let Some(open) = first_suspect
            && (self.delimiter == '\t' || !has_ordinary_quotes)
        {
            return Err(Error::new(format!("line {} opens a quote that would make one cell of several rows", line_of(open)))
                .of_kind(ErrorKind::NeedsSourceSetting)
                .hint("if quotes are ordinary characters in this source, set `quote: none`; if the cell is right, set `quote: '\"'`"));
        }
        Ok(if copied_to == 0 { text.into() } else { (tidied + &text[copied_to..]).into() })
    }

    /// If `text` starts with a quoted value that is closed at the end of its cell, that value and the text after it.
    pub fn leading_value(self, text: &str) -> Option<(&str, &str)> {
        let inner = text.strip_prefix(self.quote)?;
        let end = self.closing_quote(inner, 0, &mut |_, _| {})?;
        let rest = inner[end..].trim_start_matches(|space| space == ' ' && space != self.delimiter);
        (rest.is_empty() || rest.starts_with([self.delimiter, '\n']))
            .then(|| (&inner[..end - 1], rest))
    }

    /// The offset just after the quote that closes a value, searching from `offset`. Calls `on_escape` with
    /// the offset of each escape and the character that it escapes.
    fn closing_quote(
        self,
        text: &str,
        mut offset: usize,
        on_escape: &mut dyn FnMut(usize, char),
    ) -> Option<usize> {
        loop {
            let found = offset
                + match self.escape {
                    Some(escape) => text[offset..].find([self.quote, escape])?,
                    None => text[offset..].find(self.quote)?,
                };
            let is_quote = text[found..].starts_with(self.quote);
            offset = found + 1;
            match text[offset..].chars().next() {
                Some(next) if is_quote && next == self.quote => offset += 1,
                _ if is_quote => return Some(offset),
                Some(next) if next == self.quote || Some(next) == self.escape => {
                    on_escape(found, next);
                    offset += 1;
                }
                _ => {}
            }
        }
    }

    /// Whether the quoted value from `open` to `end` spans lines that would each be a whole row without it.
    fn holds_rows(self, text: &str, open: usize, end: usize, width: usize) -> bool {
        let value = &text[open..end];
        if width < 2
            || !value.contains('\n')
            || (self.delimiter != '\t' && value.contains(&format!("{} ", self.delimiter)))
        {
            return false;
        }
        let start = text[..open].rfind('\n').map_or(0, |line_end| line_end + 1);
        let end = text[end..].find('\n').map_or(text.len(), |line_end| end + line_end);
        let mut lines = text[start..end].lines().filter(|line| !line.is_empty());
        lines.all(|line| line.matches(self.delimiter).count() + 1 == width)
    }

    /// `rest` starts with the opening quote.
    fn unclosed(self, rest: &str, line: usize) -> Error {
        let has_backslash =
            rest.lines().take(20).any(|line| line.contains(&format!("\\{}", self.quote)));
        let hint = if has_backslash && self.escape.is_none() {
            "if a quote inside a value is written as \\\", set `escape: backslash`"
        } else {
            "close it, and write a quote inside a quoted value twice: \"12\"\" pipe\"; if quotes are ordinary characters in this source, set `quote: none`"
        };
        Error::new(format!("line {line} opens a quote that is not closed at the end of its cell"))
            .of_kind(ErrorKind::NeedsSourceSetting)
            .hint(hint)
    }
}
