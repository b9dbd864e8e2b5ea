//! Arguments, prompts, progress bars and exit codes.

mod args;
mod confirm;
mod exit;
mod init;
mod manual;
mod output;
mod progress;
mod signals;
mod stderr;
mod unattended;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;

use crate::model::{Events, Plan, Severity, Status};
use crate::{
    Approval, Engine, Error, Options, Result, Stored, config, connectors, render, sandbox,
};
use args::{Cli, Command, Format, SandboxCommand, Serve};
use exit::Exit;
use output::Output;
use stderr::tell;

pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        // clap's own code for bad usage is 2, which here means that changes are pending.
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { Exit::Failed } else { Exit::Done }.into();
        }
    };
    let mut output = Output::new(&cli.common);
    let runtime = tokio::runtime::Runtime::new()
        .map_err(|cause| Error::new(format!("cannot start: {cause}")));
    let exit = runtime.and_then(|runtime| {
        let exit = runtime.block_on(execute(cli, &mut output));
        // A DNS lookup cannot be cancelled, and must not keep the process alive.
        runtime.shutdown_background();
        exit
    });
    let exit = exit.unwrap_or_else(|error| {
        output.progress.clear();
        tell(&render::error(None, &error));
        Exit::Failed
    });
    exit.into()
}

async fn execute(Cli { common, command }: Cli, output: &mut Output) -> Result<Exit> {
    signals::handle();
    let progress = Arc::clone(&output.progress);
    let events: Events = Arc::new(move |event| progress.show(event));
    let options = |refresh| Options {
        state: common.state.clone(),
        syncs: common.syncs.clone(),
        events: Arc::clone(&events),
        refresh,
        ..Options::new(&common.config)
    };
    let open = || Engine::open(options(false));
    match command {
        Command::Init(args) => return init::init(args, &options(false), output).await,
        Command::Check => return check(options(false), output).await,
        Command::Plan { out, detailed_exitcode, read_args } => {
            let engine = Engine::open(options(read_args.refresh))?;
            let plan = engine.plan().await?;
            if let Some(path) = out {
                engine.save_plan(&plan, &path)?;
            }
            show_plan(&plan, output)?;
            if output.format == Format::Table && plan.has_changes() && !plan.any_is(Status::Held) {
                tell(&format!("To apply it: `{} apply {}`", output.layout.program, plan.id));
            }
            return Ok(Exit::of_plan(&plan, detailed_exitcode));
        }
        Command::Apply { plan, yes, approve, read_args } => {
            let engine = Engine::open(options(read_args.refresh))?;
            let prepared = match plan {
                Some(name) => engine.prepare_saved(engine.load_plan(&name)?).await?,
                None => engine.prepare().await?,
            };
            let preapproved = if approve {
                Some(Approval::AlsoHeld)
            } else if yes {
                Some(Approval::ReadyOnly)
            } else {
                None
            };
            return confirm::apply(&engine, prepared, preapproved, output).await;
        }
        Command::Revert { run, yes, force } => {
            let engine = open()?;
            let prepared = engine.prepare_revert(&run, force).await?;
            let exit =
                confirm::apply(&engine, prepared, yes.then_some(Approval::ReadyOnly), output)
                    .await?;
            unattended::tell_pauses(&engine);
            return Ok(exit);
        }
        Command::Run { read_args } => {
            return unattended::run(options(read_args.refresh), output).await;
        }
        Command::Schedule => return unattended::schedule(options(false), output).await,
        Command::Status => return unattended::status(&open()?, output),
        Command::Pause => return unattended::print_switched("Paused", &open()?.pause()?, output),
        Command::Resume => {
            return unattended::print_switched("Resumed", &open()?.resume()?, output);
        }
        Command::History { limit } => history(&open()?, limit, output)?,
        Command::Prune { older_than } => {
            let pruned = open()?.prune(older_than)?;
            output.result(&pruned, |_| render::pruned(&pruned))?;
        }
        Command::Show { id } => {
            output.layout.full = true;
            match open()?.show(&id)? {
                Stored::Plan(plan) => show_plan(&plan, output)?,
                Stored::Run(run) => output.run(&run)?,
            }
        }
        Command::Sandbox(SandboxCommand::Serve(serve)) => {
            serve_sandbox(&open()?, serve, output).await?
        }
        Command::Sandbox(SandboxCommand::Show) => {
            let tables =
                open()?.workspace.start_sandbox(sandbox::Options::default()).await?.tables()?;
            output.result(&tables, |layout| render::sandbox_tables(&tables, layout))?;
        }
        Command::Schema => {
            output.stream(|out| render::json(out, &config::json_schema(&connectors::built_in())))?
        }
        Command::Completions { shell } => output.stream(|out| manual::completions(shell, out))?,
        Command::Man => output.stream(|out| manual::man(out))?,
    }
    Ok(Exit::Done)
}

fn show_plan(plan: &Plan, output: &Output) -> Result<()> {
    output.plan(plan)?;
    output.errors(plan);
    output.holds(plan);
    Ok(())
}

fn history(engine: &Engine, limit: Option<usize>, output: &Output) -> Result<()> {
    let max_runs = limit.unwrap_or(if output.format == Format::Json { usize::MAX } else { 50 });
    let runs = engine.history(max_runs)?;
    output.result(&runs, |layout| render::history(&runs, layout))?;
    if limit.is_none() && runs.len() == max_runs {
        tell(&format!("These are the newest {max_runs}; `--limit N` lists more."));
    }
    Ok(())
}

async fn serve_sandbox(engine: &Engine, serve: Serve, output: &Output) -> Result<()> {
    let options = sandbox::Options {
        port: serve.port.unwrap_or(0),
        latency: Duration::from_millis(serve.latency_ms.into()),
        rate_limit: Some(serve.rate_limit).filter(|calls| *calls > 0),
        max_creates: serve.max_creates,
        stale_reads: serve.stale_reads,
        ..sandbox::Options::default()
    };
    let sandbox = engine.workspace.start_sandbox(options).await?;
    output.text(&sandbox.url())?;
    tell("Serving the sandbox to any token. Ctrl-C stops it.");
    std::future::pending().await
}

async fn check(options: Options, output: &Output) -> Result<Exit> {
    let findings = Engine::check(options).await?;
    let problems: Vec<_> =
        findings.iter().map(|finding| (finding.sync.as_deref(), &finding.problem)).collect();
    output.result(&findings, |layout| render::findings(&problems, layout))?;
    let has_failed = problems
        .iter()
        .any(|(_, problem)| matches!(problem.severity, Severity::Error | Severity::Invalid));
    Ok(if has_failed { Exit::Failed } else { Exit::Done })
}
