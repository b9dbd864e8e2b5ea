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

/// Returns the files that were written.
pub fn save(proposal: &Proposal, config: &Path) -> Result<Vec<PathBuf>> {
    let key = proposal.key.as_ref().map_err(Error::clone)?;
    let source = without_credentials(&proposal.request.source, config)?;
    let mut files =
        write_all(config, vec![(config.to_owned(), &proposal.text(&source, Some(key)))])?;
    files.extend((source != proposal.request.source).then(|| config.with_file_name(".env")));
    Ok(files)
}

/// Moves those of a URL to `.env`, since the config is meant to be committed.
fn without_credentials(source: &str, config: &Path) -> Result<String> {
    if !is_url(source) {
        return Ok(source.to_owned());
    }
    let (secrets, mut source) = (Secrets::of_url(source), source.to_owned());
    for secret in secrets.credentials().iter().filter(|it| !it.contains("${")) {
        // Where it is a whole value: a short one may also stand in the host or the path.
        let spots = [("=", "&"), ("=", "#"), (":", "@"), ("/", "@"), ("/", ":")];
        let padded = format!("{source}#");
        let spot = |(before, after)| padded.find(&format!("{before}{secret}{after}"));
        let Some(at) = spots.into_iter().find_map(spot) else { continue };
        let variables = Variables::load(config.parent().unwrap_or(Path::new("")))?;
        let mut names = (1..).map(|number| format!("SOURCE_KEY_{number}"));
        let name = names.find(|name| variables.get(name).is_none()).unwrap_or_default();
        keep_secret(config, &name, secret)?;
        source.replace_range(at + 1..=at + secret.len(), &format!("${{{name}}}"));
    }
    Ok(source)
}

pub fn demo(config: &Path) -> Result<Vec<PathBuf>> {
    let files = DEMO_FILES.map(|(name, content)| (config.with_file_name(name), content));
    write_all(config, [(config.to_owned(), DEMO)].into_iter().chain(files).collect())
}

fn write_all(config: &Path, files: Vec<(PathBuf, &str)>) -> Result<Vec<PathBuf>> {
    files.iter().try_for_each(|(path, _)| refuse_existing(path))?;
    for (path, content) in &files {
        let write = || {
            path.parent().map(std::fs::create_dir_all).transpose()?;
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
    let made = path.parent().map(std::fs::create_dir_all).transpose();
    made.map_err(|cause| Error::file("write", &path, &cause))?;
    private::touch(&path)?;
    append(&path, &[&format!("{name}='{}'", value.trim().replace('\'', ""))])?;
    hide_from_git(config).map(drop)
}

fn hide_from_git(config: &Path) -> Result<Option<PathBuf>> {
    let path = config.with_file_name(".gitignore");
    Ok(append(&path, &[".rowplan/", ".env"])?.then_some(path))
}

/// Adds those of `lines` that the file lacks, and returns whether there were any.
fn append(path: &Path, lines: &[&str]) -> Result<bool> {
    let old = String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
    let is_there =
        |line: &str| old.lines().any(|it| it.trim().trim_matches('/') == line.trim_matches('/'));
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
