//! The flags that the sending commands share.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use tracedock_client::NewSession;
use tracedock_client::delivery::{Delivery, Report};
use tracedock_model::limits::parse_size;

use crate::cli::print;
use crate::cli::remote::Remote;
use crate::{access, ingest};

#[derive(Args)]
pub struct Naming {
    /// The session's name [default: the program's or the file's]
    #[arg(long, env = "TRACEDOCK_NAME")]
    name: Option<String>,

    /// A label; repeat the flag, or put one on each line of the variable
    #[arg(long, env = "TRACEDOCK_LABEL", value_name = "KEY=VALUE", value_delimiter = '\n', value_parser = parse_label)]
    label: Vec<(String, String)>,
}

pub fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write it as KEY=VALUE")
}

impl Naming {
    /// Checks the name and labels as the server would, since hearing of a bad label after a long run is too late.
    pub fn session(&self, defaults: impl IntoIterator<Item = (String, String)>) -> anyhow::Result<NewSession> {
        let labels = defaults.into_iter().chain(self.label.iter().cloned()).collect();
        let new = ingest::NewSession { name: self.name.clone().unwrap_or_default(), labels, ..Default::default() };
        new.check()?;
        Ok(NewSession { name: self.name.clone().filter(|name| !name.is_empty()), labels: new.labels })
    }
}

#[derive(Args)]
pub struct DeliveryFlags {
    /// Where captures wait for the server [default: tracedock/spool in the user's data directory]
    #[arg(long, env = "TRACEDOCK_SPOOL", value_name = "FOLDER")]
    spool: Option<PathBuf>,

    /// How long to keep trying a server that takes nothing, once all is captured
    #[arg(long, env = "TRACEDOCK_WAIT", default_value = "10s", value_parser = humantime::parse_duration, value_name = "TIME")]
    wait: Duration,

    #[command(flatten)]
    pub remote: Remote,
}

impl DeliveryFlags {
    /// The result adds nothing to the spool. [`CaptureFlags::connect`] gives one that does.
    pub fn connect(&self) -> anyhow::Result<Delivery> {
        let default_root = || dirs::data_local_dir().unwrap_or_else(std::env::temp_dir).join("tracedock/spool");
        let spool_root = self.spool.clone().unwrap_or_else(default_root);
        let token = self.remote.token()?;
        let client = self.remote.connect_with(token.as_deref())?;
        // A job has no lasting token, and the next job on its machine must not take it for itself.
        let token = token.or_else(|| self.remote.github_audience().map(|_| uuid::Uuid::new_v4().to_string()));
        let token_id = token.as_deref().map(access::token_id);
        Ok(Delivery { client, token_id, spool_root, max_spool_bytes: 0, max_wait: self.wait, notify: print::note })
    }

    /// Says what an outbox could not send, and what became of it.
    pub fn explain(&self, report: &Report) {
        report.failures.iter().chain(&report.held_up_by).for_each(print::note);
        if report.has_loss {
            print::note("part of the capture is lost, since neither the server nor the spool took it");
        } else if report.held_up_by.is_some() {
            print::note(format!("the capture is spooled; {}", self.flush_advice()));
        }
    }

    pub fn flush_advice(&self) -> String {
        match &self.spool {
            Some(folder) => format!("`tracedock flush --spool {}` sends it", folder.display()),
            None => "`tracedock flush` sends it".to_owned(),
        }
    }
}

#[derive(Args)]
pub struct CaptureFlags {
    #[command(flatten)]
    pub delivery: DeliveryFlags,

    /// The most that the spool may hold, counting what earlier commands left
    #[arg(long, env = "TRACEDOCK_SPOOL_SIZE", default_value = "2GiB", value_parser = parse_size, value_name = "SIZE")]
    spool_size: u64,
}

impl CaptureFlags {
    pub fn connect(&self) -> anyhow::Result<Delivery> {
        Ok(Delivery { max_spool_bytes: self.spool_size, ..self.delivery.connect()? })
    }
}
