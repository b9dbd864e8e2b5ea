//! The `command` source: runs a program, and reads its standard output.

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
use super::http::indicators;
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

/// How many bytes of a program's standard error are kept.
const MAX_STDERR_BYTES: u64 = 1 << 20;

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
        /// The program's working directory.
        #[serde(skip)]
        folder: PathBuf,
        /// The environment variables that the program does not inherit.
        #[serde(skip)]
        hidden_variables: Vec<&'static str>,
    }
}

#[async_trait]
impl Source for Settings {
    fn prepare(&mut self, context: &SourceContext<'_>) {
        self.folder = context.folder.to_owned();
        self.hidden_variables = context.credential_variables.to_vec();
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
        indicators::check_output(&document)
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
        let command_line = substitution.arguments(&self.settings.run)?;
        let _permit = self.limiter.permit(self.settings.request_interval).await?;
        within_deadline(self.settings.deadline(), run(self.settings, &command_line, self.secrets))
            .await
            .map(Some)
    }

    fn secrets(&self) -> Secrets {
        self.secrets.clone()
    }
}

/// `words` are the program and its arguments.
async fn run(settings: &Settings, command_line: &[String], secrets: &Secrets) -> Result<Document> {
    let (program, arguments) =
        command_line.split_first().ok_or_else(|| Error::new("`run` is empty"))?;
    let name = format!("the command `{}`", secrets.redact(program));
    let finished = within_timeout(settings.timeout, output(settings, program, arguments)).await;
    let Some(result) = finished else {
        return Err(
            Error::new(format!("{name} took too long")).hint("raise `source.command.timeout_ms`")
        );
    };
    let (status, bytes, stderr) = result.map_err(|cause| {
        Error::new(format!("cannot run {name}: {cause}")).hint(
            "check `source.command.run`: there is no shell, so each argument is an item of its own",
        )
    })?;
    check_bytes(bytes.len()).map_err(|error| error.within(&name))?;
    if !status.success() {
        let stderr = secrets.redact(&String::from_utf8_lossy(&stderr));
        let mut lines: Vec<&str> =
            stderr.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let last_lines = lines.split_off(lines.len().saturating_sub(3)).join(" / ");
        let detail = if last_lines.is_empty() {
            String::new()
        } else {
            format!(": {}", clip(&last_lines, 400))
        };
        return Err(Error::new(format!("{name} failed ({status}){detail}"))
            .hint("run it by hand to see why"));
    }
    Ok(Document { name, bytes: bytes.into(), layout: settings.layout() })
}

/// Runs the program to its end. Returns its status, its standard output and the start of its
/// standard error.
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
    for credential in &settings.hidden_variables {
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
    let stdout = child.stdout.take();
    let mut stderr = child.stderr.take();
    let read_stderr = async {
        let kept = read_up_to(stderr.as_mut(), MAX_STDERR_BYTES).await?;
        // The rest is read and discarded, because a full pipe would block the program.
        if let Some(rest) = &mut stderr {
            tokio::io::copy(rest, &mut tokio::io::sink()).await?;
        }
        Ok(kept)
    };
    // Once the output passes the limit, its pipe is closed, which ends the program.
    let output = tokio::try_join!(child.wait(), read_up_to(stdout, MAX_BYTES + 1), read_stderr)?;
    group.release();
    Ok(output)
}

async fn read_up_to(pipe: Option<impl AsyncRead + Unpin>, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(limit).read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}
