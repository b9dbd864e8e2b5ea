//! Parses the text of a formula into a tree.

use super::{FindField, Formula, Pattern, Term, call};

const FUNCTIONS: [&str; 16] = [
    "REGEX_MATCH",
    "CREATED_TIME",
    "IS_AFTER",
    "IS_SAME",
    "OR",
    "AND",
    "NOT",
    "TRUE",
    "FALSE",
    "BLANK",
    "RECORD_ID",
    "CONCATENATE",
    "LOWER",
    "TRIM",
    "DATESTR",
    "FIND",
];
/// The longest formula that Airtable is known to accept, in characters.
const MAX_LENGTH: usize = 17_000;
const MAX_DEPTH: usize = 50;

type Parsed = Result<Formula, String>;

pub fn parse(text: &str, find_field: FindField) -> Parsed {
    if text.chars().count() > MAX_LENGTH {
        return Err(format!("it is longer than {MAX_LENGTH} characters"));
    }
    let mut parser = Parser { rest: text, find_field, depth: 0 };
    let formula = parser.comparison()?;
    if parser.rest.trim().is_empty() { Ok(formula) } else { Err(parser.unexpected()) }
}

struct Parser<'a> {
    rest: &'a str,
    find_field: FindField<'a>,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn comparison(&mut self) -> Parsed {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err("it is nested too deeply".to_owned());
        }
        let mut formula = self.concatenation()?;
        if let Some(operator) =
            ["!=", "<=", ">=", "=", "<", ">"].into_iter().find(|operator| self.eat(operator))
        {
            formula = Formula::Compare(formula.into(), operator, self.concatenation()?.into());
        }
        self.depth -= 1;
        Ok(formula)
    }

    fn concatenation(&mut self) -> Parsed {
        let first = self.atom()?;
        if !self.eat("&") {
            return Ok(first);
        }
        let mut parts = vec![first, self.atom()?];
        while self.eat("&") {
            parts.push(self.atom()?);
        }
        Ok(Formula::Call("CONCATENATE", parts))
    }

    fn atom(&mut self) -> Parsed {
        if self.eat("(") {
            let inner = self.comparison()?;
            return self.expect(")").map(|()| inner);
        }
        if self.eat("{") {
            let name = self.take_while(|letter| letter != '}');
            self.expect("}")?;
            return self.field(name);
        }
        if let Some(quote) = ['"', '\''].into_iter().find(|quote| self.eat(&quote.to_string())) {
            return self.literal(quote);
        }
        if self.rest.starts_with(|letter: char| letter.is_ascii_digit() || letter == '-') {
            let number = self
                .take_while(|letter| letter.is_ascii_digit() || letter == '-' || letter == '.')
                .parse();
            return number
                .map(|number| Formula::Constant(Term::Number(number)))
                .map_err(|_| self.unexpected());
        }
        match self.take_while(|letter| letter.is_alphanumeric() || letter == '_') {
            "" => Err(self.unexpected()),
            name if self.eat("(") => self.call(name),
            name => self.field(name),
        }
    }

    fn call(&mut self, name: &str) -> Parsed {
        let known = FUNCTIONS.into_iter().find(|known| known.eq_ignore_ascii_case(name));
        let name = known.ok_or_else(|| format!("the sandbox does not model {name}()"))?;
        let mut arguments = Vec::new();
        while !self.eat(")") {
            if !arguments.is_empty() {
                self.expect(",")?;
            }
            arguments.push(self.comparison()?);
        }
        match (name, arguments.as_slice()) {
            ("REGEX_MATCH", [subject, Formula::Constant(pattern)]) => {
                let pattern =
                    regex::Regex::new(&pattern.text()).map_err(|cause| cause.to_string())?;
                Ok(Formula::Matches(subject.clone().into(), Pattern(pattern)))
            }
            ("OR", []) => Err("OR needs an argument".to_owned()),
            ("OR", tests) => Ok(any_of(tests).unwrap_or(Formula::Call(name, arguments))),
            ("LOWER", [Formula::Constant(term)]) => Ok(call(name, std::slice::from_ref(term))
                .map_or(Formula::Call(name, arguments), Formula::Constant)),
            _ => Ok(Formula::Call(name, arguments)),
        }
    }

    fn literal(&mut self, quote: char) -> Parsed {
        let mut text = String::new();
        let mut letters = self.rest.chars();
        loop {
            match letters.next().ok_or("a text is not closed")? {
                '\\' => text.extend(letters.next()),
                letter if letter == quote => break,
                letter => text.push(letter),
            }
        }
        self.rest = letters.as_str();
        Ok(Formula::Constant(Term::Text(text)))
    }

    fn field(&self, name: &str) -> Parsed {
        (self.find_field)(name)
            .map(Formula::Field)
            .ok_or_else(|| format!("Unknown field names: {name}"))
    }

    fn take_while(&mut self, test: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) =
            self.rest.split_at(self.rest.find(|letter| !test(letter)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    /// Skips whitespace, and then takes `token` if it comes next. Returns whether it did.
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        let Some(rest) = self.rest.strip_prefix(token) else { return false };
        self.rest = rest;
        true
    }

    fn expect(&mut self, token: &str) -> Result<(), String> {
        if self.eat(token) { Ok(()) } else { Err(self.unexpected()) }
    }

    fn unexpected(&self) -> String {
        format!("unexpected `{}`", self.rest.chars().take(20).collect::<String>())
    }
}

/// Turns `x="a", x="b", …` into one test, so that a key lookup costs the same for any number of keys.
fn any_of(tests: &[Formula]) -> Option<Formula> {
    let Formula::Compare(subject, ..) = tests.first()? else { return None };
    let text = |test: &Formula| match test {
        Formula::Compare(left, "=", right) if left == subject => match &**right {
            Formula::Constant(Term::Text(text)) => Some(text.clone()),
            _ => None,
        },
        _ => None,
    };
    Some(Formula::AnyOf(subject.clone(), tests.iter().map(text).collect::<Option<_>>()?))
}
