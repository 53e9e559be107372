//! `tracedock health`, the health check for a container image that has no curl.

use std::process::ExitCode;

use clap::Args;
use reqwest::Method;
use tracedock_client::{Client, DEFAULT_URL};

use crate::cli::print;

#[derive(Args)]
pub struct Health {
    /// The server
    #[arg(long, env = "TRACEDOCK_URL", default_value = DEFAULT_URL, hide_env_values = true)]
    url: String,
}

impl Health {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let client = Client::new(&self.url, None)?;
        // The client's paths start at /api/v1/.
        client.send(client.request(Method::GET, "../../readyz"))?;
        print::line("ready")?;
        Ok(ExitCode::SUCCESS)
    }
}
