//! `tracedock keep`.

use clap::Args;
use reqwest::Method;
use serde_json::Value;
use tracedock_client::api::KeptRecording;

use crate::cli::print;
use crate::cli::remote::Remote;

#[derive(Args)]
pub struct Keep {
    /// The recording's id. Or any of its parts: the part's id, the start of it, or the URL of its page
    recording: String,

    #[command(flatten)]
    remote: Remote,
}

impl Keep {
    pub fn run(self) -> anyhow::Result<()> {
        let client = self.remote.connect()?;
        let id = client.resolve(&self.recording)?;
        let answer: Value = client.json(client.request(Method::POST, &format!("recordings/{id}/keep")))?;
        if self.remote.json {
            return Ok(print::json(&answer)?);
        }
        let KeptRecording { count, items } = serde_json::from_value(answer)?;
        for part in &items {
            print::line(format!("Kept {} (part {})", part.id, part.part.as_ref().map_or(0, |part| part.number)))?;
        }
        let unlisted = count.saturating_sub(items.len() as u64);
        if unlisted > 0 {
            print::line(format!("Kept {} earlier parts too", print::count(unlisted)))?;
        }
        Ok(())
    }
}
