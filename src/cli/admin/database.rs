//! The `--database` and `--blob-store` flags.

use anyhow::Context;
use clap::Args;

use crate::cli::print;
use crate::error::Code;
use crate::store::{BucketUrl, Database, Store};

#[derive(Args)]
pub struct DatabaseFlag {
    /// sqlite://PATH or postgres://USER:PASSWORD@HOST/NAME [default: SQLite in the user's data directory]
    // This is parsed later, because clap would print a value that fails to parse, with its password.
    #[arg(long, env = "TRACEDOCK_DATABASE", hide_env_values = true, value_name = "URL")]
    database: Option<String>,
}

impl DatabaseFlag {
    pub fn resolve(&self) -> anyhow::Result<Database> {
        if let Some(url) = &self.database {
            return url.parse().map_err(anyhow::Error::msg);
        }
        let folder = dirs::data_local_dir().context("this user has no data directory; give --database")?;
        Ok(Database::Sqlite(folder.join("tracedock").join("tracedock.db")))
    }

    /// The first token or grant may come before the server's first start. `what` says which it is.
    pub async fn open_or_make(&self, what: &str) -> anyhow::Result<Store> {
        let database = self.resolve()?;
        match Store::open_existing(&database).await {
            Err(error) if error.code == Code::NotFound => {
                let store = Store::open(&database).await?;
                print::note(format!(
                    "made a new database at {database}; the {what} works only on a server that has this --database"
                ));
                Ok(store)
            }
            opened => Ok(opened?),
        }
    }
}

#[derive(Args)]
pub struct StoreFlags {
    #[command(flatten)]
    pub database: DatabaseFlag,

    /// s3://BUCKET/PREFIX, to keep blocks and originals there; credentials and the endpoint come from AWS_* variables
    // This is parsed later, because clap would print a value that fails to parse, with any credentials in it.
    #[arg(long, env = "TRACEDOCK_BLOB_STORE", hide_env_values = true, value_name = "URL")]
    blob_store: Option<String>,
}

impl StoreFlags {
    /// Opens the store without creating a database.
    pub async fn open_existing(&self) -> anyhow::Result<Store> {
        self.attach_blob_store(Store::open_existing(&self.database.resolve()?).await?).await
    }

    pub async fn attach_blob_store(&self, store: Store) -> anyhow::Result<Store> {
        let url = self.blob_store.as_deref().filter(|url| !url.is_empty());
        let url = url.map(str::parse::<BucketUrl>).transpose().map_err(anyhow::Error::msg)?;
        Ok(store.with_bucket(url.as_ref()).await?)
    }
}
