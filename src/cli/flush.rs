//! `tracedock flush`.

use std::process::ExitCode;

use anyhow::Context;
use clap::Args;
use serde_json::json;

use super::print;
use super::remote::Remote;
use super::sending::{Delivery, Status, summarise};
use crate::client::{Outbox, Spool};

#[derive(Args)]
pub struct Flush {
    #[command(flatten)]
    delivery: Delivery,

    #[command(flatten)]
    remote: Remote,
}

impl Flush {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (client, root) = (self.remote.connect()?, self.delivery.spool_root());
        let unreadable = || format!("cannot read the spool {}", root.display());
        let (mut sessions, mut found, mut left, mut has_failure) = (Vec::new(), 0, 0, false);
        let mut patience = self.delivery.wait;
        for folder in Spool::folders(&root).with_context(unreadable)? {
            let Some(spool) = Spool::claim(folder.clone()).with_context(unreadable)? else { continue };
            found += 1;
            let report = Outbox::resume(client.clone(), spool).with_context(unreadable)?.close(patience, || false);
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
                (left, patience) = (left + 1, std::time::Duration::ZERO);
            }
        }
        if self.remote.json {
            print::json(&json!({"items": sessions, "still_spooled": left}))?;
        } else if found == 0 {
            print::note(format!("nothing waits in {}", root.display()));
        }
        Ok(ExitCode::from(if left > 0 { Status::Spooled as u8 } else { has_failure.into() }))
    }
}
