//! Evaluates templates and `where` conditions with minijinja.

use std::borrow::Cow;

use bigdecimal::{BigDecimal, RoundingMode};
use compact_str::{ToCompactString, format_compact};
use minijinja::value::{Kwargs, ValueKind};
use minijinja::{ErrorKind, Expression, UndefinedBehavior, Value};

use super::calls::check_calls;
use super::coercion::{self, Rewritten};
use super::date;
use super::number::{self, LiteralError};
use super::truth::{TextKind, is_true};
use crate::error::Result;
use crate::model::Datum;
use crate::settings::{ConfigPath, DecimalMark};
use crate::text::{exact_decimal, significant_digits};

const BLANK_OPERAND: &str = "a column that it calculates with is blank";

pub type Engine = minijinja::Environment<'static>;

/// One engine for each value of the `decimal` setting, which decides how arithmetic reads `1.234`.
pub struct Engines {
    unset: Engine,
    point: Engine,
    comma: Engine,
    /// Like `unset`, but an expression that needs an absent value has no result.
    pub strict: Engine,
}

impl Engines {
    pub fn new(has_decimal_point: bool) -> Self {
        let [unset, point, comma] = [None, Some(DecimalMark::Point), Some(DecimalMark::Comma)]
            .map(|decimal| engine(decimal, has_decimal_point));
        let mut strict = unset.clone();
        strict.set_undefined_behavior(UndefinedBehavior::Strict);
        strict.add_filter(coercion::TRUTH, |value: Value, kind: &str| {
            if value.is_undefined() { Ok(value) } else { truth(value, kind) }
        });
        Self { unset, point, comma, strict }
    }

    pub fn with(&self, decimal: Option<DecimalMark>) -> &Engine {
        match decimal {
            None => &self.unset,
            Some(DecimalMark::Point) => &self.point,
            Some(DecimalMark::Comma) => &self.comma,
        }
    }
}

fn engine(decimal: Option<DecimalMark>, has_decimal_point: bool) -> Engine {
    let mut engine = Engine::new();
    engine.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    engine.set_fuel(Some(100_000));
    engine.set_debug(false);
    engine.set_formatter(|out, _, value| {
        let text = match to_datum(value) {
            Datum::List(items) => items.iter().map(Datum::to_string).collect::<Vec<_>>().join(", "),
            single => single.to_string(),
        };
        Ok(out.write_str(&text)?)
    });

    let as_number = move |given: Value, is_required: bool| match given.as_str() {
        None => Ok(given),
        Some("") => Ok(if is_required { Value::from(()) } else { given }),
        Some(text) => match number::literal_of(text, decimal, has_decimal_point) {
            Ok(literal) => Ok(to_template_value(&Datum::Number(literal.into()))),
            Err(LiteralError::NotANumber) if !is_required => Ok(given),
            Err(error) => Err(invalid(text, &error.to_string())),
        },
    };
    engine.add_filter(coercion::NUMBER, move |given| as_number(given, true));
    engine.add_filter(coercion::NUMBER_IF_ANY, move |given| as_number(given, false));
    engine.add_filter(coercion::DATE, move |given: Value| {
        match given.as_str().filter(|text| !text.is_empty()) {
            Some(text) => date::sortable(text)
                .map(Value::from)
                .ok_or_else(|| invalid(text, "which is not a date, or could be more than one")),
            None => Ok(given),
        }
    });
    engine.add_filter(coercion::TRUTH, truth);
    engine.add_filter("round", round);
    engine
}

fn invalid(text: &str, why: &str) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, format!("`{text}`, {why}"))
}

fn truth(value: Value, kind: &str) -> Result<Value, minijinja::Error> {
    is_true(&value, kind).map(Value::from).map_err(|why| invalid(&value.to_string(), why))
}

/// Rounds the number as it is written, and a half away from zero, as a spreadsheet does. minijinja's
/// own filter rounds the binary fraction, and a half to the even neighbour.
fn round(
    value: Value,
    precision: Option<i32>,
    method: Option<&str>,
    named: Kwargs,
) -> Result<Value, minijinja::Error> {
    let precision = precision.or(named.get("precision")?).unwrap_or(0).clamp(-400, 400);
    let mode = match method.or(named.get("method")?).unwrap_or("common") {
        "common" => RoundingMode::HalfUp,
        "ceil" => RoundingMode::Ceiling,
        "floor" => RoundingMode::Floor,
        other => return Err(invalid(other, "which is not `common`, `ceil` or `floor`")),
    };
    named.assert_all_used()?;
    // Arithmetic leaves a number as text if a float would lose its digits.
    let literal = match to_datum(&value) {
        Datum::Number(literal) | Datum::Text(literal) => exact_decimal(&literal),
        Datum::Absent => return Err(ErrorKind::UndefinedError.into()),
        Datum::Null => {
            return Err(minijinja::Error::new(ErrorKind::InvalidOperation, BLANK_OPERAND));
        }
        _ => None,
    };
    let number: BigDecimal = literal
        .and_then(|literal| literal.parse().ok())
        .ok_or_else(|| invalid(&value.to_string(), "which is not a number"))?;
    let rounded = number.with_scale_round(precision.into(), mode).normalized();
    Ok(to_template_value(&Datum::Number(rounded.to_plain_string().into())))
}

/// Checks a text among a source's settings. If the source has no template, or does not read `record`,
/// a `{{ … }}` would be sent as it is.
pub fn check_source_template(text: &str, has_record: bool, config_path: &ConfigPath) -> Result<()> {
    if !text.contains("{{") {
        return Ok(());
    }
    let engine = Engine::new();
    // Other programs have `{{ … }}` of their own, such as `{{.Name}}`, which do not compile here.
    let Ok(template) = engine.template_from_str(text) else { return Ok(()) };
    let is_known = |name: &String| {
        (has_record && name == "record") || engine.globals().any(|(global, _)| global == name)
    };
    match template.undeclared_variables(false).into_iter().filter(|name| !is_known(name)).min() {
        Some(name) => Err(config_path.error(format!("`{name}` in `{{{{ … }}}}` has no value here, and would be sent as text")).hint(
            "write ${NAME} for a variable; only an `http` or `command` source with `for_each` has {{ record.FIELD }}; \
             to send the braces themselves, put the text in a variable",
        )),
        None => check_calls(&engine, text, config_path),
    }
}

/// A compiled template or condition.
pub struct Template<'a> {
    program: Program<'a>,
    /// Each variable, with the column that it stands for.
    variables: Vec<(Value, String)>,
    /// See [`Rewritten::tested`].
    tested: Vec<String>,
}

enum Program<'a> {
    /// A single `{{ … }}`. Its result keeps its type, so it can be a list or a number.
    Expression(Expression<'a, 'static>),
    /// Any other template. It is stored in an engine of its own, under [`NAME`], and gives text.
    Text(Box<Engine>),
}

const NAME: &str = "template";

impl<'a> Template<'a> {
    pub fn of_text(engine: &'a Engine, text: &str, config_path: &ConfigPath) -> Result<Self> {
        let rewritten = coercion::rewrite(text);
        let source = &rewritten.source;
        let inner = source.trim().strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
        let compile = || match inner.filter(|inner| {
            !inner.contains("{{") && !inner.contains("{%") && inner.trim_matches('-') == *inner
        }) {
            Some(expression) => Self::of_expression(engine, expression, &rewritten),
            None => {
                let mut own = engine.clone();
                own.add_template_owned(NAME, source.clone())?;
                let names = own.get_template(NAME)?.undeclared_variables(false);
                Ok(Self {
                    variables: variables(engine, names, &rewritten.quoted),
                    tested: rewritten.tested.clone(),
                    program: Program::Text(Box::new(own)),
                })
            }
        };
        let template = compile().map_err(|cause| malformed(&cause, config_path))?;
        check_calls(engine, text, config_path).map(|()| template)
    }

    pub fn of_condition(engine: &'a Engine, text: &str, config_path: &ConfigPath) -> Result<Self> {
        let template = as_template(text);
        let rewritten = coercion::rewrite(&template);
        let expression = &rewritten.source[2..rewritten.source.len() - 2];
        let condition = Self::of_expression(engine, expression, &rewritten)
            .map_err(|cause| malformed(&cause, config_path))?;
        check_calls(engine, &template, config_path).map(|()| condition)
    }

    fn of_expression(
        engine: &'a Engine,
        source: &str,
        rewritten: &Rewritten,
    ) -> Result<Self, minijinja::Error> {
        let expression = engine.compile_expression_owned(source.to_owned())?;
        let variables =
            variables(engine, expression.undeclared_variables(false), &rewritten.quoted);
        Ok(Self {
            program: Program::Expression(expression),
            variables,
            tested: rewritten.tested.clone(),
        })
    }

    pub fn columns(&self) -> impl Iterator<Item = String> {
        self.variables.iter().map(|(_, column)| column.clone())
    }

    /// For each value that it uses as a condition, the index among [`Self::columns`] and the path into that
    /// column. `None` for a variable of the template's own, such as a loop's.
    pub fn tested(&self) -> impl Iterator<Item = Option<(usize, &str)>> {
        self.tested.iter().map(|name| {
            let (variable, path) = name.split_at(name.find(['.', '[']).unwrap_or(name.len()));
            Some((
                self.variables.iter().position(|(name, _)| name.as_str() == Some(variable))?,
                path,
            ))
        })
    }

    /// `data` is in the order of [`Self::columns`], and `kinds` in the order of [`Self::tested`]. If the
    /// template needs a value that the row lacks, the result is absent.
    pub fn evaluate<'d>(
        &self,
        data: impl Iterator<Item = Cow<'d, Datum>>,
        kinds: &[Option<TextKind>],
    ) -> Result<Datum, String> {
        let columns = self
            .variables
            .iter()
            .zip(data)
            .map(|((name, _), datum)| (name.clone(), to_template_value(&datum)));
        let kinds = kinds.iter().enumerate().map(|(index, kind)| {
            let name = format_compact!("{}{index}", coercion::KIND_PREFIX);
            (Value::from(name.as_str()), Value::from(kind.map_or("", TextKind::name)))
        });
        let context = Value::from_pairs(columns.chain(kinds));
        let result = match &self.program {
            Program::Expression(expression) => {
                expression.eval(context).map(|result| to_datum(&result))
            }
            Program::Text(engine) => engine
                .get_template(NAME)
                .and_then(|template| template.render(context))
                .map(|text| Datum::Text(text.into())),
        };
        result.or_else(|cause| match cause.kind() {
            ErrorKind::UndefinedError => Ok(Datum::Absent),
            _ if cause.detail().is_some_and(|detail| {
                detail.contains("unsupported types") && detail.contains("none")
            }) =>
            {
                Err(BLANK_OPERAND.to_owned())
            }
            kind => Err(cause.detail().map_or_else(|| kind.to_string(), str::to_owned)),
        })
    }
}

/// A condition as a template that gives true or false.
pub fn as_template(condition: &str) -> String {
    format!(
        "{{{{ true if ({}) else false }}}}",
        condition.trim().trim_start_matches("{{").trim_end_matches("}}")
    )
}

/// Pairs each variable with the column that it stands for, leaving out minijinja's own globals.
fn variables(
    engine: &Engine,
    names: impl IntoIterator<Item = String>,
    quoted: &[String],
) -> Vec<(Value, String)> {
    let mut names: Vec<String> = names
        .into_iter()
        .filter(|name| {
            !name.starts_with(coercion::KIND_PREFIX)
                && engine.globals().all(|(global, _)| global != name)
        })
        .collect();
    names.sort_unstable();
    let column = |name: &String| {
        coercion::quoted_index(name).and_then(|index| quoted.get(index)).unwrap_or(name).clone()
    };
    names.iter().map(|name| (Value::from(name), column(name))).collect()
}

fn malformed(cause: &minijinja::Error, config_path: &ConfigPath) -> crate::error::Error {
    config_path
        .error(format!(
            "the template cannot be read: {}",
            cause.detail().unwrap_or("it is not well formed")
        ))
        .hint("write a column as {{ name }}, or as {{ row[\"Unit price\"] }} if it has spaces")
}

fn to_template_value(datum: &Datum) -> Value {
    match datum {
        Datum::Absent => Value::UNDEFINED,
        // Null becomes empty text, as in a CSV. `upper` and `~` would turn minijinja's null into "None".
        Datum::Null => Value::from(""),
        Datum::Bool(truth) => Value::from(*truth),
        Datum::Number(percent) if percent.ends_with('%') => Value::from(percent.as_str()),
        Datum::Number(literal) => match (literal.parse::<i64>(), number::exact(literal)) {
            (Ok(whole), _) => Value::from(whole),
            (_, Ok(crate::model::Value::Number(number))) => Value::from(number.0),
            // A float would lose digits of this number, so it stays text.
            _ => Value::from(literal.as_str()),
        },
        Datum::Text(text) => Value::from(crate::text::tidy(text)),
        Datum::Error(text) => Value::from(minijinja::Error::new(
            ErrorKind::InvalidOperation,
            format!("a cell holds {text}"),
        )),
        Datum::Dual(dual) => to_template_value(&dual.usual),
        Datum::List(items) => items.iter().map(to_template_value).collect(),
        Datum::Object(members) => Value::from_pairs(
            members.iter().map(|(name, member)| (name.as_str(), to_template_value(member))),
        ),
    }
}

fn to_datum(value: &Value) -> Datum {
    match value.kind() {
        ValueKind::Undefined => Datum::Absent,
        ValueKind::None => Datum::Null,
        ValueKind::Bool => Datum::Bool(value.is_true()),
        ValueKind::Number if value.is_integer() => Datum::Number(value.to_compact_string()),
        ValueKind::Number => match f64::try_from(value.clone()) {
            Ok(number) if number.is_finite() => Datum::Number(significant_digits(number)),
            _ => Datum::Error(value.to_compact_string()),
        },
        ValueKind::Seq | ValueKind::Iterable => Datum::List(
            value.try_iter().into_iter().flatten().map(|item| to_datum(&item)).collect(),
        ),
        ValueKind::Map => {
            let member = |name: Value| {
                (name.to_compact_string(), to_datum(&value.get_item(&name).unwrap_or_default()))
            };
            Datum::Object(value.try_iter().into_iter().flatten().map(member).collect())
        }
        ValueKind::Invalid => Datum::Error(value.to_compact_string()),
        _ => Datum::Text(value.to_compact_string()),
    }
}
