//! The files that `init` writes. It never overwrites one.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::Proposal;
use super::request::is_url;
use crate::config::Variables;
use crate::error::{Error, Result};
use crate::private;
use crate::secrets::Secrets;

const DEMO: &str = include_str!("../../sync.example.yaml");
const DEMO_FILES: [(&str, &str); 2] = [
    ("fixtures/base.json", include_str!("../../fixtures/base.json")),
    ("fixtures/products.csv", include_str!("../../fixtures/products.csv")),
];

pub fn refuse_existing(path: &Path) -> Result<()> {
    if path.symlink_metadata().is_ok() {
        return Err(Error::new(format!("{} exists, and `init` never overwrites", path.display()))
            .hint("work in another folder, or name another config with `-c FILE`"));
    }
    Ok(())
}

/// Writes the proposed config, and returns the files that were written.
pub fn save(proposal: &Proposal, config: &Path) -> Result<Vec<PathBuf>> {
    let key = proposal.key.as_ref().map_err(Error::clone)?;
    let source = without_credentials(&proposal.request.source, config)?;
    let mut files =
        write_all(config, vec![(config.to_owned(), &proposal.text(&source, Some(key)))])?;
    if source != proposal.request.source {
        files.push(config.with_file_name(".env"));
    }
    Ok(files)
}

/// Moves the credentials in a source URL to `.env`, since the config is meant to be committed.
/// Returns the URL with variables in their place.
fn without_credentials(source: &str, config: &Path) -> Result<String> {
    if !is_url(source) {
        return Ok(source.to_owned());
    }
    let secrets = Secrets::of_url(source);
    let mut source = source.to_owned();
    for secret in secrets.credentials().iter().filter(|secret| !secret.contains("${")) {
        // Replace the secret only where it is a whole value between delimiters, because a short secret
        // may also occur in the host or the path.
        let delimiters = [("=", "&"), ("=", "#"), (":", "@"), ("/", "@"), ("/", ":")];
        let padded = format!("{source}#");
        let find_between = |(before, after)| padded.find(&format!("{before}{secret}{after}"));
        let Some(offset) = delimiters.into_iter().find_map(find_between) else { continue };
        let variables = Variables::load(config.parent().unwrap_or(Path::new("")))?;
        let mut names = (1..).map(|number| format!("SOURCE_KEY_{number}"));
        let name = names.find(|name| variables.get(name).is_none()).unwrap_or_default();
        keep_secret(config, &name, secret)?;
        source.replace_range(offset + 1..=offset + secret.len(), &format!("${{{name}}}"));
    }
    Ok(source)
}

/// Writes the example config and its data, and returns the files that were written.
pub fn demo(config: &Path) -> Result<Vec<PathBuf>> {
    let files = DEMO_FILES.map(|(name, content)| (config.with_file_name(name), content));
    write_all(config, [(config.to_owned(), DEMO)].into_iter().chain(files).collect())
}

fn write_all(config: &Path, files: Vec<(PathBuf, &str)>) -> Result<Vec<PathBuf>> {
    for (path, _) in &files {
        refuse_existing(path)?;
    }
    for (path, content) in &files {
        let write = || {
            create_parent_folder(path)?;
            OpenOptions::new()
                .write(true)
                .create_new(true)
                .open(path)?
                .write_all(content.as_bytes())
        };
        write().map_err(|cause| Error::file("write", path, &cause))?;
    }
    Ok(files.into_iter().map(|(path, _)| path).chain(hide_from_git(config)?).collect())
}

/// Adds a variable to the `.env` beside the config.
pub fn keep_secret(config: &Path, name: &str, value: &str) -> Result<()> {
    let path = config.with_file_name(".env");
    create_parent_folder(&path).map_err(|cause| Error::file("write", &path, &cause))?;
    private::touch(&path)?;
    append(&path, &[&format!("{name}='{}'", value.trim().replace('\'', ""))])?;
    hide_from_git(config).map(drop)
}

fn create_parent_folder(path: &Path) -> std::io::Result<()> {
    match path.parent() {
        Some(folder) => std::fs::create_dir_all(folder),
        None => Ok(()),
    }
}

/// Adds the journal's folder and `.env` to `.gitignore`. Returns that file's path if it was changed.
fn hide_from_git(config: &Path) -> Result<Option<PathBuf>> {
    let path = config.with_file_name(".gitignore");
    Ok(append(&path, &[".rowplan/", ".env"])?.then_some(path))
}

/// Appends the `lines` that the file lacks, and returns whether there were any.
fn append(path: &Path, lines: &[&str]) -> Result<bool> {
    let old = String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
    let is_there = |line: &str| {
        old.lines().any(|existing| existing.trim().trim_matches('/') == line.trim_matches('/'))
    };
    let new: String =
        lines.iter().filter(|line| !is_there(line)).flat_map(|line| [line, "\n"]).collect();
    if !new.is_empty() {
        let gap = if old.is_empty() || old.ends_with('\n') { "" } else { "\n" };
        let file = OpenOptions::new().create(true).append(true).open(path);
        file.and_then(|mut file| write!(file, "{gap}{new}"))
            .map_err(|cause| Error::file("write", path, &cause))?;
    }
    Ok(!new.is_empty())
}
