//! `tracedock flush`.

use std::process::ExitCode;

use anyhow::Context;
use clap::Args;
use clap::builder::FalseyValueParser;
use serde_json::json;
use tracedock_client::{Outbox, Spool};

use super::{Delivery, Status, summarise};
use crate::cli::print;
use crate::cli::remote::Remote;

#[derive(Args)]
pub struct Flush {
    /// Also send the captures that were meant for another server
    #[arg(long, env = "TRACEDOCK_ANY_SERVER", value_parser = FalseyValueParser::new())]
    any_server: bool,

    #[command(flatten)]
    delivery: Delivery,

    #[command(flatten)]
    remote: Remote,
}

impl Flush {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let client = self.remote.connect()?;
        let root = self.delivery.spool_root();
        let unreadable = || format!("cannot read the spool {}", root.display());
        let mut sessions = Vec::new();
        let mut found = 0;
        let mut left = 0;
        let mut has_failure = false;
        let mut for_others = Vec::new();
        let mut max_wait = self.delivery.wait;
        for folder in Spool::folders(&root).with_context(unreadable)? {
            let Some(spool) = Spool::claim(folder.clone()).with_context(unreadable)? else { continue };
            found += 1;
            if spool.url != client.url() && !self.any_server && !spool.is_empty().with_context(unreadable)? {
                let url = print::plain(&spool.url);
                print::note(format!(
                    "{} stays in the spool: it was meant for {url}; give that as --url, or send it here with --any-server",
                    folder.display()
                ));
                for_others.push(json!({"folder": folder.to_string_lossy(), "url": spool.url}));
                left += 1;
                continue;
            }
            let report = Outbox::resume(client.clone(), spool).with_context(unreadable)?.close(max_wait, |_| false);
            for session in report.sessions {
                let (_, page) = summarise(&client, &session)?;
                if !self.remote.json {
                    print::line(page)?;
                }
                sessions.push(session);
            }
            has_failure |= !report.failures.is_empty();
            report.failures.iter().for_each(print::note);
            if let Some(cause) = report.held_up_by {
                print::note(format!("{} stays in the spool: {cause}", folder.display()));
                // A server that is down is not waited for again for each of the others.
                left += 1;
                max_wait = std::time::Duration::ZERO;
            }
        }
        if self.remote.json {
            print::json(&json!({"items": sessions, "still_spooled": left, "for_other_servers": for_others}))?;
        } else if found == 0 {
            print::note(format!("nothing waits in {}", root.display()));
        }
        Ok(ExitCode::from(if left > 0 { Status::Spooled as u8 } else { has_failure.into() }))
    }
}
