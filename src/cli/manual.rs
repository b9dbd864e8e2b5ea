//! What is generated from the command line's grammar: completions and the manual page.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use super::args::Cli;

pub fn completions(shell: Shell, out: &mut impl Write) -> io::Result<()> {
    // The generator panics on a closed pipe, so it writes to a buffer first.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "rowplan", &mut script);
    out.write_all(&script)
}

/// One page for all commands, each with its own options and examples.
pub fn man(out: &mut impl Write) -> io::Result<()> {
    let program = Cli::command();
    let page = Man::new(program.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    page.render_options_section(out)?;
    let mut roff = Roff::new();
    let mut verbatim = |kind: &str, title: &str, text: String| {
        roff.control(kind, [title]).control("nf", []);
        for line in text.lines() {
            roff.text([roman(line)]);
        }
        roff.control("fi", []);
    };
    verbatim("SH", "COMMANDS", String::new());
    let mut commands = Vec::new();
    for command in program.get_subcommands() {
        commands.push((command.get_name().to_owned(), command.clone()));
        for nested in command.get_subcommands() {
            commands
                .push((format!("{} {}", command.get_name(), nested.get_name()), nested.clone()));
        }
    }
    for (name, command) in commands {
        let help = command
            .bin_name(format!("rowplan {name}"))
            .disable_help_flag(true)
            .term_width(72)
            .render_help();
        verbatim("SS", &name, help.to_string());
    }
    verbatim("SH", "NOTES", program.get_after_help().map(ToString::to_string).unwrap_or_default());
    roff.to_writer(out)
}
