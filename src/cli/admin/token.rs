//! `tracedock token`. It works on the database, so it needs neither a token nor a running server.

use std::process::ExitCode;
use std::time::Duration;

use clap::builder::FalseyValueParser;
use clap::{Args, Subcommand};
use itertools::Itertools;
use jiff::Timestamp;
use tracedock_model::{Project, Projects};

use super::database::DatabaseFlag;
use crate::access::{NewToken, Scope, Token};
use crate::cli::print::{self, Table};
use crate::store::{Actor, Store};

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

        /// A project that it belongs to, which is made if need be; several may be given [default: all]
        #[arg(long, env = "TRACEDOCK_TOKEN_PROJECT", value_delimiter = ',', value_name = "NAME")]
        project: Vec<Project>,

        /// How long it works, such as 90d [default: until it is revoked]
        #[arg(long, env = "TRACEDOCK_TOKEN_EXPIRES_IN", value_parser = humantime::parse_duration, value_name = "TIME")]
        expires_in: Option<Duration>,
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
        let store = match &self.action {
            Action::Create { database, .. } => database.open_or_make("token").await?,
            Action::List { database, .. } | Action::Revoke { database, .. } => {
                Store::open_existing(&database.resolve()?).await?
            }
        };
        let result = self.action.run(&store).await;
        store.close().await;
        result.map(|()| ExitCode::SUCCESS)
    }
}

impl Action {
    async fn run(self, store: &Store) -> anyhow::Result<()> {
        let actor = Actor::local("tracedock token");
        let all = Projects::all();
        match self {
            Self::Create { name, scope, project, expires_in, .. } => {
                let projects = if project.is_empty() { all } else { project.into_iter().collect() };
                let new = NewToken { name, scopes: scope.into_iter().collect(), projects, expires_in };
                let (_, secret) = Token::create(store, new, &actor).await?;
                print::line(secret)?;
            }
            Self::List { json: true, .. } => print::json(&Token::list(store, &all).await?)?,
            Self::List { json: false, .. } => {
                let mut table = Table::new(&["ID", "SCOPES", "PROJECTS", "CREATED", "EXPIRES", "LAST USED", "NAME"]);
                for token in Token::list(store, &all).await? {
                    let [created, expires, used] =
                        [Some(token.created_at), token.expires_at, token.last_used_at].map(time_or_never);
                    let scopes = token.scopes.iter().join(",");
                    let name =
                        token.person.map_or(token.name.clone(), |person| format!("{} (of {person})", token.name));
                    table.row([token.id, scopes, token.projects.to_string(), created, expires, used, name]);
                }
                print::line(table)?;
            }
            Self::Revoke { token, .. } => {
                let Token { id, name, .. } = Token::revoke(store, &all, &token, &actor).await?;
                print::note(format!("revoked the token {id} ({name})"));
            }
        }
        Ok(())
    }
}

fn time_or_never(time: Option<Timestamp>) -> String {
    time.map_or_else(|| "never".to_owned(), |time| format!("{time:.0}"))
}
