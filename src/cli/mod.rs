//! The `tracedock` command.

mod admin;
mod login;
mod print;
mod project;
mod read;
mod recording_flags;
mod refused_flag;
mod remote;
mod saved_login;
mod send;
mod signals;
mod targets;

use std::process::{ExitCode, Termination};

use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// A profiling capture server: many programs stream traces in, curl gets answers out.
#[derive(Parser)]
#[command(name = "tracedock", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(Box<admin::serve::Serve>),
    /// Create, list and revoke tokens
    Token(admin::token::Tokens),
    /// Add, list and remove the grants that give people their roles
    Grant(admin::grant::Grants),
    /// Exit with 0 if the server is ready
    Health(admin::health::Health),
    /// Get a personal token through the browser, for the other commands to use
    Login(login::Login),
    /// Revoke and forget the token of `login`
    Logout(login::Logout),
    /// Run a program and capture it: Tracy live, any other profiler by its files
    #[command(
        after_help = "Exits with the program's status if that is not 0. Otherwise with 3 if nothing was captured, \
        4 if the capture is partial, and 5 if it is only spooled. Otherwise with 0, or with the status of `check` if a flag \
        of the gate is given."
    )]
    Run(Box<send::run::Run>),
    /// Upload the files of one run as a session
    Push(send::push::Push),
    /// Send what earlier commands left in the spool
    Flush(send::flush::Flush),
    /// Add, list and remove the Tracy programs and Go services that the server dials
    Targets(targets::Targets),
    /// List and make projects, and set their retention and quotas
    Project(Box<project::ProjectCommand>),
    /// List sessions, newest first
    Ls(read::sessions::Ls),
    /// Describe a session
    Show(read::sessions::Show),
    /// Print the times of the spans of a session, or of several
    Stats(read::profile::Stats),
    /// Print a session's costliest functions
    Top(read::profile::Top),
    /// Print the waits and holds of a session's locks, and who still waits or holds
    Locks(read::locks::Locks),
    /// Print a function's callers and callees
    Calls(read::profile::Calls),
    /// Draw a flame graph of a session, of many, or of a change
    Flamegraph(Box<read::flamegraph::Flamegraph>),
    /// Compare two sessions, or two selections of them
    Compare(read::compare::Compare),
    /// Print one figure in each session, and where its level changed
    Trend(read::trend::Trend),
    /// Answer an SQL query over the sessions
    Sql(read::sql::Sql),
    /// Judge whether a session is slower than its baseline, or breaks a budget
    #[command(after_help = "Exits with 1 on a regression or a broken budget, 2 if it cannot tell, and else 0.")]
    Check(Box<read::check::Check>),
    /// Save a session's original file, convert it, or put several on one time axis
    Download(read::download::Download),
    /// Pin the parts that a recording holds now
    Keep(read::keep::Keep),
    /// Delete sessions
    Rm(read::sessions::Rm),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write the whole database to one SQLite file, while servers go on
    Backup(admin::storage::Backup),
    /// Check every checksum, summary and count in the database; exits 1 on a fault
    Verify(admin::storage::Verify),
    /// Copy an SQLite database or a backup into an empty Postgres database
    Copy(admin::storage::Copy),
    // `run` starts these itself.
    #[command(hide = true)]
    Supervise,
    #[command(hide = true)]
    OpenSocket(send::run::OpenSocket),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let matches = Cli::command().get_matches();
    let run_has_gate_flags = matches.subcommand_matches("run").is_some_and(read::check::has_gate_flags);
    let flush_project = matches.subcommand_matches("flush").and_then(|flush| flush.value_source("project"));
    let name = matches.subcommand_name().unwrap_or_default();
    let outcome = match Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command {
        Command::Serve(serve) => exit_code(serve.run()),
        Command::Token(tokens) => exit_code(tokens.run()),
        Command::Grant(grants) => exit_code(grants.run()),
        Command::Health(health) => exit_code(health.run()),
        Command::Login(login) => exit_code(login.run()),
        Command::Logout(logout) => exit_code(logout.run()),
        Command::Run(run) => exit_code(run.run(run_has_gate_flags)),
        Command::Push(push) => exit_code(push.run()),
        Command::Flush(flush) => exit_code(flush.run(flush_project == Some(ValueSource::CommandLine))),
        Command::Targets(targets) => exit_code(targets.run()),
        Command::Project(project) => exit_code(project.run()),
        Command::Ls(ls) => exit_code(ls.run()),
        Command::Show(show) => exit_code(show.run()),
        Command::Stats(stats) => exit_code(stats.run()),
        Command::Top(top) => exit_code(top.run()),
        Command::Locks(locks) => exit_code(locks.run()),
        Command::Calls(calls) => exit_code(calls.run()),
        Command::Flamegraph(flamegraph) => exit_code(flamegraph.run()),
        Command::Compare(compare) => exit_code(compare.run()),
        Command::Trend(trend) => exit_code(trend.run()),
        Command::Sql(sql) => exit_code(sql.run()),
        Command::Check(check) => exit_code(check.run()),
        Command::Download(download) => exit_code(download.run()),
        Command::Keep(keep) => exit_code(keep.run()),
        Command::Rm(rm) => exit_code(rm.run()),
        Command::Completions { shell } => exit_code(print_completions(shell)),
        Command::Backup(backup) => exit_code(backup.run()),
        Command::Verify(verify) => exit_code(verify.run()),
        Command::Copy(copy) => exit_code(copy.run()),
        Command::Supervise => exit_code(send::run::supervise()),
        Command::OpenSocket(helper) => exit_code(helper.run()),
    };
    outcome.unwrap_or_else(|error| {
        let command = Cli::command();
        print::note(refused_flag::name_flag(format!("{error:#}"), command.find_subcommand(name).unwrap_or(&command)));
        ExitCode::FAILURE
    })
}

fn exit_code(result: anyhow::Result<impl Termination>) -> anyhow::Result<ExitCode> {
    result.map(Termination::report)
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "tracedock", &mut script);
    Ok(print::line(String::from_utf8(script)?)?)
}
