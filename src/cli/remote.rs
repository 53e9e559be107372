//! The flags that every client command has.

use clap::Args;
use clap::builder::FalseyValueParser;
use tracedock_client::{Client, DEFAULT_URL, Project};

use super::saved_login::SavedLogin;

pub const PROJECT_VARIABLE: &str = "TRACEDOCK_PROJECT";

#[derive(Args)]
pub struct ServerFlag {
    /// The server
    #[arg(long, env = "TRACEDOCK_URL", default_value = DEFAULT_URL, hide_env_values = true, display_order = 900)]
    url: String,
}

impl ServerFlag {
    pub fn url(&self) -> anyhow::Result<String> {
        Ok(Client::normal_url(&self.url)?)
    }

    pub fn connect(&self, token: Option<&str>) -> anyhow::Result<Client> {
        Ok(Client::new(&self.url, token)?)
    }
}

#[derive(Args)]
pub struct Remote {
    #[command(flatten)]
    server: ServerFlag,

    /// A token from `tracedock token create` [default: that of `tracedock login`]
    #[arg(long, env = "TRACEDOCK_TOKEN", hide_env_values = true, display_order = 901)]
    token: Option<String>,

    /// In GitHub Actions, present the job's ID token for this audience in place of a token
    #[arg(long, env = "TRACEDOCK_GITHUB_AUDIENCE", value_name = "AUDIENCE", display_order = 901)]
    github_audience: Option<String>,

    /// The project to send to or to read [default: the token's]
    #[arg(long, env = PROJECT_VARIABLE, value_parser = ProjectChoice::parse, value_name = "NAME", display_order = 902)]
    pub project: Option<ProjectChoice>,

    /// Print JSON
    #[arg(long, env = "TRACEDOCK_JSON", value_parser = FalseyValueParser::new(), display_order = 903)]
    pub json: bool,
}

/// An empty value chooses none, since that is what a CI service makes of a variable that is not set.
#[derive(Clone)]
pub struct ProjectChoice(pub Option<Project>);

impl ProjectChoice {
    pub fn parse(text: &str) -> Result<Self, String> {
        (!text.trim().is_empty()).then(|| text.parse()).transpose().map(Self)
    }

    pub fn name(&self) -> &str {
        self.0.as_ref().map_or("", Project::as_str)
    }
}

impl Remote {
    /// The token that was given, or else the one that `tracedock login` got from this server.
    pub fn token(&self) -> anyhow::Result<Option<String>> {
        match non_blank(self.token.as_deref()) {
            Some(token) => Ok(Some(token.to_owned())),
            None if self.github_audience().is_some() => Ok(None),
            None => Ok(SavedLogin::read(&self.server.url()?)?.map(|saved| saved.secret)),
        }
    }

    /// `None` also if a token was given, which comes first.
    pub fn github_audience(&self) -> Option<&str> {
        non_blank(self.github_audience.as_deref()).filter(|_| non_blank(self.token.as_deref()).is_none())
    }

    pub fn connect(&self) -> anyhow::Result<Client> {
        self.connect_with(self.token()?.as_deref())
    }

    pub fn connect_with(&self, token: Option<&str>) -> anyhow::Result<Client> {
        let client = match self.github_audience() {
            Some(audience) => Client::for_github_job(&self.server.url, audience)?,
            None => self.server.connect(token)?,
        };
        Ok(client.in_project(self.project.clone().and_then(|choice| choice.0)))
    }
}

fn non_blank(text: Option<&str>) -> Option<&str> {
    text.map(str::trim).filter(|text| !text.is_empty())
}
