//! The `tracedock` command.

mod database;
mod health;
mod print;
mod remote;
mod serve;
mod token;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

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
    Serve(Box<serve::Serve>),
    /// Create, list and revoke tokens
    Token(token::Tokens),
    /// Exit with 0 if the server is ready
    Health(health::Health),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Serve(serve) => serve.run(),
        Command::Token(tokens) => tokens.run(),
        Command::Health(health) => health.run(),
    };
    result.unwrap_or_else(|error| {
        eprintln!("tracedock: {error:#}");
        ExitCode::FAILURE
    })
}
