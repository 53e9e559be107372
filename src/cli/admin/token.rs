//! `tracedock token`. It works on the database, so it needs neither a token nor a running server.

use std::process::ExitCode;

use clap::builder::FalseyValueParser;
use clap::{Args, Subcommand};

use super::database::DatabaseFlag;
use crate::access::{Scope, Token};
use crate::cli::print::{self, Table};
use crate::error::Code;
use crate::store::{Database, Store};

#[derive(Args)]
pub struct Tokens {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Make a token and print it. From the first one on, the server answers nobody who has none
    Create {
        #[command(flatten)]
        database: DatabaseFlag,

        /// Who or what will use it
        #[arg(long, env = "TRACEDOCK_TOKEN_NAME")]
        name: String,

        /// What it may do; several may be given
        #[arg(long, env = "TRACEDOCK_TOKEN_SCOPE", required = true, value_delimiter = ',')]
        scope: Vec<Scope>,
    },
    /// List the tokens
    List {
        #[command(flatten)]
        database: DatabaseFlag,

        /// Print JSON
        #[arg(long, env = "TRACEDOCK_JSON", value_parser = FalseyValueParser::new())]
        json: bool,
    },
    /// Revoke a token, and the share links that it made
    Revoke {
        #[command(flatten)]
        database: DatabaseFlag,

        /// Its id, or its name if no other has it
        token: String,
    },
}

impl Tokens {
    #[tokio::main(flavor = "current_thread")]
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (Action::Create { database, .. } | Action::List { database, .. } | Action::Revoke { database, .. }) =
            &self.action;
        let store = self.action.open(&database.resolve()?).await?;
        let result = self.action.run(&store).await;
        store.close().await;
        result.map(|()| ExitCode::SUCCESS)
    }
}

impl Action {
    /// The first token may come before the server's first start, so only `create` makes a database.
    async fn open(&self, database: &Database) -> anyhow::Result<Store> {
        match Store::open_existing(database).await {
            Err(error) if error.code == Code::NotFound && matches!(self, Self::Create { .. }) => {
                let store = Store::open(database).await?;
                print::note(format!(
                    "made a new database at {database}; the token works only on a server that has this --database"
                ));
                Ok(store)
            }
            opened => Ok(opened?),
        }
    }

    async fn run(self, store: &Store) -> anyhow::Result<()> {
        match self {
            Self::Create { name, scope, .. } => {
                let (_, secret) = Token::create(store, name, scope.into_iter().collect()).await?;
                print::line(secret)?;
            }
            Self::List { json: true, .. } => print::json(&Token::list(store).await?)?,
            Self::List { json: false, .. } => {
                let mut table = Table::new(&["ID", "SCOPES", "CREATED", "NAME"]);
                for token in Token::list(store).await? {
                    table.row([token.id.clone(), token.scope_names(), format!("{:.0}", token.created_at), token.name]);
                }
                print::line(table)?;
            }
            Self::Revoke { token, .. } => {
                let Token { id, name, .. } = Token::revoke(store, &token).await?;
                print::note(format!("revoked the token {id} ({name})"));
            }
        }
        Ok(())
    }
}
