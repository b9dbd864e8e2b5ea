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
    // Had it been UTF-16, as many claim to be, it could not have been read this far.
    Some(
        encoding_rs::Encoding::for_label(declaration.encoding()?.ok()?.as_bytes())?
            .output_encoding(),
    )
}

pub fn parse(text: &str, rows: Option<&str>, mut sheet: SheetBuilder) -> Result<Sheet> {
    let outline = Outline::of(text)?;
    let Some(rows) = outline.rows(rows, &sheet)? else { return Ok(sheet.finish()) };
    SheetBuilder::check_size(outline.paths[rows].count)?;

    let (mut path, mut open): (usize, Vec<Element>) = (0, Vec::new());
    let (mut line, mut counted) = (1, 0);
    walk(text, |token, offset| {
        match token {
            Token::Open(name) => {
                path = outline.paths[path].children.get(name).copied().unwrap_or_default();
                if path == rows {
                    line += text.as_bytes()[counted..offset]
                        .iter()
                        .filter(|byte| **byte == b'\n')
                        .count() as u32;
                    counted = offset;
                }
                open.extend((path == rows || !open.is_empty()).then(Element::default));
            }
            Token::Attribute(name, value) => {
                open.last_mut().into_iter().for_each(|it| it.add(name, Datum::Text(value.into())))
            }
            Token::Text(piece) => {
                open.last_mut().into_iter().for_each(|it| it.has_text |= !piece.trim().is_empty());
                // Markup inside a text, as in `a <b>bold</b> word`, adds to the text around it.
                let depth = open.len();
                open.iter_mut().skip(usize::from(depth > 1)).for_each(|it| it.text.push_str(piece));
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

    /// Children of one name become a list.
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
        self.members
            .into_iter()
            .for_each(|(name, datum)| grouped.entry(name).or_default().push(datum));
        let one_or_list = |data: Vec<Datum>| {
            <[Datum; 1]>::try_from(data).map_or_else(|all| Datum::List(all.into()), |[one]| one)
        };
        grouped.into_iter().map(|(name, data)| (name, one_or_list(data))).collect()
    }
}

/// The distinct paths of a document. The first is the document itself.
struct Outline {
    paths: Vec<Path>,
}

#[derive(Default)]
struct Path {
    name: String,
    parent: usize,
    children: HashMap<String, usize>,
    attributes: HashSet<String>,
    count: usize,
}

impl Outline {
    fn of(text: &str) -> Result<Self> {
        let (mut paths, mut at) = (vec![Path::default()], 0);
        walk(text, |token, _| {
            match token {
                Token::Open(name) => {
                    at = paths[at].children.get(name).copied().unwrap_or_else(|| {
                        paths.push(Path { name: name.to_owned(), parent: at, ..Path::default() });
                        let new = paths.len() - 1;
                        paths[at].children.insert(name.to_owned(), new);
                        new
                    });
                    paths[at].count += 1;
                }
                Token::Attribute(name, _) if !paths[at].attributes.contains(name) => {
                    paths[at].attributes.insert(name.to_owned());
                }
                Token::Close => at = paths[at].parent,
                Token::Attribute(..) | Token::Text(_) => {}
            }
            Ok(())
        })?;
        Ok(Self { paths })
    }

    /// The path that `named` ends in or, unnamed, the one with the most wanted columns. `None` if
    /// the root is empty.
    fn rows(&self, named: Option<&str>, sheet: &SheetBuilder) -> Result<Option<usize>> {
        let all = 1..self.paths.len();
        if all.len() == 1 && !self.paths[1].attributes.iter().any(|name| sheet.wants(name)) {
            return Ok(None);
        }
        let mut found: Vec<usize> = match named {
            Some(named) => {
                let steps: Vec<String> = named.split('/').flat_map(path_steps).map(fold).collect();
                let ending = format!("/{}", steps.join("/"));
                all.clone().filter(|at| fold(&self.spell(*at)).ends_with(&ending)).collect()
            }
            None => {
                let wanted = |at: &usize| {
                    let Path { children, attributes, .. } = &self.paths[*at];
                    children.keys().chain(attributes).filter(|name| sheet.wants(name)).count()
                };
                match all.clone().map(|at| wanted(&at)).max() {
                    // Any will do, for the error that names the missing column.
                    Some(0) => vec![2],
                    most => all.clone().filter(|at| Some(wanted(at)) == most).collect(),
                }
            }
        };
        // A feed's channel has a title and a link, as its items do.
        let wrappers: HashSet<usize> = found.iter().map(|at| self.paths[*at].parent).collect();
        found.retain(|at| !wrappers.contains(at) || self.paths[*at].count > 1);
        match found.as_slice() {
            [only] => Ok(Some(*only)),
            [] => {
                let (named, names) = (
                    named.unwrap_or_default(),
                    self.paths[1..].iter().map(|path| path.name.as_str()),
                );
                Err(Error::new(format!("`rows` finds no element `{named}`"))
                    .hint(suggest(named, names)))
            }
            several => Err(Error::new(format!(
                "the rows could be any of {}",
                list(several.iter().map(|at| self.spell(*at)))
            ))
            .of_kind(ErrorKind::NeedsSourceSetting)
            .hint(format!("name them: `rows: {}`", self.spell(several[0])))),
        }
    }

    fn spell(&self, at: usize) -> String {
        if at == 0 {
            String::new()
        } else {
            format!("{}/{}", self.spell(self.paths[at].parent), self.paths[at].name)
        }
    }
}

/// Names are without their namespace prefix.
enum Token<'a> {
    Open(&'a str),
    Attribute(&'a str, &'a str),
    Text(&'a str),
    Close,
}

/// Gives each token with its offset. Fails unless the document is whole.
fn walk(text: &str, mut visit: impl FnMut(Token<'_>, usize) -> Result<()>) -> Result<()> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let (mut depth, mut has_root) = (0, false);
    loop {
        let offset = (reader.buffer_position() as usize).min(text.len());
        let broken = |cause: &dyn std::fmt::Display| {
            let line = 1 + text.as_bytes()[..offset].iter().filter(|byte| **byte == b'\n').count();
            Error::new(format!("the XML is broken at line {line}: {cause}"))
                .hint("fix that place, or export the file again")
        };
        match reader.read_event().map_err(|cause| broken(&cause))? {
            Event::Start(_) if depth > MAX_NESTING => return Err(too_deep()),
            Event::Start(element) => {
                (depth, has_root) = (depth + 1, true);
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
