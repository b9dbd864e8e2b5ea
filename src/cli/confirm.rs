//! Shows a prepared plan, gets the go-ahead, applies it and reports.

use std::io::{self, IsTerminal, Write};

use crate::model::{Plan, State, Status};
use crate::{Approval, Engine, Error, Prepared, Result, render};

use super::args::Format;
use super::exit::Exit;
use super::output::{Output, tell};
use super::signals;

/// `given` is what the flags have approved; with none, the person is asked.
pub async fn apply(
    engine: &Engine,
    prepared: Prepared<'_>,
    given: Option<Approval>,
    output: &Output,
) -> Result<Exit> {
    let plan = prepared.plan();
    let is_asking = given.is_none() && plan.has_changes() && io::stdin().is_terminal();
    match output.format {
        Format::Table => output.text(&render::plan(plan, &output.layout))?,
        _ if is_asking => {
            output.progress.clear();
            tell(&render::plan(plan, &output.layout));
        }
        _ => {}
    }
    output.errors(plan);

    let has_ready_changes =
        plan.syncs.iter().any(|sync| sync.status == Status::Ready && sync.has_changes());
    let approval = match given {
        Some(approval) => approval,
        // It writes nothing, and tells the journal that a person has seen the sync's warnings.
        None if !plan.has_changes() => Approval::ReadyOnly,
        None if is_asking => ask(plan, has_ready_changes, output),
        None if has_ready_changes => {
            let hint = format!(
                "add `--yes`, or apply this very plan with `{} apply {} --yes`",
                output.layout.program, plan.id
            );
            tell(&render::error(
                None,
                &Error::new("there is no terminal to ask on, so nothing was written").hint(hint),
            ));
            Approval::Nothing
        }
        None => Approval::Nothing,
    };

    let report = prepared.apply_until(approval, signals::interrupted(output)).await?;
    match (output.format, &report.run) {
        (Format::Table | Format::Json, run) => output.result(&report, |layout| {
            run.as_ref().map(|run| render::outcome(run, layout)).unwrap_or_default()
        })?,
        (_, Some(run)) => output.run(&engine.find_run(run.id.as_str(), &State::ALL)?)?,
        (_, None) => output.plan(&report.plan)?,
    }
    for part in report.run.iter().flat_map(|run| &run.syncs) {
        match &part.error {
            Some(error) if part.summary.is_complete() => {
                tell(&render::recovered(&part.name, error))
            }
            Some(error) => tell(&render::error(Some(&part.name), error)),
            None => {}
        }
    }
    report.error.as_ref().inspect(|error| tell(&render::error(None, error)));
    if approval != Approval::AlsoHeld && !is_asking {
        output.holds(&report.plan);
    }
    Ok(Exit::of_report(&report, approval))
}

fn ask(plan: &Plan, has_ready_changes: bool, output: &Output) -> Approval {
    output.holds(plan);
    let approval = if plan.any_is(Status::Held)
        && answer("To apply what is held, type `approve`:").eq_ignore_ascii_case("approve")
    {
        Approval::AlsoHeld
    } else if has_ready_changes {
        let question = if plan.any_is(Status::Held) {
            "Apply what is not held? [y/N]"
        } else {
            "Apply? [y/N]"
        };
        if matches!(answer(question).to_lowercase().as_str(), "y" | "yes") {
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

/// An answer that cannot be read is blank.
pub fn answer(question: &str) -> String {
    let _ = write!(io::stderr(), "{question} ");
    io::stdin().lines().next().and_then(Result::ok).unwrap_or_default().trim().to_owned()
}
