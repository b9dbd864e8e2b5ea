//! XML: each element at one path is a row, and its attributes and children are the columns.

use std::collections::{HashMap, HashSet};

use compact_str::CompactString;
use indexmap::IndexMap;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::builder::{MAX_NESTING, SheetBuilder, too_deep};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Datum, Sheet};
use crate::text::{fold, list, path_steps, suggest};

/// The name under which an element that also has attributes or children keeps its text.
const TEXT: &str = "text";

/// The encoding that the document declares for itself.
pub fn declared_encoding(bytes: &[u8]) -> Option<&'static encoding_rs::Encoding> {
    let Ok(Event::Decl(declaration)) =
        Reader::from_str(bytes.utf8_chunks().next()?.valid()).read_event()
    else {
        return None;
    };
    // Many documents wrongly declare UTF-16. In real UTF-16 the declaration could not have been
    // read above, so `output_encoding` replaces UTF-16 with UTF-8.
    Some(
        encoding_rs::Encoding::for_label(declaration.encoding()?.ok()?.as_bytes())?
            .output_encoding(),
    )
}

pub fn parse(text: &str, rows: Option<&str>, mut sheet: SheetBuilder) -> Result<Sheet> {
    let outline = Outline::of(text)?;
    let Some(rows) = outline.rows(rows, &sheet)? else { return Ok(sheet.finish()) };
    SheetBuilder::check_row_count(outline.paths[rows].count)?;

    let mut path = 0;
    // The row being read, then each element inside it that is not yet closed.
    let mut open: Vec<Element> = Vec::new();
    let mut line = 1;
    let mut counted_to = 0;
    walk(text, |token, offset| {
        match token {
            Token::Open(name) => {
                path = outline.paths[path].children.get(name).copied().unwrap_or_default();
                if path == rows {
                    line += text.as_bytes()[counted_to..offset]
                        .iter()
                        .filter(|byte| **byte == b'\n')
                        .count() as u32;
                    counted_to = offset;
                }
                if path == rows || !open.is_empty() {
                    open.push(Element::default());
                }
            }
            Token::Attribute(name, value) => {
                if let Some(element) = open.last_mut() {
                    element.add(name, Datum::Text(value.into()));
                }
            }
            Token::Text(piece) => {
                if let Some(element) = open.last_mut() {
                    element.has_text |= !piece.trim().is_empty();
                }
                // The text also goes to the enclosing elements, so that `a <b>bold</b> word` reads
                // as one text. The row itself keeps only its own text.
                let first = usize::from(open.len() > 1);
                for element in &mut open[first..] {
                    element.text.push_str(piece);
                }
            }
            Token::Close => {
                match (open.pop(), open.last_mut()) {
                    (Some(child), Some(parent)) => {
                        parent.add(&outline.paths[path].name, child.into_datum())
                    }
                    (Some(row), None) if row.is_blank() => {}
                    (Some(row), None) => sheet.push_named(line, row.into_members(), Ok)?,
                    (None, _) => {}
                }
                path = outline.paths[path].parent;
            }
        }
        Ok(())
    })?;
    Ok(sheet.finish())
}

#[derive(Default)]
struct Element {
    members: Vec<(CompactString, Datum)>,
    text: CompactString,
    /// Whether any of the text is its own, and not its children's.
    has_text: bool,
}

impl Element {
    fn add(&mut self, name: &str, datum: Datum) {
        self.members.push((name.into(), datum));
    }

    fn is_blank(&self) -> bool {
        !self.has_text && self.members.iter().all(|(_, datum)| *datum == Datum::Null)
    }

    fn into_datum(self) -> Datum {
        match (self.members.is_empty(), !self.has_text) {
            (true, true) => Datum::Null,
            (true, false) => Datum::Text(self.text),
            (false, _) => Datum::Object(self.into_members().into()),
        }
    }

    /// The attributes, children and text, by name. Members that share a name become one list.
    fn into_members(mut self) -> Vec<(CompactString, Datum)> {
        if self.has_text {
            self.members.push((TEXT.into(), Datum::Text(self.text)));
        }
        let mut names: Vec<&str> = self.members.iter().map(|(name, _)| name.as_str()).collect();
        names.sort_unstable();
        if names.windows(2).all(|pair| pair[0] != pair[1]) {
            return self.members;
        }
        let mut grouped: IndexMap<CompactString, Vec<Datum>> = IndexMap::new();
        for (name, datum) in self.members {
            grouped.entry(name).or_default().push(datum);
        }
        let one_or_list = |data: Vec<Datum>| {
            <[Datum; 1]>::try_from(data).map_or_else(|all| Datum::List(all.into()), |[one]| one)
        };
        grouped.into_iter().map(|(name, data)| (name, one_or_list(data))).collect()
    }
}

/// The distinct element paths of a document, as a tree. Index 0 is the document itself, and index 1
/// is its root element.
struct Outline {
    paths: Vec<Path>,
}

#[derive(Default)]
struct Path {
    name: String,
    parent: usize,
    children: HashMap<String, usize>,
    attributes: HashSet<String>,
    /// How many elements have this path.
    count: usize,
}

impl Outline {
    fn of(text: &str) -> Result<Self> {
        let mut paths = vec![Path::default()];
        let mut index = 0;
        walk(text, |token, _| {
            match token {
                Token::Open(name) => {
                    index = match paths[index].children.get(name) {
                        Some(child) => *child,
                        None => {
                            let child = paths.len();
                            paths.push(Path {
                                name: name.to_owned(),
                                parent: index,
                                ..Path::default()
                            });
                            paths[index].children.insert(name.to_owned(), child);
                            child
                        }
                    };
                    paths[index].count += 1;
                }
                Token::Attribute(name, _) if !paths[index].attributes.contains(name) => {
                    paths[index].attributes.insert(name.to_owned());
                }
                Token::Close => index = paths[index].parent,
                Token::Attribute(..) | Token::Text(_) => {}
            }
            Ok(())
        })?;
        Ok(Self { paths })
    }

    /// The index of the path whose elements are the rows: the path that ends in `named` or, if
    /// nothing is named, the path with the most wanted columns. `None` if the root element is
    /// empty.
    fn rows(&self, named: Option<&str>, sheet: &SheetBuilder) -> Result<Option<usize>> {
        let all = 1..self.paths.len();
        if all.len() == 1 && !self.paths[1].attributes.iter().any(|name| sheet.wants(name)) {
            return Ok(None);
        }
        let mut found: Vec<usize> = match named {
            Some(named) => {
                let steps: Vec<String> = named.split('/').flat_map(path_steps).map(fold).collect();
                let ending = format!("/{}", steps.join("/"));
                all.clone()
                    .filter(|index| fold(&self.path_text(*index)).ends_with(&ending))
                    .collect()
            }
            None => {
                let wanted = |index: &usize| {
                    let Path { children, attributes, .. } = &self.paths[*index];
                    children.keys().chain(attributes).filter(|name| sheet.wants(name)).count()
                };
                match all.clone().map(|index| wanted(&index)).max() {
                    // No path has a wanted column. Any path will do, since the mapping then reports
                    // the missing column.
                    Some(0) => vec![2],
                    max_wanted => {
                        all.clone().filter(|index| Some(wanted(index)) == max_wanted).collect()
                    }
                }
            }
        };
        // A single element around other candidates is a wrapper, not a row. For example, a feed's
        // channel has a title and a link, as its items do.
        let wrappers: HashSet<usize> =
            found.iter().map(|index| self.paths[*index].parent).collect();
        found.retain(|index| !wrappers.contains(index) || self.paths[*index].count > 1);
        match found.as_slice() {
            [only] => Ok(Some(*only)),
            [] => {
                let named = named.unwrap_or_default();
                let names = self.paths[1..].iter().map(|path| path.name.as_str());
                Err(Error::new(format!("`rows` finds no element `{named}`"))
                    .hint(suggest(named, names)))
            }
            several => Err(Error::new(format!(
                "the rows could be any of {}",
                list(several.iter().map(|index| self.path_text(*index)))
            ))
            .of_kind(ErrorKind::NeedsSourceSetting)
            .hint(format!("name them: `rows: {}`", self.path_text(several[0])))),
        }
    }

    /// The path as text, such as `/rss/channel/item`.
    fn path_text(&self, index: usize) -> String {
        if index == 0 {
            String::new()
        } else {
            format!("{}/{}", self.path_text(self.paths[index].parent), self.paths[index].name)
        }
    }
}

/// One piece of a document. Names have no namespace prefix.
enum Token<'a> {
    Open(&'a str),
    Attribute(&'a str, &'a str),
    Text(&'a str),
    Close,
}

/// Calls `visit` with each token and its byte offset. Fails if the document is malformed or cut
/// short.
fn walk(text: &str, mut visit: impl FnMut(Token<'_>, usize) -> Result<()>) -> Result<()> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let mut depth = 0;
    let mut has_root = false;
    loop {
        let offset = (reader.buffer_position() as usize).min(text.len());
        let broken = |cause: &dyn std::fmt::Display| {
            let line = 1 + text.as_bytes()[..offset].iter().filter(|byte| **byte == b'\n').count();
            Error::new(format!("the XML is broken at line {line}: {cause}"))
                .hint("fix that line, or export the file again")
        };
        match reader.read_event().map_err(|cause| broken(&cause))? {
            Event::Start(_) if depth > MAX_NESTING => return Err(too_deep()),
            Event::Start(element) => {
                depth += 1;
                has_root = true;
                visit(Token::Open(element.local_name().into_inner()), offset)?;
                attributes(&element, &broken, |name, value| {
                    visit(Token::Attribute(name, value), offset)
                })?;
            }
            Event::End(_) => {
                depth -= 1;
                visit(Token::Close, offset)?;
            }
            Event::Text(piece) => visit(Token::Text(&piece.xml10_content()), offset)?,
            Event::CData(piece) => visit(Token::Text(&piece.xml10_content()), offset)?,
            Event::GeneralRef(name) => {
                let escaped = format!("&{};", &*name);
                visit(
                    Token::Text(
                        &quick_xml::escape::unescape(&escaped).map_err(|cause| broken(&cause))?,
                    ),
                    offset,
                )?;
            }
            Event::Eof if depth > 0 || !has_root => return Err(broken(&"the file ends early")),
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}

/// Calls `visit` with each attribute's name and value, except those that belong to XML itself.
fn attributes(
    element: &BytesStart<'_>,
    broken: &dyn Fn(&dyn std::fmt::Display) -> Error,
    mut visit: impl FnMut(&str, &str) -> Result<()>,
) -> Result<()> {
    for attribute in element.attributes() {
        let attribute = attribute.map_err(|cause| broken(&cause))?;
        let is_markup =
            ["xmlns", "xml:", "xsi:"].iter().any(|prefix| attribute.key.0.starts_with(prefix));
        if !is_markup {
            let value = attribute
                .normalized_value(XmlVersion::Implicit1_0)
                .map_err(|cause| broken(&cause))?;
            visit(attribute.key.local_name().into_inner(), &value)?;
        }
    }
    Ok(())
}

pub fn root_name(text: &str) -> Option<String> {
    let mut reader = Reader::from_str(text);
    loop {
        match reader.read_event().ok()? {
            Event::Start(tag) | Event::Empty(tag) => {
                return Some(tag.local_name().as_ref().to_owned());
            }
            Event::Eof => return None,
            _ => {}
        }
    }
}
