//! XML: each element at one path is a row, and its attributes and children are the columns.

use std::collections::{HashMap, HashSet};

use compact_str::CompactString;
use indexmap::IndexMap;
use quick_xml::events::attributes::Attribute;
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
                path =
                    outline.paths[path].children.get(local_name(name)).copied().unwrap_or_default();
                if path == rows {
                    line += text.as_bytes()[counted_to..offset]
                        .iter()
                        .filter(|byte| **byte == b'\n')
                        .count() as u32;
                    counted_to = offset;
                }
                if path == rows || !open.is_empty() {
                    // `<itunes:title>` keeps its prefix if it can stand beside a `<title>`.
                    let keeps_prefix = outline.paths[path].has_namesakes
                        || (open.len() == 1 && name.contains(':') && sheet.wants(name));
                    let name = if keeps_prefix { name } else { local_name(name) };
                    open.push(Element { name: name.into(), ..Element::default() });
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
                    (Some(mut child), Some(parent)) => {
                        parent.members.push((std::mem::take(&mut child.name), child.into_datum()))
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

/// See [`super::Document::xml_envelope`].
pub fn envelope(
    text: &str,
    rows: Option<&str>,
    sheet: &SheetBuilder,
) -> Result<Vec<(String, String)>> {
    let outline = Outline::of(text)?;
    let rows = outline.rows(rows, sheet)?;
    let (mut path, mut is_in_row, mut values) = (0, false, Vec::new());
    walk(text, |token, _| {
        // An element that is repeated holds data of its own, apart from a feed's links.
        let is_kept =
            !is_in_row && (outline.paths[path].count == 1 || outline.paths[path].name == "link");
        match token {
            Token::Open(name) => {
                path =
                    outline.paths[path].children.get(local_name(name)).copied().unwrap_or_default();
                is_in_row |= Some(path) == rows;
            }
            Token::Attribute(name, text) if is_kept => {
                values.push((name.to_owned(), text.to_owned()))
            }
            Token::Text(text) if is_kept && !text.trim().is_empty() => {
                values.push((outline.paths[path].name.clone(), text.trim().to_owned()))
            }
            Token::Close => {
                is_in_row &= Some(path) != rows;
                path = outline.paths[path].parent;
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(values)
}

#[derive(Default)]
struct Element {
    name: CompactString,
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
    /// Whether two of them in one parent have different prefixes.
    has_namesakes: bool,
    /// The last of them: its parent's [`Self::count`] at the time, and its name with its prefix.
    last: (usize, CompactString),
}

impl Outline {
    fn of(text: &str) -> Result<Self> {
        let mut paths = vec![Path::default()];
        let mut index = 0;
        walk(text, |token, _| {
            match token {
                Token::Open(name) => {
                    let (full_name, name) = (name, local_name(name));
                    let parent_count = paths[index].count;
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
                    let path = &mut paths[index];
                    path.count += 1;
                    if path.last.1 != full_name {
                        path.has_namesakes |= path.count > 1 && path.last.0 == parent_count;
                        path.last.1 = full_name.into();
                    }
                    path.last.0 = parent_count;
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
        if let Some(entries) = self.feed_entries(named) {
            return Ok(entries);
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

    /// If the document is an Atom or RSS feed, the path of its entries, which is `None` if it has none. A feed
    /// has an id, a title and a link as its entries do, so it would otherwise be taken for a row.
    fn feed_entries(&self, named: Option<&str>) -> Option<Option<usize>> {
        let root = &self.paths[1];
        let (parent, name) = match root.name.as_str() {
            "feed" if root.children.contains_key("entry") || !self.has_other_records(root) => {
                (root, "entry")
            }
            "rss" => (&self.paths[*root.children.get("channel")?], "item"),
            "RDF" if root.children.contains_key("channel") => (root, "item"),
            _ => return None,
        };
        let entries = parent.children.get(name).copied();
        match named {
            None => Some(entries),
            Some(named) if entries.is_none() && named.ends_with(name) => Some(None),
            Some(_) => None,
        }
    }

    /// Whether an element called `feed` has children that Atom's does not, and that could be rows.
    fn has_other_records(&self, feed: &Path) -> bool {
        const ATOM: [&str; 8] = [
            "link",
            "author",
            "contributor",
            "category",
            "generator",
            "title",
            "subtitle",
            "rights",
        ];
        feed.children.iter().any(|(name, index)| {
            let child = &self.paths[*index];
            let has_members = !child.children.is_empty() || !child.attributes.is_empty();
            has_members && !ATOM.contains(&name.as_str())
        })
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

fn local_name(name: &str) -> &str {
    name.bytes().position(|byte| byte == b':').map_or(name, |colon| &name[colon + 1..])
}

/// One piece of a document. An attribute has its namespace prefix only if another has the same name without it.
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
                visit(Token::Open(element.name().into_inner()), offset)?;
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
            let name = attribute.key.0;
            let is_namesake = |other: &Attribute<'_>| {
                other.key.0 != name && local_name(other.key.0) == local_name(name)
            };
            let keeps_prefix = name.contains(':')
                && element.attributes().take(100).flatten().any(|other| is_namesake(&other));
            visit(if keeps_prefix { name } else { local_name(name) }, &value)?;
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
