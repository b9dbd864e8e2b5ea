//! Each module uses only those above it in the table of `docs/development.md`.

use std::path::{Path, PathBuf};

fn files(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(folder) => folder.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

#[test]
fn a_module_uses_only_those_above_it() {
    let rows = include_str!("../../docs/development.md")
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split_once("` |"));
    let order: Vec<&str> = rows.flat_map(|(names, _)| names.split("`, `")).collect();
    let (source, used) = (
        Path::new(env!("CARGO_MANIFEST_DIR")).join("src"),
        regex::Regex::new(r"crate::([a-z_]+)").unwrap(),
    );
    for file in files(&source)
        .into_iter()
        .filter(|file| !file.ends_with("lib.rs") && !file.ends_with("main.rs"))
    {
        let module = file
            .strip_prefix(&source)
            .unwrap()
            .iter()
            .next()
            .unwrap()
            .to_str()
            .unwrap()
            .trim_end_matches(".rs");
        let above = &order[..=order
            .iter()
            .position(|it| *it == module)
            .unwrap_or_else(|| panic!("{module} is not in the table"))];
        let text = std::fs::read_to_string(&file).unwrap();
        for found in text
            .lines()
            .filter(|line| !line.trim().starts_with("//"))
            .flat_map(|line| used.captures_iter(line))
        {
            let may = if module == "sandbox" { &["error", "private", "sandbox"] } else { above };
            assert!(may.contains(&&found[1]), "{} uses {}", file.display(), &found[1]);
        }
    }
}
