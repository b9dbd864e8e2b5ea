//! Where a value comes from: a column, a path into one, a template or a constant.

use std::borrow::Cow;

use compact_str::CompactString;

use super::template::{Engine, Engines, Template};
use super::truth::{Census, TextKind};
use crate::error::{Error, Result};
use crate::model::{Datum, Facet, Kind, Row, Sheet};
use crate::settings::ConfigPath;
use crate::spec::{Identify, Input, Policy, Rule, SyncSpec};
use crate::text::{fold, path_steps};

/// The columns that these rules read.
pub fn columns_of(rules: &[Rule]) -> Result<Vec<String>> {
    fn of(input: &Input, engine: &Engine, config_path: &ConfigPath) -> Result<Vec<String>> {
        Ok(match input {
            Input::Column(name) => vec![name.clone()],
            Input::Template(text) => {
                Template::of_text(engine, text, config_path)?.columns().collect()
            }
            Input::Constant(_) => Vec::new(),
            Input::Parts(parts) => parts
                .iter()
                .map(|(_, part)| of(part, engine, config_path))
                .collect::<Result<Vec<_>>>()?
                .concat(),
        })
    }
    let engines = Engines::new(true);
    let mut names = Vec::new();
    for rule in rules {
        names.extend(of(&rule.input, engines.with(None), &rule.config_path)?);
        if let Some(alias) = rule.alias() {
            names.push(alias.clone());
        }
    }
    Ok(possible_columns(&names))
}

/// Every column that these names could refer to. For the path `a.b`, the column may be `a.b` or `a`.
fn possible_columns(names: &[String]) -> Vec<String> {
    names.iter().flat_map(|name| splits(name).map(|(column, _)| column.to_owned())).collect()
}

/// The columns that the source has to keep for this sync. They are also used to find the header row.
pub fn wanted_columns(spec: &SyncSpec) -> Result<Vec<String>> {
    let engines = Engines::new(true);
    let engine = engines.with(None);
    let mut names: Vec<String> = spec.explode.iter().cloned().collect();
    if let Some(condition) = &spec.condition {
        names.extend(
            Template::of_condition(engine, condition, &spec.config_path.at("where"))?.columns(),
        );
    }
    if let Identify::RecordId(column) = &spec.policy.identify {
        names.push(column.clone());
    }
    if spec.policy.intent.is_none() {
        names.push(Policy::OPERATION.to_owned());
    }
    Ok([possible_columns(&names), columns_of(&spec.rules)?].concat())
}

/// Each way to read `name` as a column and a path into it, the longest column first.
fn splits(name: &str) -> impl Iterator<Item = (&str, &str)> {
    let cuts =
        name.rmatch_indices(['.', '[']).map(|(offset, _)| offset).filter(|offset| *offset > 0);
    std::iter::once(name.len()).chain(cuts).map(|offset| name.split_at(offset))
}

/// A row, together with one element of its exploded list. The element is absent if there is no list.
#[derive(Clone, Copy)]
pub struct RowView<'a> {
    pub row: &'a Row,
    pub element: &'a Datum,
}

/// A column and the steps into it.
#[derive(Debug, Clone)]
pub struct Path {
    /// The index of the column, or `None` for the element of the exploded list.
    column: Option<usize>,
    steps: Vec<CompactString>,
    /// What the field that reads this path wants of a workbook's cell.
    facet: Option<Facet>,
    /// The name for messages. If the path is just a column, this is the source's spelling of it.
    pub name: String,
}

/// What a column is needed for. It prints as the end of "the source has no column `x` …".
#[derive(Clone, Copy)]
pub enum ColumnUse<'a> {
    /// To fill the field with this name.
    Field(&'a str),
    Explode,
    Condition,
    Operation,
    RecordId,
}

impl std::fmt::Display for ColumnUse<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Field(field) => write!(f, "for the field {field}"),
            Self::Explode => f.write_str("to explode"),
            Self::Condition => f.write_str("for `where`"),
            Self::Operation => f.write_str("for `per_row`"),
            Self::RecordId => f.write_str("for the record ids"),
        }
    }
}

/// Finds names among a sheet's columns.
pub struct Columns<'a> {
    sheet: &'a Sheet,
    folded: Vec<String>,
    /// The folded name of the exploded list, and the path to it if the sheet has it.
    exploded: Option<(String, Option<Path>)>,
}

impl<'a> Columns<'a> {
    pub fn new(sheet: &'a Sheet) -> Self {
        Self {
            sheet,
            folded: sheet.columns.iter().map(|name| fold(name)).collect(),
            exploded: None,
        }
    }

    /// From now on, the name `list` refers to one element of that list rather than to the whole list.
    pub fn explode(&mut self, list: &str) {
        self.exploded = Some((fold(list), self.find(list)));
    }

    /// What the sheet's rows hold at `path`.
    fn text_kind(&self, path: &Path) -> Option<TextKind> {
        let mut census = Census::default();
        let list = self
            .exploded
            .as_ref()
            .and_then(|(_, list)| list.as_ref())
            .filter(|_| path.column.is_none());
        for row in self.sheet.rows.iter().filter(|row| row.defect.is_none()) {
            let whole = RowView { row, element: &Datum::Absent };
            match list {
                Some(list) => {
                    for element in elements(&list.read(whole)).iter() {
                        census.add(&path.read(RowView { row, element }));
                    }
                }
                None => census.add(&path.read(whole)),
            }
        }
        census.kind()
    }

    pub fn find(&self, name: &str) -> Option<Path> {
        splits(name).find_map(|(column, rest)| {
            let folded = fold(column);
            let column = if self.exploded.as_ref().is_some_and(|(list, _)| *list == folded) {
                None
            } else {
                Some(self.folded.iter().position(|candidate| *candidate == folded)?)
            };
            let spelled = match column {
                Some(index) if rest.is_empty() => self.sheet.columns[index].as_str(),
                _ => name,
            };
            Some(Path {
                column,
                steps: path_steps(rest).map(Into::into).collect(),
                facet: None,
                name: spelled.to_owned(),
            })
        })
    }

    pub fn require(
        &self,
        name: &str,
        purpose: ColumnUse<'_>,
        config_path: &ConfigPath,
    ) -> Result<Path> {
        let path = self.find(name).ok_or_else(|| self.missing(name, purpose, config_path))?;
        if matches!(purpose, ColumnUse::Explode) { Ok(path) } else { self.single(path) }
    }

    /// Fails if `path` is a column that the header has more than once.
    fn single(&self, path: Path) -> Result<Path> {
        match self.sheet.repeated_columns.iter().find(|(index, _)| Some(*index) == path.column) {
            Some((_, error)) if !path.is_nested() => Err(error.clone()),
            _ => Ok(path),
        }
    }

    /// Whether `path` is a column that the header has more than once, and whose values are short texts.
    fn repeats_labels(&self, path: &Path) -> bool {
        let is_label = |item: &Datum| {
            let text = item.to_string();
            text.len() <= 50 && text.contains(char::is_alphabetic)
        };
        let holds_labels = |column: usize| {
            self.sheet.rows.iter().all(|row| {
                elements(row.datum(column))
                    .iter()
                    .all(|item| *item == Datum::Null || is_label(item))
            })
        };
        self.sheet
            .repeated_columns
            .iter()
            .any(|(column, _)| Some(*column) == path.column && holds_labels(*column))
    }

    /// The getter by which `rule` reads `path`.
    fn getter<'g>(&self, path: Path, rule: &Rule) -> Result<Getter<'g>> {
        let facet = match rule.field.holds() {
            kind if kind.is_decimal() => Some(Facet::Number),
            Kind::Date => Some(Facet::Date),
            Kind::Url | Kind::Attachments => Some(Facet::Url),
            _ => rule.field.details.is_url.then_some(Facet::Url),
        };
        let path = Path { facet, ..path };
        // A field that is yet to be created becomes a list field if its column holds lists of labels.
        let is_new = rule.field.id.is_planned() && !rule.is_key;
        let takes_lists = rule.field.kind.is_set()
            || (is_new
                && rule
                    .settings
                    .kind
                    .as_ref()
                    .map_or_else(|| self.repeats_labels(&path), |kind| kind.starts_with("multi")));
        Ok(Getter::Path(if takes_lists { path } else { self.single(path)? }))
    }

    pub fn missing(&self, name: &str, purpose: ColumnUse<'_>, config_path: &ConfigPath) -> Error {
        let known = self.sheet.other_columns.iter().chain(&self.sheet.columns).map(String::as_str);
        let error = config_path
            .error(format!("the source has no column `{name}` {purpose}"))
            .suggest(name, known);
        match (purpose, error.suggestion(), &error.hint) {
            (ColumnUse::Field(field), None, Some(hint)) => {
                let hint = format!(
                    "{hint}, and map it under `fields` as `{field}: COLUMN`{}",
                    config_path.fields_caveat()
                );
                error.hint(hint)
            }
            _ => error,
        }
    }
}

impl Path {
    pub fn is_nested(&self) -> bool {
        !self.steps.is_empty()
    }

    #[inline]
    pub fn read<'a>(&self, view: RowView<'a>) -> Cow<'a, Datum> {
        let datum = self.column.map_or(view.element, |column| view.row.datum(column));
        if self.steps.is_empty() && !matches!(datum, Datum::Dual(_) | Datum::List(_)) {
            return Cow::Borrowed(datum);
        }
        match follow(datum, &self.steps) {
            Cow::Borrowed(found) => found.seen_as(self.facet),
            built => built,
        }
    }
}

/// The elements into which `explode` splits a datum.
pub fn elements(list: &Datum) -> Cow<'_, [Datum]> {
    match list {
        Datum::List(elements) => Cow::Borrowed(elements),
        Datum::Absent | Datum::Null => Cow::Borrowed(&[]),
        Datum::Text(text) => super::split(text, None, |_| false)
            .into_iter()
            .map(|name| Datum::Text(name.into()))
            .collect(),
        single => Cow::Borrowed(std::slice::from_ref(single)),
    }
}

/// Follows `steps` into `datum`. If a step names a member of a list, that member is taken from each
/// element of the list.
fn follow<'a>(datum: &'a Datum, steps: &[CompactString]) -> Cow<'a, Datum> {
    let Some((step, rest)) = steps.split_first() else { return Cow::Borrowed(datum) };
    let next = match (datum, step.parse::<usize>()) {
        (Datum::Null, _) => return Cow::Borrowed(datum),
        (Datum::List(items), Ok(index)) => items.get(index),
        (Datum::List(items), Err(_)) => {
            let found: Vec<Datum> =
                items.iter().map(|item| follow(item, steps).into_owned()).collect();
            let is_absent = !found.is_empty() && found.iter().all(|item| *item == Datum::Absent);
            return Cow::Owned(if is_absent { Datum::Absent } else { Datum::List(found.into()) });
        }
        // In XML, a list of one element looks like the element itself, and an element with no
        // attributes is read as bare text. So `[0]` and `.text` also work on those.
        (_, Ok(0)) => datum.member(step).or(Some(datum)),
        (Datum::Text(_), _) if step == "text" => Some(datum),
        _ => datum.member(step),
    };
    next.map_or(Cow::Borrowed(&Datum::Absent), |next| follow(next, rest))
}

/// A rule's input, bound to a sheet.
pub enum Getter<'a> {
    Path(Path),
    Template(Box<BoundTemplate<'a>>),
    Constant(&'a Datum),
    Parts(Vec<(&'static str, Getter<'a>)>),
}

/// A template with the columns that it reads.
pub struct BoundTemplate<'a> {
    template: Template<'a>,
    /// `None` for a column that the source does not have.
    paths: Vec<Option<Path>>,
    /// The kind of text in each column that the template uses as a condition, if that is known.
    pub tested_columns: Vec<Option<TextKind>>,
}

impl<'a> BoundTemplate<'a> {
    /// Unless `optional`, the source must have every column that the template reads.
    pub fn new(
        template: Template<'a>,
        columns: &Columns<'_>,
        optional: bool,
        purpose: ColumnUse<'_>,
        config_path: &ConfigPath,
    ) -> Result<Self> {
        let path = |name: String| match columns.find(&name) {
            None if !optional => Err(columns.missing(&name, purpose, config_path)),
            found => found.map(|path| columns.single(path)).transpose(),
        };
        let paths: Vec<Option<Path>> = template.columns().map(path).collect::<Result<_>>()?;
        let text_kind = |tested: Option<(usize, &str)>| {
            let (index, steps) = tested?;
            let mut path = paths[index].clone()?;
            path.steps.extend(path_steps(steps).map(Into::into));
            columns.text_kind(&path)
        };
        Ok(Self { tested_columns: template.tested().map(text_kind).collect(), paths, template })
    }

    pub fn evaluate(&self, view: RowView<'_>) -> Result<Datum, String> {
        let read = |path: &Option<Path>| {
            path.as_ref().map_or(Cow::Owned(Datum::Absent), |path| path.read(view))
        };
        self.template.evaluate(self.paths.iter().map(read), &self.tested_columns)
    }
}

impl<'a> Getter<'a> {
    /// `None` if the column is optional and the source does not have it.
    pub fn bind(
        rule: &'a Rule,
        columns: &Columns<'_>,
        engines: &'a Engines,
    ) -> Result<Option<Self>> {
        if let Some(alias) = rule.alias()
            && columns.find(&rule.field.name).is_none()
            && let Some(path) = columns.find(alias)
        {
            return columns.getter(path, rule).map(Some);
        }
        Self::of(&rule.input, rule, columns, engines)
    }

    fn of(
        input: &'a Input,
        rule: &Rule,
        columns: &Columns<'_>,
        engines: &'a Engines,
    ) -> Result<Option<Self>> {
        let purpose = ColumnUse::Field(&rule.field.name);
        let optional = rule.settings.optional;
        Ok(match input {
            Input::Parts(parts) => {
                let part = |(name, part): &'a (&'static str, Input)| {
                    Ok(Self::of(part, rule, columns, engines)?.map(|getter| (*name, getter)))
                };
                parts.iter().map(part).collect::<Result<Option<_>>>()?.map(Self::Parts)
            }
            Input::Column(name) => match columns.find(name) {
                Some(path) => Some(columns.getter(path, rule)?),
                None if optional => None,
                None => return Err(columns.missing(name, purpose, &rule.config_path)),
            },
            Input::Template(text) => {
                let template = Template::of_text(
                    engines.with(rule.settings.decimal),
                    text,
                    &rule.config_path,
                )?;
                Some(Self::Template(Box::new(BoundTemplate::new(
                    template,
                    columns,
                    optional,
                    purpose,
                    &rule.config_path,
                )?)))
            }
            Input::Constant(datum) => Some(Self::Constant(datum)),
        })
    }

    /// Whether it reads no path into a column, and so cannot have a misspelt one.
    pub fn reads_whole_columns(&self) -> bool {
        !matches!(self, Self::Path(path) if path.is_nested())
    }

    pub fn templates(&self) -> Vec<&BoundTemplate<'a>> {
        match self {
            Self::Template(bound) => vec![bound],
            Self::Parts(parts) => parts.iter().flat_map(|(_, part)| part.templates()).collect(),
            Self::Path(_) | Self::Constant(_) => Vec::new(),
        }
    }

    /// Whether its value depends on the element of the exploded list.
    pub fn reads_element(&self) -> bool {
        match self {
            Self::Path(path) => path.column.is_none(),
            Self::Template(bound) => bound.paths.iter().flatten().any(|path| path.column.is_none()),
            Self::Constant(_) => false,
            Self::Parts(parts) => parts.iter().any(|(_, part)| part.reads_element()),
        }
    }

    pub fn get<'v>(&self, view: RowView<'v>) -> Result<Cow<'v, Datum>, String>
    where
        'a: 'v,
    {
        match self {
            Self::Path(path) => Ok(path.read(view)),
            Self::Template(bound) => bound.evaluate(view).map(Cow::Owned),
            Self::Constant(datum) => Ok(Cow::Borrowed(datum)),
            Self::Parts(parts) => {
                let mut members = Vec::new();
                for (name, part) in parts {
                    let datum = part.get(view)?.into_owned();
                    if datum != Datum::Absent {
                        members.push(((*name).into(), datum));
                    }
                }
                Ok(Cow::Owned(if members.is_empty() {
                    Datum::Absent
                } else {
                    Datum::Object(members.into())
                }))
            }
        }
    }
}
