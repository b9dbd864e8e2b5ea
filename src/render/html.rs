//! A review as a self-contained HTML page. The changes are embedded as JSON, which `page.js` lists.

use std::io::{self, Write};

use indexmap::IndexSet;
use minijinja::value::Serde;
use minijinja::{Environment, context};
use serde::Serialize;

use super::review::{Review, Span};

/// One change as `page.js` reads it. In order: the sync's name, the action's kind, the action's name,
/// the record's label, the record's URL, the result (see `Item::result`), and the cells with their
/// field names. Each name is given as an index into the page's `names` list.
#[derive(Serialize)]
struct Row(usize, &'static str, usize, String, Option<String>, Option<String>, Vec<(usize, Cell)>);

#[derive(Serialize)]
#[serde(untagged)]
enum Cell {
    One(Span),
    Several(Vec<Span>),
}

pub fn html(out: &mut impl Write, review: &Review<'_>) -> io::Result<()> {
    let has_rows = review.syncs.iter().any(|sync| !sync.changes.is_empty());
    out.write_all(page(context! { review => Serde(review), has_rows })?.as_bytes())?;
    out.write_all(b"\n<script type=\"application/json\" id=\"data\">{\"rows\":[")?;
    let mut names = IndexSet::<String>::new();
    let mut name_index = |name: &str| {
        names.get_index_of(name).unwrap_or_else(|| names.insert_full(name.to_owned()).0)
    };
    let mut separator = "";
    for sync in &review.syncs {
        for item in &sync.changes {
            let cell = |(field, spans): (&str, Vec<Span>)| {
                let cell = match <[Span; 1]>::try_from(spans) {
                    Ok([span]) => Cell::One(span),
                    Err(spans) => Cell::Several(spans),
                };
                (name_index(field), cell)
            };
            let cells = item.cells(true).into_iter().map(cell).collect();
            let kind = match item.op.action() {
                crate::model::Action::Create => "create",
                action if action.removes() => "delete",
                _ => "update",
            };
            let row = Row(
                name_index(sync.name),
                kind,
                name_index(&item.action()),
                item.op.label(),
                item.url(),
                item.result(),
                cells,
            );
            write!(out, "{separator}{}", script_safe_json(&row)?)?;
            separator = ",";
        }
    }
    write!(
        out,
        "],\"names\":{}}}</script>\n<script>\n{}</script>\n</body>\n</html>\n",
        script_safe_json(&names)?,
        include_str!("page.js")
    )
}

/// Wraps terminal output in an HTML page.
pub fn preformatted(text: &str) -> io::Result<String> {
    Ok(page(context! { text })? + "\n</body>\n</html>\n")
}

fn page(context: minijinja::Value) -> io::Result<String> {
    let mut engine = Environment::new();
    engine.add_global(
        "style",
        minijinja::Value::from_safe_string(include_str!("page.css").to_owned()),
    );
    engine
        .render_named_str("page.html", include_str!("page.html"), context)
        .map_err(io::Error::other)
}

/// Serializes `data` as JSON that cannot close the `<script>` element around it, and that contains
/// no Markdown link.
fn script_safe_json(data: &impl Serialize) -> io::Result<String> {
    Ok(serde_json::to_string(data)?.replace('<', "\\u003c").replace("](", "]\\u0028"))
}
