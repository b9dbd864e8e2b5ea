//! Shows a prepared plan, gets the go-ahead, applies it and reports.

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};

use crate::model::{Plan, Severity, State, Status};
use crate::{Approval, Engine, Error, Prepared, Report, Result, render};

use super::args::Format;
use super::exit::Exit;
use super::output::Output;
use super::signals;
use super::stderr::tell;

/// `preapproved` is the approval that `--yes` or `--approve` gave. Without one, the user is prompted.
pub async fn apply(
    engine: &Engine,
    prepared: Prepared,
    preapproved: Option<Approval>,
    output: &Output,
) -> Result<Exit> {
    let plan = prepared.plan();
    let is_prompting = preapproved.is_none() && plan.has_changes() && io::stdin().is_terminal();
    match output.format {
        Format::Table => output.text(&render::plan(plan, &output.layout))?,
        _ if is_prompting => {
            output.progress.clear();
            tell(&render::plan(plan, &output.layout));
        }
        _ => {}
    }
    output.errors(plan);

    let has_ready_changes =
        plan.syncs.iter().any(|sync| sync.status == Status::Ready && sync.has_changes());
    let (prepared, approval) = match preapproved {
        Some(approval) => (prepared, approval),
        // Applying an empty plan writes to no table, but records in the journal that a person has seen the sync's warnings.
        None if !plan.has_changes() => (prepared, Approval::ReadyOnly),
        None if is_prompting => {
            // A prompt can stay open for days, so the lock is released first.
            let plan = prepared.into_plan();
            let approval = prompt_for_approval(&plan, has_ready_changes, output);
            if approval == Approval::Nothing {
                return report(engine, &Report { run: None, error: None, plan }, approval, output);
            }
            (prepare_again(engine, plan, output).await?, approval)
        }
        None => {
            if has_ready_changes {
                let hint = format!(
                    "add `--yes`, or apply this very plan with `{} apply {} --yes`",
                    output.layout.program, plan.id
                );
                tell(&render::error(
                    None,
                    &Error::new("there is no terminal to ask on, so nothing was written")
                        .hint(hint),
                ));
            }
            (prepared, Approval::Nothing)
        }
    };
    let outcome = prepared.apply_until(approval, signals::interrupted(output)).await?;
    let exit = report(engine, &outcome, approval, output)?;
    if approval != Approval::AlsoHeld && !is_prompting {
        output.holds(&outcome.plan);
    }
    Ok(exit)
}

/// Takes the lock again, and tells why any sync can no longer be applied.
async fn prepare_again(engine: &Engine, plan: Plan, output: &Output) -> Result<Prepared> {
    let shown: HashMap<String, Status> =
        plan.syncs.iter().map(|sync| (sync.name.clone(), sync.status)).collect();
    let prepared = engine.prepare_saved(plan).await?;
    for sync in &prepared.plan().syncs {
        let is_worse_than_shown = shown.get(&sync.name) < Some(&sync.status);
        if !is_worse_than_shown {
            continue;
        }
        for problem in &sync.problems {
            if problem.severity.holds() || problem.severity == Severity::Error {
                output.progress.clear();
                tell(&render::problem(Some(&sync.name), problem.severity, &problem.detail));
            }
        }
    }
    Ok(prepared)
}

fn report(engine: &Engine, report: &Report, approval: Approval, output: &Output) -> Result<Exit> {
    match (output.format, &report.run) {
        (Format::Table | Format::Json, run) => output.result(&report, |layout| {
            run.as_ref().map(|run| render::outcome(run, layout)).unwrap_or_default()
        })?,
        (_, Some(run)) => output.run(&engine.find_run(run.id.as_str(), &State::ALL)?)?,
        (_, None) => output.plan(&report.plan)?,
    }
    for sync in report.run.iter().flat_map(|run| &run.syncs) {
        match &sync.error {
            Some(error) if sync.summary.is_complete() => {
                tell(&render::recovered(&sync.name, error))
            }
            Some(error) => tell(&render::error(Some(&sync.name), error)),
            None => {}
        }
    }
    if let Some(error) = &report.error {
        tell(&render::error(None, error));
    }
    Ok(Exit::of_report(report, approval))
}

fn prompt_for_approval(plan: &Plan, has_ready_changes: bool, output: &Output) -> Approval {
    output.holds(plan);
    let approval = if plan.any_is(Status::Held)
        && prompt("To apply what is held, type `approve`:").eq_ignore_ascii_case("approve")
    {
        Approval::AlsoHeld
    } else if has_ready_changes {
        let question = if plan.any_is(Status::Held) {
            "Apply what is not held? [y/N]"
        } else {
            "Apply? [y/N]"
        };
        if matches!(prompt(question).to_lowercase().as_str(), "y" | "yes") {
            Approval::ReadyOnly
        } else {
            Approval::Nothing
        }
    } else {
        Approval::Nothing
    };
    if approval == Approval::Nothing {
        tell("Nothing was written.");
    }
    approval
}

/// Prints `question` and returns the line that the user types, trimmed. If stdin cannot be read, the
/// result is empty.
pub fn prompt(question: &str) -> String {
    let _ = write!(io::stderr(), "{question} ");
    io::stdin().lines().next().and_then(Result::ok).unwrap_or_default().trim().to_owned()
}
