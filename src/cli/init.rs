//! `init`: what the flags leave open is asked at a terminal.

use std::io::{self, IsTerminal};

use super::args::Init;
use super::confirm::answer;
use super::exit::Exit;
use super::output::{Output, tell};
use crate::init::{self, Proposal, Request};
use crate::model::Severity;
use crate::render::{self, safe};
use crate::text::{clip, list};
use crate::{Error, Options, Result};

pub async fn init(given: Init, options: &Options, output: &Output) -> Result<Exit> {
    init::refuse_existing(&options.config)?;
    let (files, notes) = if given.demo {
        (init::demo(&options.config)?, Vec::new())
    } else {
        let proposal = propose(given, options, output).await?;
        let open = proposal.lines.iter().filter_map(|line| {
            Some(format!(
                "{} reads two ways, so no plan is made until you set its `{}` in the config",
                line.field,
                line.choices.as_ref()?.0
            ))
        });
        let key = format!("rows are matched to records by {}", list(proposal.key.iter().flatten()));
        (
            init::save(&proposal, &options.config)?,
            [key].into_iter().chain(proposal.notes.iter().cloned()).chain(open).collect(),
        )
    };
    let files: Vec<String> = files.iter().map(|path| path.display().to_string()).collect();
    output.result(&serde_json::json!({ "files": files, "notes": notes }), |_| {
        safe(&format!("Wrote {}.", files.join(", ")))
    })?;
    notes.iter().for_each(|note| tell(&render::problem(None, Severity::Note, &Error::new(note))));
    tell(&format!("Next: `{} plan` shows what would change.", output.layout.program));
    Ok(Exit::Done)
}

async fn propose(given: Init, options: &Options, output: &Output) -> Result<Proposal> {
    let can_ask = io::stdin().is_terminal();
    let need = |value: Option<String>, flag: &str, question: &str| {
        let typed = || {
            can_ask
                .then(|| answer(question).trim_matches(['\'', '"']).to_owned())
                .filter(|it| !it.is_empty())
        };
        let hint = "give `--source FILE` and `--table ADDRESS`, or try the example with `--demo`";
        value.or_else(typed).ok_or_else(|| Error::new(format!("`init` needs `{flag}`")).hint(hint))
    };
    let source = need(given.source, "--source", "The file or URL that has the rows:")?;
    let table = need(given.table, "--table", "The table's address, from the browser:")?;
    let mut request = Request::new(
        &source,
        &table,
        given.base.as_deref(),
        given.sandbox.as_deref(),
        &options.config,
    )?;
    let asks_key = can_ask && given.key.is_empty();
    (request.key, request.date_format, request.api_base_url) =
        (given.key, given.date_format, given.api_base_url);
    request.source_settings = given.with;
    for name in request.missing_secrets(&options.config)?.into_iter().filter(|_| can_ask) {
        let secret =
            rpassword::prompt_password(format!("{name}, to be kept in .env (it is not shown): "))
                .unwrap_or_default();
        if !secret.trim().is_empty() {
            init::keep_secret(&options.config, name, &secret)?;
        }
    }
    let mut proposal = init::propose(request, options).await?;
    output.progress.clear();
    if let (Err(error), true) = (&proposal.key, asks_key) {
        tell(&render::problem(None, Severity::Note, &Error::new(&error.message)));
    }
    while asks_key
        && let typed = answer(&safe(&format!(
            "The fields that identify a record [{}]:",
            proposal.key.as_deref().unwrap_or_default().join(", ")
        )))
        && !typed.is_empty()
    {
        match typed.split(',').map(|name| proposal.key_field(name.trim())).collect() {
            Ok(key) => {
                proposal.key = Ok(key);
                break;
            }
            Err(error) => tell(&render::error(None, &error)),
        }
    }
    for line in proposal.lines.iter_mut().filter(|_| can_ask) {
        let Some((setting, values)) = line.choices.clone() else { continue };
        let menu: Vec<String> =
            values.iter().zip(1..).map(|(value, number)| format!("{number} for {value}")).collect();
        let typed = answer(&safe(&format!(
            "{} holds `{}`. Its {setting} is ({}):",
            line.column,
            clip(&line.example, 30),
            menu.join(", ")
        )));
        if let Some(value) =
            typed.parse::<usize>().ok().and_then(|number| values.get(number.checked_sub(1)?))
        {
            (line.setting, line.choices) = (Some((setting, value.clone())), None);
        }
    }
    Ok(proposal)
}
