//! Finds the filters, tests and functions that a template calls and that do not exist. minijinja would
//! report them only when it evaluates the template, and so once for every row.

use minijinja::{Environment, Value};

use super::coercion::{blocks, is_name, word};
use crate::error::Result;
use crate::settings::ConfigPath;

const FILTERS: &str = "https://docs.rs/minijinja/latest/minijinja/filters/";

pub fn check_calls(
    engine: &Environment<'_>,
    template: &str,
    config_path: &ConfigPath,
) -> Result<()> {
    let exists = |name: &str, test: &str| {
        let context = Value::from_pairs([("name", name)]);
        engine
            .compile_expression(test)
            .and_then(|test| test.eval(context))
            .is_ok_and(|result| result.is_true())
    };
    let blocks = blocks(template);
    let defines_macros = blocks.iter().any(|words| words.first() == Some(&"macro"));
    for words in &blocks {
        for (index, name) in words.iter().copied().enumerate().filter(|(_, name)| is_name(name)) {
            let near = |offset| word(words, index, offset);
            let (message, hint) = if near(-1) == "|" {
                if exists(name, "name is filter") {
                    continue;
                }
                (
                    format!("there is no filter `{name}`"),
                    format!("the filters are listed at {FILTERS}"),
                )
            } else if near(-1) == "is" || (near(-1) == "not" && near(-2) == "is") {
                if exists(name, "name is test") {
                    continue;
                }
                (
                    format!("there is no test `{name}`"),
                    "to compare two values, write `==`".to_owned(),
                )
            } else if near(1) != "("
                || defines_macros
                || near(-1) == "filter"
                || name.split('.').next() == Some("loop")
            {
                continue;
            } else if name.contains('.') || near(-1) == "." {
                let method = name.rsplit('.').next().unwrap_or(name);
                (
                    format!("there is no method `{method}()`"),
                    format!("use a filter, as in `name | upper`: see {FILTERS}"),
                )
            } else if engine.globals().all(|(global, _)| global != name) {
                (
                    format!("there is no function `{name}()`"),
                    format!(
                        "a template has only the row's columns, and filters such as `name | upper`: see {FILTERS}"
                    ),
                )
            } else {
                continue;
            };
            return Err(config_path.error(message).hint(hint));
        }
    }
    Ok(())
}
