//! A program's output.

mod process_group;

use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use async_trait::async_trait;
use indexmap::IndexMap;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::deadline::{deadline_of, within_timeout};
use super::http::signs;
use super::source::LookupClient;
use super::substitution::{Substitution, record_fields_in};
use super::{ReadContext, Source, SourceContext, SourceData, within_deadline};
use crate::error::{Error, Result};
use crate::formats::Document;
use crate::formats::builder::{MAX_BYTES, check_bytes};
use crate::formats::layout::with_layout;
use crate::http::Limiter;
use crate::secrets::Secrets;
use crate::settings::shapes::{millis, names, some_deadline, some_millis};
use crate::settings::{ConfigPath, SourceInfo};
use crate::text::clip;
use process_group::ProcessGroup;

pub use process_group::kill_all_commands;

/// How much of a program's complaints is kept.
const MAX_COMPLAINT: u64 = 1 << 20;

with_layout! {
    #[derive(Debug, Deserialize, schemars::JsonSchema)]
    #[serde(deny_unknown_fields, expecting = "settings, such as {run: [program, argument]}")]
    #[schemars(rename = "Command")]
    pub struct Settings {
        /// The program, then its arguments.
        #[serde(deserialize_with = "names")]
        #[schemars(with = "crate::settings::shapes::Names")]
        run: Vec<String>,
        #[serde(default)]
        #[schemars(with = "IndexMap<String, String>")]
        env: IndexMap<String, SecretString>,
        #[serde(rename = "timeout_ms", default, deserialize_with = "some_millis")]
        #[schemars(with = "u32")]
        timeout: Option<Duration>,
        #[serde(default, deserialize_with = "some_deadline")]
        #[schemars(with = "String")]
        deadline: Option<Duration>,
        #[serde(rename = "request_interval_ms", default, deserialize_with = "millis")]
        #[schemars(with = "u32")]
        request_interval: Duration,
        /// Where it runs.
        #[serde(skip)]
        folder: PathBuf,
        /// The environment variables that it does not inherit.
        #[serde(skip)]
        withheld: Vec<&'static str>,
    }
}

#[async_trait]
impl Source for Settings {
    fn prepare(&mut self, context: &SourceContext<'_>) {
        self.folder = context.folder.to_owned();
        self.withheld = context.credential_variables.to_vec();
    }

    fn check(&self, config_path: &ConfigPath) -> Result<()> {
        if self.run.first().is_none_or(|program| program.contains("{{")) {
            let error = config_path.at("run").error("`run` must start with a program");
            return Err(error.hint("write it as [program, argument, argument]"));
        }
        Ok(())
    }

    fn info(&self) -> SourceInfo {
        SourceInfo { record_fields: record_fields_in(&self.run), ..SourceInfo::default() }
    }

    fn deadline(&self) -> Duration {
        deadline_of(self.deadline, self.timeout)
    }

    fn secrets(&self, variables: &[(String, String)]) -> Secrets {
        let mut secrets = Secrets::of_variables(variables);
        for argument in &self.run {
            secrets.note_url(argument);
        }
        for (name, value) in &self.env {
            secrets.note(name, value.expose_secret());
            secrets.note_url(value.expose_secret());
        }
        // The program inherits these, and may quote them when it fails.
        for (name, value) in std::env::vars_os() {
            secrets.note_inherited(&name.to_string_lossy(), &value.to_string_lossy());
        }
        secrets
    }

    async fn read(&self, &ReadContext { secrets, .. }: &ReadContext<'_>) -> Result<SourceData> {
        let document = run(self, &self.run, secrets).await?;
        signs::check_output(&document)
            .map_err(|error| secrets.redact_error(error.within(&document.name)))?;
        Ok(SourceData { secrets: secrets.clone(), ..document.into() })
    }

    fn lookup_client<'a>(
        &'a self,
        context: &ReadContext<'a>,
    ) -> Result<Box<dyn LookupClient + 'a>> {
        Ok(Box::new(CommandLookups {
            settings: self,
            secrets: context.secrets,
            limiter: Limiter::default(),
        }))
    }
}

/// Runs the program once for each record.
struct CommandLookups<'a> {
    settings: &'a Settings,
    secrets: &'a Secrets,
    limiter: Limiter,
}

#[async_trait]
impl LookupClient for CommandLookups<'_> {
    async fn request(&self, substitution: Substitution<'_>) -> Result<Option<Document>> {
        let words = substitution.arguments(&self.settings.run)?;
        let _permit = self.limiter.permit(self.settings.request_interval).await?;
        within_deadline(self.settings.deadline(), run(self.settings, &words, self.secrets))
            .await
            .map(Some)
    }

    fn secrets(&self) -> Secrets {
        self.secrets.clone()
    }
}

/// `words` are the program and its arguments.
async fn run(settings: &Settings, words: &[String], secrets: &Secrets) -> Result<Document> {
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
    settings: &Settings,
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
    for credential in &settings.withheld {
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
