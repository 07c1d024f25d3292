//! The `upcaster` command. Each subcommand parses its arguments, calls the library and prints.

mod build;
mod completions;
mod downgrade;
mod history;
mod init;
mod inspect;
mod migrate;
mod new;
mod options;
mod pipe;
mod plan;
mod prune;
mod rollback;
mod show;
mod stamp;
mod status;
mod terminal;
mod test;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use upcaster::{Error, ErrorKind, Migrator, Result};

use crate::show::{PLAIN, Text};
use crate::terminal::Terminal;

/// Migrates stored records through sandboxed WebAssembly plugins, all or nothing.
#[derive(Parser)]
#[command(after_help = AFTER_HELP, arg_required_else_help = true)]
// So that help fits 80 columns.
#[command(mut_subcommands = |command| command.next_line_help(true))]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,

    /// The project file
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        default_value = "upcaster.toml"
    )]
    config: PathBuf,

    /// Print the result, or the error, as JSON
    #[arg(long, global = true)]
    json: bool,

    /// Print the versions to quote in a bug report
    #[arg(long, short = 'V')]
    version: bool,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Init),
    Status(status::Status),
    Plan(plan::Plan),
    Migrate(migrate::Migrate),
    Downgrade(downgrade::Downgrade),
    Stamp(stamp::Stamp),
    History(history::History),
    Rollback(rollback::Rollback),
    Prune(prune::Prune),
    Pipe(pipe::Pipe),
    New(new::New),
    Build(build::Build),
    Test(test::Test),
    Inspect(inspect::Inspect),
    Completions(completions::Completions),
}

const AFTER_HELP: &str = "\
Start with `upcaster init PATH`, which says what to do next.

Exit status:
  0  done, or nothing to do
  1  the run failed, and no record changed
  2  wrong usage or project file
  3  refused before any write
  4  partly done; run again to finish";

/// The exit statuses, as the help lists them.
#[derive(Clone, Copy)]
enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Refused = 3,
    PartlyDone = 4,
}

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        match error.kind() {
            ErrorKind::Usage(_) => Self::Usage,
            ErrorKind::PartlyDone { .. } | ErrorKind::LeftBehind(_) => Self::PartlyDone,
            _ if error.is_refusal() => Self::Refused,
            _ => Self::Failed,
        }
    }
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let terminal = &mut Terminal::new(arguments.config, arguments.json);
    let result = match arguments.command.filter(|_| !arguments.version) {
        Some(command) => run(command, terminal),
        None if arguments.version => about(terminal),
        None => Err(ErrorKind::Usage("name a command; `upcaster --help` lists them".into()).into()),
    };
    let exit = result.unwrap_or_else(|error| {
        terminal.fail(&error);
        Exit::from(&error)
    });
    ExitCode::from(exit as u8)
}

fn run(command: Command, terminal: &mut Terminal) -> Result<Exit> {
    match command {
        Command::Init(command) => command.run(terminal),
        Command::Status(command) => command.run(terminal),
        Command::Plan(command) => command.run(terminal),
        Command::Migrate(command) => command.run(terminal),
        Command::Downgrade(command) => command.run(terminal),
        Command::Stamp(command) => command.run(terminal),
        Command::History(command) => command.run(terminal),
        Command::Rollback(command) => command.run(terminal),
        Command::Prune(command) => command.run(terminal),
        Command::Pipe(command) => command.run(terminal),
        Command::New(command) => command.run(terminal),
        Command::Build(command) => command.run(terminal),
        Command::Test(command) => command.run(terminal),
        Command::Inspect(command) => command.run(terminal),
        Command::Completions(command) => Ok(command.run()),
    }
}

/// The project's plugins count if they load. A bug report may be about their not loading.
fn about(terminal: &Terminal) -> Result<Exit> {
    let about = (terminal
        .project()
        .and_then(|project| Ok(project.migrator()?.about())))
    .or_else(|_| Migrator::builder().build().map(|bare| bare.about()))?;
    terminal.result(&about, || Text::one(PLAIN, &about));
    Ok(Exit::Done)
}
