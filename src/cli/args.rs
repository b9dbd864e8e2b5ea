//! The command line's grammar and help.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};

const DEFAULT_CONFIG: &str = "sync.yaml";
const HELP_FOOTER: &str = "\
Examples:
  rowplan init --demo   try it, with no account
  rowplan plan
  rowplan apply
  rowplan revert last

Exit codes:
  0  done
  1  error, bad usage or a blocked plan
  2  changes are pending (only with --detailed-exitcode)
  3  waits for a person: a held plan or a paused sync
  4  partly applied";

/// Makes an Airtable table or a Socrata dataset match a source. Shows what would change first, and can take a run back.
#[derive(Debug, Parser)]
#[command(name = "rowplan", version, after_help = HELP_FOOTER)]
pub struct Cli {
    #[command(flatten)]
    pub common: Common,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Common {
    /// The config file
    #[arg(short, long, global = true, value_name = "FILE", default_value = DEFAULT_CONFIG)]
    pub config: PathBuf,
    /// The folder of the journal [default: .rowplan beside the config]
    #[arg(long, global = true, value_name = "DIR")]
    pub state: Option<PathBuf>,
    /// Work on this sync only; can be repeated [default: all]
    #[arg(long = "sync", global = true, value_name = "NAME")]
    pub syncs: Vec<String>,
    /// How results are printed
    #[arg(long, global = true, value_enum, default_value_t = Format::Table)]
    pub format: Format,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// For a terminal
    Table,
    /// For a script
    Json,
    /// For a pull-request comment
    Markdown,
    /// One page, for a browser
    Html,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Write a config from a source and a table. Asks for what is not given
    #[command(after_help = examples(&["init", "init --demo", "init --source items.csv --table https://airtable.com/appXXXXXXXXXXXXXX/tblXXXXXXXXXXXXXX"]))]
    Init(Init),
    /// Test the config, credentials, source and mapping, and list every problem. Writes nothing
    #[command(after_help = examples(&["check", "check --sync items --format json"]))]
    Check,
    /// Show what would change, and store the plan under an id. Writes to no table
    #[command(after_help = examples(&["plan", "plan --format html > plan.html", "plan --out plan.json --detailed-exitcode"]))]
    Plan {
        /// Also write the plan to this file
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
        /// Exit with 2 if there are changes, and with 3 if they are held
        #[arg(long)]
        detailed_exitcode: bool,
        #[command(flatten)]
        read_args: ReadArgs,
    },
    /// Show a plan, ask, and apply it
    #[command(after_help = examples(&["apply", "apply plan.json --yes", "apply 3f9c2a71d0 --approve"]))]
    Apply {
        /// A plan's id or file [default: plan now]
        plan: Option<String>,
        /// Do not ask. A plan that a guardrail holds is still not applied
        #[arg(short, long)]
        yes: bool,
        /// Apply the named plan without asking, even if a guardrail holds it
        #[arg(long, requires = "plan")]
        approve: bool,
        #[command(flatten)]
        read_args: ReadArgs,
    },
    /// One unattended pass: apply what is routine, hold what is not, and alert
    #[command(after_help = examples(&["run", "run --sync items --format json"]))]
    Run {
        #[command(flatten)]
        read_args: ReadArgs,
    },
    /// Run unattended passes on each sync's `schedule`, until stopped
    #[command(after_help = examples(&["schedule --format json"]))]
    Schedule,
    /// Show each sync's health, and what waits for a person
    #[command(after_help = examples(&["status"]))]
    Status,
    /// Stop the unattended runs of the syncs
    #[command(after_help = examples(&["pause --sync items"]))]
    Pause,
    /// Start the unattended runs of the syncs again
    #[command(after_help = examples(&["resume --sync items"]))]
    Resume,
    /// Plan the inverse of a run, show it, ask, and apply it
    #[command(after_help = examples(&["revert last", "revert r5d1c09e2a --yes --force"]))]
    Revert {
        /// A run's id, or `last` for the last run that wrote
        run: String,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
        /// Also undo what people have edited since the run
        #[arg(long)]
        force: bool,
    },
    /// List past runs, newest first
    #[command(after_help = examples(&["history --limit 10"]))]
    History {
        /// List at most N runs [default: 50 in a table, all in JSON]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Show one plan or run, row by row
    #[command(after_help = examples(&["show last", "show last --format html > run.html"]))]
    Show {
        /// A plan's id or file, a run's id, or `last`
        id: String,
    },
    /// Remove old runs, and the files saved for them, from the journal. They can no longer be reverted
    #[command(after_help = examples(&["prune --older-than 90d"]))]
    Prune {
        /// The age, such as 90d or 12h
        #[arg(long, value_name = "AGE", value_parser = parse_age)]
        older_than: Duration,
    },
    /// Work with the base that the config's `sandbox` names
    #[command(subcommand)]
    #[command(after_help = examples(&["sandbox show", "sandbox serve --port 8080"]))]
    Sandbox(SandboxCommand),
    /// Print the config's JSON Schema, for completion in an editor
    #[command(after_help = examples(&["schema > rowplan.schema.json"]))]
    Schema,
    /// Print a shell's completions
    #[command(after_help = examples(&["completions bash > ~/.local/share/bash-completion/completions/rowplan", "completions fish > ~/.config/fish/completions/rowplan.fish"]))]
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    #[command(after_help = examples(&["man > rowplan.1"]))]
    Man,
}

#[derive(Debug, Args)]
pub struct Init {
    /// Write the example with its data, which needs no account
    #[arg(long, conflicts_with_all = ["source", "table"])]
    pub demo: bool,
    /// The file or URL that has the rows
    #[arg(long, value_name = "FILE|URL")]
    pub source: Option<String>,
    /// A setting of the source, such as 'sheet: Prices' or 'encoding: windows-1252'
    #[arg(long, value_name = "SETTING")]
    pub with: Vec<String>,
    /// The table's or dataset's address, from the browser; with --base, its name
    #[arg(long, value_name = "ADDRESS")]
    pub table: Option<String>,
    /// The id of the table's base
    #[arg(long, visible_alias = "base-id", value_name = "ID")]
    pub base: Option<String>,
    /// A field that identifies a record; up to 3 times [default: proposed]
    #[arg(long, value_name = "FIELD")]
    pub key: Vec<String>,
    /// The format of dates that can be read in two ways, such as %d/%m/%Y
    #[arg(long, value_name = "FORMAT")]
    pub date_format: Option<String>,
    /// A server to use instead of Airtable's
    #[arg(long, value_name = "URL")]
    pub api_base_url: Option<String>,
    /// A base file to stand in for the real service
    #[arg(long, value_name = "FILE")]
    pub sandbox: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, Args)]
pub struct ReadArgs {
    /// Read whole tables, even if the change feed makes that unnecessary
    #[arg(long)]
    pub refresh: bool,
}

#[derive(Debug, Subcommand)]
pub enum SandboxCommand {
    /// Serve the base to other clients on loopback, and print its address
    #[command(after_help = examples(&["sandbox serve --port 8080 --latency-ms 250"]))]
    Serve(Serve),
    /// Print the base's tables
    #[command(after_help = examples(&["sandbox show --format json"]))]
    Show,
}

#[derive(Debug, Args)]
pub struct Serve {
    /// The port [default: any free one]
    #[arg(long)]
    pub port: Option<u16>,
    /// How long each call takes
    #[arg(long, value_name = "MS", default_value_t = 0)]
    pub latency_ms: u32,
    /// Calls allowed a second; 0 is no limit
    #[arg(long, value_name = "N", default_value_t = 5)]
    pub rate_limit: usize,
    /// The most records in one create
    #[arg(long, value_name = "N", default_value_t = 25)]
    pub max_creates: usize,
    /// How many reads of a Socrata dataset after each write are stale
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub stale_reads: u64,
}

impl Common {
    /// The start of a command that finds the same config and journal.
    pub fn program(&self) -> String {
        let mut command = "rowplan".to_owned();
        let mut add_flag = |flag: &str, value: &str| {
            command += &format!(" {flag} {}", shlex::try_quote(value).unwrap_or_default());
        };
        if self.config.as_os_str() != DEFAULT_CONFIG {
            add_flag("-c", &self.config.to_string_lossy());
        }
        if let Some(state) = &self.state {
            add_flag("--state", &state.to_string_lossy());
        }
        for name in &self.syncs {
            add_flag("--sync", name);
        }
        command
    }
}

fn parse_age(text: &str) -> Result<Duration, &'static str> {
    crate::text::parse_span(text).ok_or("write it in weeks, days or hours, as 90d")
}

fn examples(lines: &[&str]) -> String {
    lines.iter().fold("Examples:".to_owned(), |text, line| format!("{text}\n  rowplan {line}"))
}
