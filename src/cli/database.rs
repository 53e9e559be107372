//! The `--database` flag.

use anyhow::{Context, anyhow};
use clap::Args;

use crate::store::Database;

#[derive(Args)]
pub struct DatabaseFlag {
    /// sqlite://PATH or postgres://USER:PASSWORD@HOST/NAME [default: SQLite in the user's data directory]
    // Text, because clap would repeat a value that fails to parse, password and all.
    #[arg(long, env = "TRACEDOCK_DATABASE", hide_env_values = true, value_name = "URL")]
    database: Option<String>,
}

impl DatabaseFlag {
    pub fn resolve(&self) -> anyhow::Result<Database> {
        if let Some(url) = &self.database {
            return url.parse().map_err(|reason: String| anyhow!(reason));
        }
        let folder = dirs::data_local_dir().context("this user has no data directory; give --database")?;
        Ok(Database::Sqlite(folder.join("tracedock").join("tracedock.db")))
    }
}
