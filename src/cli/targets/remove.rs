//! `tracedock targets remove`.

use anyhow::bail;
use clap::Args;
use itertools::Itertools;
use reqwest::Method;
use serde_json::json;

use super::target::Target;
use crate::cli::print;
use crate::cli::remote::Remote;

#[derive(Args)]
pub struct Remove {
    /// Each one's id, the start of it, or its address as the list shows it
    #[arg(required = true)]
    targets: Vec<String>,

    #[command(flatten)]
    remote: Remote,
}

impl Remove {
    pub fn run(self) -> anyhow::Result<()> {
        let client = self.remote.connect()?;
        let all = Target::fetch_all(&client)?;
        // All are found before any is deleted, so that a typing error deletes nothing.
        let chosen: Vec<_> = self.targets.iter().map(|text| find(&all, text)).try_collect()?;
        let mut deleted = Vec::new();
        for target in chosen.into_iter().unique_by(|target| &target.id) {
            client.send(client.request(Method::DELETE, &format!("{}/{}", target.kind.route(), target.id)))?;
            if !self.remote.json {
                print::line(format!("Deleted {} ({})", target.id, target.address))?;
            }
            deleted.push(&target.id);
        }
        if self.remote.json {
            print::json(&json!({"deleted": deleted}))?;
        }
        Ok(())
    }
}

fn find<'a>(all: &'a [Target], text: &str) -> anyhow::Result<&'a Target> {
    let address = text.trim_end_matches('/');
    let is_meant = |target: &&Target| target.id.starts_with(text) || target.address.eq_ignore_ascii_case(address);
    match all.iter().filter(is_meant).collect::<Vec<_>>()[..] {
        [only] if !text.is_empty() => Ok(only),
        [first, second, ..] => {
            bail!("several ids start with {text:?}, among them {} and {}; give more of the id", first.id, second.id)
        }
        _ => {
            // What comes before an @ may be a password.
            let shown = text.rsplit('@').next().unwrap_or_default();
            bail!("no target has the id or address {shown:?}; `tracedock targets list` lists them")
        }
    }
}
