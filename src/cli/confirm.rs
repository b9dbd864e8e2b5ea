//! Shows a prepared plan, gets the go-ahead, applies it and reports.

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};

use crate::model::{Plan, Severity, State, Status};
use crate::{Approval, Engine, Error, Prepared, Report, Result, render};

use super::args::Format;
use super::exit::Exit;
use super::output::{Output, tell};
use super::signals;

/// `given` is what the flags have approved; with none, the person is asked.
pub async fn apply(
    engine: &Engine,
    prepared: Prepared,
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
    let (prepared, approval) = match given {
        Some(approval) => (prepared, approval),
        // It writes nothing, and tells the journal that a person has seen the sync's warnings.
        None if !plan.has_changes() => (prepared, Approval::ReadyOnly),
        None if is_asking => {
            // A prompt can stay open for days, so it holds no lock.
            let plan = prepared.into_plan();
            let approval = ask(&plan, has_ready_changes, output);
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
    if approval != Approval::AlsoHeld && !is_asking {
        output.holds(&outcome.plan);
    }
    Ok(exit)
}

/// Takes the lock again, and tells why any sync can no longer be applied.
async fn prepare_again(engine: &Engine, plan: Plan, output: &Output) -> Result<Prepared> {
    let shown: HashMap<String, Status> =
        plan.syncs.iter().map(|sync| (sync.name.clone(), sync.status)).collect();
    let prepared = engine.prepare_saved(plan).await?;
    for sync in
        prepared.plan().syncs.iter().filter(|sync| shown.get(&sync.name) < Some(&sync.status))
    {
        for problem in sync
            .problems
            .iter()
            .filter(|problem| problem.severity.holds() || problem.severity == Severity::Error)
        {
            output.progress.clear();
            tell(&render::problem(Some(&sync.name), problem.severity, &problem.detail));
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
    Ok(Exit::of_report(report, approval))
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
