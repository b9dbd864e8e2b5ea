//! The `init` command. At a terminal, it prompts for whatever the flags have not given.

use std::io::{self, IsTerminal};
use std::path::Path;

use super::args::Init;
use super::confirm::prompt;
use super::exit::Exit;
use super::output::Output;
use super::stderr::tell;
use crate::init::{self, Proposal, Request};
use crate::model::Severity;
use crate::render::{self, safe};
use crate::text::{clip, list};
use crate::{Error, Options, Result};

pub async fn init(args: Init, options: &Options, output: &Output) -> Result<Exit> {
    init::refuse_existing(&options.config)?;
    let (files, notes) = if args.demo {
        (init::demo(&options.config)?, Vec::new())
    } else {
        let proposal = propose(args, options, output).await?;
        let mut notes =
            vec![format!("rows are matched to records by {}", list(proposal.key.iter().flatten()))];
        notes.extend(proposal.notes.iter().cloned());
        for line in &proposal.lines {
            if let Some((setting, _)) = &line.choices {
                notes.push(format!("{} reads two ways, so no plan is made until you set its `{setting}` in the config", line.field));
            }
        }
        (init::save(&proposal, &options.config)?, notes)
    };
    let files: Vec<String> = files.iter().map(|path| path.display().to_string()).collect();
    output.result(&serde_json::json!({ "files": files, "notes": notes }), |_| {
        safe(&format!("Wrote {}.", files.join(", ")))
    })?;
    for note in &notes {
        tell(&render::problem(None, Severity::Note, &Error::new(note)));
    }
    tell(&format!("Next: `{} plan` shows what would change.", output.layout.program));
    Ok(Exit::Done)
}

async fn propose(args: Init, options: &Options, output: &Output) -> Result<Proposal> {
    let can_prompt = io::stdin().is_terminal();
    let require = |value: Option<String>, flag: &str, question: &str| {
        if let Some(value) = value {
            return Ok(value);
        }
        if can_prompt {
            let typed = prompt(question).trim_matches(['\'', '"']).to_owned();
            if !typed.is_empty() {
                return Ok(typed);
            }
        }
        let hint = "give `--source FILE` and `--table ADDRESS`, or try the example with `--demo`";
        Err(Error::new(format!("`init` needs `{flag}`")).hint(hint))
    };
    let source = require(args.source, "--source", "The file or URL that has the rows:")?;
    let table = require(args.table, "--table", "The table's address, from the browser:")?;
    let mut request = Request::new(
        &source,
        &table,
        args.base.as_deref(),
        args.sandbox.as_deref(),
        &options.config,
    )?;
    let prompts_for_key = can_prompt && args.key.is_empty();
    request.key = args.key;
    request.date_format = args.date_format;
    request.api_base_url = args.api_base_url;
    request.source_settings = args.with;
    let missing_secrets = request.missing_secrets(&options.config)?;
    if can_prompt {
        prompt_for_secrets(&missing_secrets, &options.config)?;
    }
    let mut proposal = init::propose(request, options).await?;
    output.progress.clear();
    if prompts_for_key {
        prompt_for_key(&mut proposal);
    }
    if can_prompt {
        prompt_for_formats(&mut proposal);
    }
    Ok(proposal)
}

/// Saves each secret that the user types in `.env`. A secret that is left blank is skipped.
fn prompt_for_secrets(names: &[&str], config: &Path) -> Result<()> {
    for name in names {
        let secret =
            rpassword::prompt_password(format!("{name}, to be kept in .env (it is not shown): "))
                .unwrap_or_default();
        if !secret.trim().is_empty() {
            init::keep_secret(config, name, &secret)?;
        }
    }
    Ok(())
}

/// Prompts until the user names valid key fields, or keeps the proposal by typing nothing.
fn prompt_for_key(proposal: &mut Proposal) {
    if let Err(error) = &proposal.key {
        tell(&render::problem(None, Severity::Note, &Error::new(&error.message)));
    }
    let proposed = proposal.key.as_deref().unwrap_or_default().join(", ");
    loop {
        let typed = prompt(&safe(&format!("The fields that identify a record [{proposed}]:")));
        if typed.is_empty() {
            return;
        }
        match typed.split(',').map(|name| proposal.key_field(name.trim())).collect() {
            Ok(key) => {
                proposal.key = Ok(key);
                return;
            }
            Err(error) => tell(&render::error(None, &error)),
        }
    }
}

/// Offers a numbered menu for each column whose format is ambiguous. Any input other than one of the
/// numbers leaves the format unresolved.
fn prompt_for_formats(proposal: &mut Proposal) {
    for line in &mut proposal.lines {
        let Some((setting, values)) = line.choices.clone() else { continue };
        let menu: Vec<String> =
            values.iter().zip(1..).map(|(value, number)| format!("{number} for {value}")).collect();
        let typed = prompt(&safe(&format!(
            "{} holds `{}`. Its {setting} is ({}):",
            line.column,
            clip(&line.example, 30),
            menu.join(", ")
        )));
        if let Some(value) =
            typed.parse::<usize>().ok().and_then(|number| values.get(number.checked_sub(1)?))
        {
            line.setting = Some((setting, value.clone()));
            line.choices = None;
        }
    }
}
