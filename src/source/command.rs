//! A program's output.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use secrecy::ExposeSecret;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::SourceData;
use super::deadline::within_timeout;
use super::http::signs;
use super::process_group::ProcessGroup;
use crate::config::{AIRTABLE_TOKEN, Command, SOCRATA_CREDENTIALS, Secrets};
use crate::error::{Error, Result};
use crate::formats::Document;
use crate::formats::builder::{MAX_BYTES, check_bytes};
use crate::text::clip;

/// How much of a program's complaints is kept.
const MAX_COMPLAINT: u64 = 1 << 20;

pub async fn read(settings: &Command, secrets: &Secrets) -> Result<SourceData> {
    let document = run(settings, &settings.run, secrets).await?;
    signs::check_output(&document)
        .map_err(|error| secrets.redact_error(error.within(&document.name)))?;
    Ok(SourceData { secrets: secrets.clone(), ..document.into() })
}

/// `words` are the program and its arguments.
pub(super) async fn run(
    settings: &Command,
    words: &[String],
    secrets: &Secrets,
) -> Result<Document> {
    let (program, arguments) = words.split_first().ok_or_else(|| Error::new("`run` is empty"))?;
    let name = format!("the command `{}`", secrets.redact(program));
    let ended = within_timeout(settings.timeout, output(settings, program, arguments)).await;
    let (status, bytes, complaint) = ended
        .ok_or_else(|| Error::new(format!("{name} took too long")).hint("raise `source.command.timeout_ms`"))?
        .map_err(|cause| {
            Error::new(format!("cannot run {name}: {cause}"))
                .hint("check `source.command.run`: there is no shell, so each argument is an item of its own")
        })?;
    check_bytes(bytes.len()).map_err(|error| error.within(&name))?;
    if !status.success() {
        let complaint = secrets.redact(&String::from_utf8_lossy(&complaint));
        let mut lines: Vec<&str> =
            complaint.lines().map(str::trim).filter(|it| !it.is_empty()).collect();
        let last = lines.split_off(lines.len().saturating_sub(3)).join(" / ");
        let said = if last.is_empty() { String::new() } else { format!(": {}", clip(&last, 400)) };
        return Err(
            Error::new(format!("{name} failed ({status}){said}")).hint("run it by hand to see why")
        );
    }
    Ok(Document { name, bytes: bytes.into(), layout: settings.layout() })
}

async fn output(
    settings: &Command,
    program: &str,
    arguments: &[String],
) -> io::Result<(ExitStatus, Vec<u8>, Vec<u8>)> {
    let folder = std::path::absolute(Path::new(".").join(&settings.folder))?;
    let is_path = program.contains(std::path::is_separator);
    let mut command = tokio::process::Command::new(if is_path {
        folder.join(program)
    } else {
        PathBuf::from(program)
    });
    for credential in SOCRATA_CREDENTIALS.into_iter().chain([AIRTABLE_TOKEN]) {
        command.env_remove(credential);
    }
    command
        .args(arguments)
        .current_dir(folder)
        .envs(settings.env.iter().map(|(name, value)| (name, value.expose_secret())))
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let (mut child, group) = ProcessGroup::spawn(&mut command)?;
    let (stdout, mut stderr) = (child.stdout.take(), child.stderr.take());
    let complaint = async {
        let kept = read_most(stderr.as_mut(), MAX_COMPLAINT).await?;
        // A full pipe would stop the program.
        if let Some(rest) = &mut stderr {
            tokio::io::copy(rest, &mut tokio::io::sink()).await?;
        }
        Ok(kept)
    };
    // Past the limit the pipe is closed, which ends the program.
    let output = tokio::try_join!(child.wait(), read_most(stdout, MAX_BYTES + 1), complaint)?;
    group.release();
    Ok(output)
}

async fn read_most(pipe: Option<impl AsyncRead + Unpin>, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(most).read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}
