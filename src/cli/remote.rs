//! The flags that every client command has.

use clap::Args;
use clap::builder::FalseyValueParser;
use tracedock_client::{Client, DEFAULT_URL};

#[derive(Args)]
pub struct Remote {
    /// The server
    #[arg(long, env = "TRACEDOCK_URL", default_value = DEFAULT_URL, hide_env_values = true, display_order = 900)]
    url: String,

    /// A token from `tracedock token create`
    #[arg(long, env = "TRACEDOCK_TOKEN", hide_env_values = true, display_order = 901)]
    pub token: Option<String>,

    /// Print JSON
    #[arg(long, env = "TRACEDOCK_JSON", value_parser = FalseyValueParser::new(), display_order = 902)]
    pub json: bool,
}

impl Remote {
    pub fn connect(&self) -> anyhow::Result<Client> {
        Ok(Client::new(&self.url, self.token.as_deref())?)
    }
}
