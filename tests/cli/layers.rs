//! The rules of the architecture, checked against the table of modules in `docs/development.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The names on the way from the crate's root to a module or an item.
type ItemPath = Vec<String>;

/// What only reads the outside world or the clock, by a name that occurs in the code.
const IMPURE: [&str; 16] = [
    "tokio",
    "reqwest",
    "rusqlite",
    "fastrand",
    "async",
    "await",
    "fs",
    "env",
    "net",
    "process",
    "thread",
    "stdin",
    "stdout",
    "Instant",
    "SystemTime",
    "println",
];
const IMPURE_PATHS: [[&str; 2]; 4] =
    [["Timestamp", "now"], ["Zoned", "now"], ["TimeZone", "system"], ["TimeZone", "get"]];
const VENDORS: [&str; 2] = ["airtable", "socrata"];
/// Beside the core, these may not name a vendor either.
const VENDOR_FREE: [&str; 5] = ["store", "session", "snapshot", "apply", "daemon"];

/// One file, without its comments.
#[derive(Default)]
struct Source {
    /// Every `a::b::c`, with `super` and `crate` resolved. A `use` of several names gives one path for each.
    paths: Vec<ItemPath>,
    /// The same, but only from `pub use`.
    exports: Vec<ItemPath>,
    /// Each name and each literal.
    words: Vec<String>,
}

struct Crate(BTreeMap<ItemPath, Source>);

impl Crate {
    fn of(files: impl IntoIterator<Item = (String, String)>) -> Self {
        let module = |(name, text): (String, String)| {
            let path =
                name.trim_end_matches(".rs").trim_end_matches("/mod").split('/').map(str::to_owned);
            let (module, mut source): (ItemPath, _) = (path.collect(), Source::default());
            // In `mod tests`, `super` is the file itself.
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            source.read(code.parse().unwrap(), &module);
            (module, source)
        };
        Self(files.into_iter().map(module).collect())
    }

    fn on_disk() -> Self {
        fn add(folder: &Path, prefix: &str, files: &mut Vec<(String, String)>) {
            for entry in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
                let name = format!("{prefix}{}", entry.file_name().display());
                if entry.path().is_dir() {
                    add(&entry.path(), &format!("{name}/"), files);
                } else if name.ends_with(".rs") && !["lib.rs", "main.rs"].contains(&&*name) {
                    files.push((name, std::fs::read_to_string(entry.path()).unwrap()));
                }
            }
        }
        let mut files = Vec::new();
        add(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "", &mut files);
        Self::of(files)
    }

    /// The file that defines the item, following the `pub use` lines of its parents.
    fn file_of(&self, item: &[String]) -> Option<ItemPath> {
        let depth = (1..=item.len()).rfind(|depth| self.0.contains_key(&item[..*depth]))?;
        let (module, name) = (&item[..depth], item.get(depth));
        let export =
            self.0[module].exports.iter().find(|export| name.is_some() && export.last() == name);
        match export.map(|export| [module, export].concat()) {
            Some(inner) if self.0.contains_key(&inner[..=depth]) => self.file_of(&inner),
            _ => Some(module.to_vec()),
        }
    }

    /// Uses of a module that comes later in `order`. The sandbox is kept apart from the connectors.
    fn upward_imports(&self, order: &[&str]) -> Vec<String> {
        let rank = |name: &str| order.iter().position(|listed| *listed == name);
        let mut found = Vec::new();
        for (module, source) in &self.0 {
            let own =
                rank(&module[0]).unwrap_or_else(|| panic!("{} is not in the table", module[0]));
            for used in
                source.paths.iter().filter(|path| path[0] == "crate").filter_map(|path| path.get(1))
            {
                let is_allowed = match (module[0].as_str(), rank(used)) {
                    ("sandbox", _) => ["error", "private", "sandbox"].contains(&used.as_str()),
                    (_, Some(rank)) => rank <= own,
                    // An item that `lib.rs` exports.
                    (name, None) => name == "cli",
                };
                if !is_allowed {
                    found.push(format!("{} uses {used}", module.join("/")));
                }
            }
        }
        found
    }

    /// The files and folders that import a sibling which, directly or not, imports them.
    fn sibling_cycles(&self) -> Vec<String> {
        let mut edges: BTreeSet<(ItemPath, ItemPath)> = BTreeSet::new();
        for (module, source) in &self.0 {
            for used in source
                .paths
                .iter()
                .filter(|path| path[0] == "crate")
                .filter_map(|path| self.file_of(&path[1..]))
            {
                let shared = module.iter().zip(&used).take_while(|(a, b)| a == b).count();
                if shared < module.len() && shared < used.len() {
                    edges.insert((module[..=shared].to_vec(), used[..=shared].to_vec()));
                }
            }
        }
        let reaches = |start: &ItemPath, goal: &ItemPath| {
            let (mut seen, mut open) = (BTreeSet::new(), vec![start]);
            while let Some(node) = open.pop() {
                open.extend(
                    edges
                        .iter()
                        .filter(|(from, to)| from == node && seen.insert(to))
                        .map(|(_, to)| to),
                );
            }
            seen.contains(goal)
        };
        edges
            .iter()
            .filter(|(from, to)| reaches(to, from))
            .map(|(from, to)| format!("{} -> {}", from.join("/"), to.join("/")))
            .collect()
    }

    fn files_in<'a>(&'a self, modules: &'a [&str]) -> impl Iterator<Item = (String, &'a Source)> {
        let files = self.0.iter().filter(|(module, _)| modules.contains(&module[0].as_str()));
        files.map(|(module, source)| (module.join("/"), source))
    }

    fn impurities(&self, core: &[&str]) -> Vec<String> {
        let mut found = Vec::new();
        for (file, source) in self.files_in(core) {
            for path in &source.paths {
                let is_impure = |name: &String| IMPURE.contains(&name.as_str());
                // A variable may be called `net` or `env`, so those count only within a path of `std`.
                let has_impure_name = if path[0] == "std" {
                    path.iter().any(is_impure)
                } else {
                    is_impure(&path[0]) && path[0] != "net"
                };
                if has_impure_name
                    || path.windows(2).any(|pair| IMPURE_PATHS.iter().any(|impure| pair == impure))
                {
                    found.push(format!("{file} uses {}", path.join("::")));
                }
            }
        }
        found
    }

    fn vendor_names(&self, modules: &[&str]) -> Vec<String> {
        let is_vendor =
            |word: &&String| VENDORS.iter().any(|vendor| word.to_lowercase().contains(vendor));
        let found = self.files_in(modules).flat_map(|(file, source)| {
            source.words.iter().filter(is_vendor).map(move |word| format!("{file} has {word}"))
        });
        found.collect()
    }
}

impl Source {
    fn read(&mut self, tokens: TokenStream, module: &[String]) {
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        let (mut rest, mut is_public, mut is_export) = (&tokens[..], false, false);
        while let [first, after @ ..] = rest {
            match first {
                TokenTree::Ident(_) => {
                    let paths = take_paths(&mut rest, &[]);
                    self.words.extend(paths.iter().flatten().cloned());
                    if is_export {
                        self.exports.extend(paths.iter().cloned());
                    }
                    is_export = is_public && first.to_string() == "use";
                    is_public = first.to_string() == "pub";
                    self.paths.extend(paths.into_iter().map(|path| absolute(path, module)));
                    continue;
                }
                // A doc comment.
                TokenTree::Group(group)
                    if group.delimiter() == Delimiter::Bracket
                        && group.stream().to_string().starts_with("doc ") => {}
                // The `(crate)` of `pub(crate)`.
                TokenTree::Group(_) if is_public => {}
                TokenTree::Group(group) => self.read(group.stream(), module),
                TokenTree::Literal(literal) => self.words.push(literal.to_string()),
                TokenTree::Punct(_) => {}
            }
            rest = after;
        }
    }
}

/// Takes `a::b` or `a::{b, c::d}` from the start of `tokens`.
fn take_paths(tokens: &mut &[TokenTree], prefix: &[String]) -> Vec<ItemPath> {
    let mut path = prefix.to_vec();
    while let [first, after @ ..] = *tokens {
        match first {
            TokenTree::Ident(name) => path.push(name.to_string()),
            TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => {
                *tokens = after;
                let inner: Vec<TokenTree> = group.stream().into_iter().collect();
                let items =
                    inner.split(|token| token.to_string() == ",").filter(|item| !item.is_empty());
                return items.flat_map(|mut item| take_paths(&mut item, &path)).collect();
            }
            _ => break,
        }
        *tokens = after;
        match after {
            [TokenTree::Punct(a), TokenTree::Punct(b), after @ ..]
                if [a, b].map(|colon| colon.as_char()) == [':'; 2] =>
            {
                *tokens = after
            }
            _ => break,
        }
    }
    vec![path]
}

fn absolute(path: ItemPath, module: &[String]) -> ItemPath {
    match path.iter().take_while(|name| *name == "super").count() {
        0 => path,
        up => [&["crate".to_owned()], &module[..module.len() - up], &path[up..]].concat(),
    }
}

/// The modules of the table in order, and those of its core.
fn table() -> (Vec<&'static str>, Vec<&'static str>) {
    let page = include_str!("../../docs/development.md");
    let rows = page
        .lines()
        .skip_while(|line| !line.starts_with("| Layer |"))
        .skip(2)
        .take_while(|line| line.starts_with('|'));
    let (mut all, mut core, mut layer) = (Vec::new(), Vec::new(), "");
    for cells in rows.map(|row| row.split('|').map(str::trim).collect::<Vec<_>>()) {
        if !cells[1].is_empty() {
            layer = cells[1];
        }
        let modules = cells[2].split(", ").map(|name| name.trim_matches('`'));
        all.extend(modules.clone());
        if layer == "Core" {
            core.extend(modules);
        }
    }
    assert!(core.contains(&"planner"), "the table has no core");
    (all, core)
}

const NOTHING: [&str; 0] = [];

#[test]
fn a_module_uses_only_those_before_it_in_the_table() {
    assert_eq!(Crate::on_disk().upward_imports(&table().0), NOTHING);
}

#[test]
fn no_sibling_files_import_each_other_in_a_circle() {
    assert_eq!(Crate::on_disk().sibling_cycles(), NOTHING);
}

#[test]
fn the_core_does_no_io_and_reads_no_clock() {
    assert_eq!(Crate::on_disk().impurities(&table().1), NOTHING);
}

#[test]
fn only_connectors_and_front_ends_name_a_vendor() {
    assert_eq!(Crate::on_disk().vendor_names(&[&table().1[..], &VENDOR_FREE].concat()), NOTHING);
}

#[test]
fn each_rule_catches_a_breach() {
    let files = [
        ("core/mod.rs", "mod a; mod b; pub(crate) use b::B;"),
        (
            "core/a.rs",
            "/// Airtable in a comment is fine.\nuse super::{B, Other}; fn f() { jiff::Timestamp::now(); }",
        ),
        ("core/b.rs", "use std::fs::File; fn g() { super::a::f(); crate::shell::h(\"Socrata\") }"),
        ("shell.rs", ""),
    ];
    let breaking = Crate::of(files.map(|(name, text)| (name.to_owned(), text.to_owned())));
    assert_eq!(breaking.upward_imports(&["core", "shell"]), ["core/b uses shell"]);
    assert_eq!(breaking.sibling_cycles(), ["core/a -> core/b", "core/b -> core/a"]);
    assert_eq!(
        breaking.impurities(&["core"]),
        ["core/a uses jiff::Timestamp::now", "core/b uses std::fs::File"]
    );
    assert_eq!(breaking.vendor_names(&["core"]), ["core/b has \"Socrata\""]);
}
