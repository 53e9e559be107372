//! `tracedock grant`. It works on the database, so the first admin needs neither a token nor a running server.

use std::process::ExitCode;

use clap::builder::FalseyValueParser;
use clap::{ArgGroup, Args, Subcommand};
use itertools::Itertools;
use tracedock_model::{Project, Projects};

use super::database::DatabaseFlag;
use crate::access::{Grant, JobRule, Role, Scope, Terms};
use crate::cli::print::{self, Table};
use crate::store::{Actor, Store};

#[derive(Args)]
pub struct Grants {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Give a role to a group or an e-mail address, or scopes to CI jobs, and print the grant's id
    #[command(group(ArgGroup::new("grantee").required(true)))]
    Add {
        #[command(flatten)]
        database: DatabaseFlag,

        /// Everyone whom the provider puts in this group
        #[arg(long, env = "TRACEDOCK_GRANT_GROUP", group = "grantee", value_name = "NAME")]
        group: Option<String>,

        /// Whoever has this address, if the provider has verified it
        #[arg(long, env = "TRACEDOCK_GRANT_EMAIL", group = "grantee", value_name = "ADDRESS")]
        email: Option<String>,

        /// What those people may do
        #[arg(long, env = "TRACEDOCK_GRANT_ROLE", required_unless_present = "issuer")]
        role: Option<Role>,

        /// The CI jobs of this platform, which the server must have as a --job-issuer
        #[arg(long, env = "TRACEDOCK_GRANT_ISSUER", group = "grantee", requires_all = ["audience", "claim", "scope"], value_name = "URL")]
        issuer: Option<String>,

        /// The audience that their ID tokens must have
        #[arg(long, env = "TRACEDOCK_GRANT_AUDIENCE", requires = "issuer")]
        audience: Option<String>,

        /// A claim that their ID tokens must have, such as repository=acme/game or ref=refs/tags/*; several may be given
        #[arg(long, env = "TRACEDOCK_GRANT_CLAIM", requires = "issuer", value_parser = parse_claim, value_name = "NAME=VALUE")]
        claim: Vec<(String, String)>,

        /// What those jobs may do; several may be given
        #[arg(long, env = "TRACEDOCK_GRANT_SCOPE", requires = "issuer", value_delimiter = ',')]
        scope: Vec<Scope>,

        /// The project in which they may, which is made if need be [default: all]
        #[arg(long, env = "TRACEDOCK_GRANT_PROJECT", value_name = "NAME")]
        project: Option<Project>,
    },
    /// List the grants
    List {
        #[command(flatten)]
        database: DatabaseFlag,

        /// Print JSON
        #[arg(long, env = "TRACEDOCK_JSON", value_parser = FalseyValueParser::new())]
        json: bool,
    },
    /// Remove a grant
    Remove {
        #[command(flatten)]
        database: DatabaseFlag,

        /// Its id
        grant: String,
    },
}

impl Grants {
    #[tokio::main(flavor = "current_thread")]
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let store = match &self.action {
            Action::Add { database, .. } => database.open_or_make("grant").await?,
            Action::List { database, .. } | Action::Remove { database, .. } => {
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
        let actor = Actor::local("tracedock grant");
        let all = Projects::all();
        match self {
            Self::Add { group, email, role, issuer, audience, claim, scope, project, .. } => {
                if let Some(name) = claim.iter().map(|(name, _)| name).duplicates().next() {
                    anyhow::bail!("the claim {name} is given twice; add a grant for each of its values");
                }
                let claims = claim.into_iter().collect();
                let job = issuer.zip(audience).map(|(issuer, audience)| JobRule { issuer, audience, claims });
                let terms = Terms::new(group, email, job, role, scope.into_iter().collect())?;
                let (grant, _) = Grant::create(store, project, terms, &actor).await?;
                print::line(grant.id)?;
            }
            Self::List { json: true, .. } => print::json(&Grant::list(store, &all).await?)?,
            Self::List { json: false, .. } => {
                let mut table = Table::new(&["ID", "ROLE", "PROJECT", "CREATED", "TO"]);
                for grant in Grant::list(store, &all).await? {
                    let (role, grantee) = match &grant.terms {
                        Terms::Group { group, role } => (role.to_string(), format!("group {group}")),
                        Terms::Email { email, role } => (role.to_string(), format!("email {email}")),
                        Terms::Job { job, scopes } => (scopes.iter().join(","), job.to_string()),
                    };
                    let project = grant.projects().to_string();
                    table.row([grant.id, role, project, format!("{:.0}", grant.created_at), grantee]);
                }
                print::line(table)?;
            }
            Self::Remove { grant, .. } => {
                Grant::remove(store, &all, &grant, &actor).await?;
                print::note(format!("removed the grant {grant}"));
            }
        }
        Ok(())
    }
}

fn parse_claim(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}
