//! `tracedock targets`: the Tracy programs that the server captures, and the Go services that it scrapes.

mod add;
mod list;
mod remove;
mod target;

use clap::{Args, Subcommand};

#[derive(Args)]
pub struct Targets {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// List the targets, and say why any fails
    #[command(visible_alias = "ls")]
    List(list::List),
    /// Scrape a Go service, or capture every run of a Tracy program
    Add(Box<add::Add>),
    /// Delete targets. Their sessions stay
    #[command(visible_alias = "rm")]
    Remove(remove::Remove),
}

impl Targets {
    pub fn run(self) -> anyhow::Result<()> {
        match self.action {
            Action::List(list) => list.run(),
            Action::Add(add) => add.run(),
            Action::Remove(remove) => remove.run(),
        }
    }
}
