//! `tracedock backup`, `verify` and `copy`, which work on a database directly.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use bytesize::ByteSize;
use clap::Args;

use super::database::{DatabaseFlag, StoreFlags};
use crate::store::{Database, Store};

#[derive(Args)]
pub struct Backup {
    /// The SQLite file to write. To restore it, serve it or copy it to Postgres
    file: PathBuf,

    #[command(flatten)]
    source: StoreFlags,
}

impl Backup {
    #[tokio::main(flavor = "current_thread")]
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let store = self.source.open_existing().await?;
        let file = self.file.display();
        let sessions = store.back_up(&self.file).await.with_context(|| format!("cannot back up to {file}"))?;
        store.close().await;
        println!("Backed up {sessions} sessions to {file} ({})", ByteSize(self.file.metadata()?.len()));
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(Args)]
pub struct Verify {
    #[command(flatten)]
    source: StoreFlags,
}

impl Verify {
    #[tokio::main(flavor = "current_thread")]
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let store = self.source.open_existing().await?;
        let verified = store.verify(|fault| println!("{fault}")).await?;
        store.close().await;
        let size = ByteSize(verified.bytes);
        let faults = verified.faults;
        println!("Checked {} sessions and {} blocks ({size}): {faults} faults", verified.sessions, verified.blocks);
        Ok(if faults == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

#[derive(Args)]
pub struct Copy {
    #[command(flatten)]
    database: DatabaseFlag,

    /// The empty database to fill: postgres://USER:PASSWORD@HOST/NAME
    // This is parsed later, because clap would print a value that fails to parse, with its password.
    #[arg(long, env = "TRACEDOCK_COPY_TO", hide_env_values = true, value_name = "URL")]
    to: String,
}

impl Copy {
    #[tokio::main(flavor = "current_thread")]
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let to: Database = self.to.parse().map_err(anyhow::Error::msg)?;
        let source = Store::open_existing(&self.database.resolve()?).await?;
        let target = source.copy_to_postgres(&to).await?;
        println!("Copied {} sessions to {to}", target.count_sessions().await?);
        if let Some(url) = target.bucket_url().await? {
            println!("Their blocks stay in {url}, so serve the copy with --blob-store {url} and the original no more");
        }
        source.close().await;
        target.close().await;
        Ok(ExitCode::SUCCESS)
    }
}
