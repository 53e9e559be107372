//! `tracedock flush`.

use std::process::ExitCode;

use clap::Args;
use clap::builder::FalseyValueParser;
use serde_json::json;
use tracedock_client::delivery::{Flushed, flush};

use super::flags::DeliveryFlags;
use super::summary::{Status, summarise, summarise_cut_parts};
use crate::cli::print;

#[derive(Args)]
pub struct Flush {
    /// Also send the captures that were meant for another server
    #[arg(long, env = "TRACEDOCK_ANY_SERVER", value_parser = FalseyValueParser::new())]
    any_server: bool,

    #[command(flatten)]
    flags: DeliveryFlags,
}

impl Flush {
    /// Only the flag `--project` redirects a capture. Its variable may be set for another team's job.
    pub fn run(self, has_project_flag: bool) -> anyhow::Result<ExitCode> {
        let delivery = self.flags.connect()?;
        let fallback = delivery.client.project().filter(|_| has_project_flag);
        let mut sessions = Vec::new();
        let mut for_others = Vec::new();
        let mut still_spooled = 0;
        let mut was_empty = true;
        let mut has_failure = false;
        flush(&delivery, self.any_server, fallback, |folder, flushed| {
            was_empty = false;
            let held_up_by = match flushed {
                Flushed::ForOtherServer(url) => {
                    for_others.push(json!({"folder": folder.to_string_lossy(), "url": url}));
                    let url = print::plain(&url);
                    Some(format!("it was meant for {url}; give that as --url, or send it here with --any-server"))
                }
                Flushed::Tried(report) => {
                    for (recording_id, parts) in &report.cut_parts {
                        summarise_cut_parts(recording_id, *parts);
                    }
                    for stored in report.sessions {
                        summarise(&stored.session)?;
                        if !self.flags.remote.json {
                            print::line(delivery.client.page_url(&stored.session.id))?;
                        }
                        sessions.push(stored.json);
                    }
                    has_failure |= !report.failures.is_empty();
                    report.failures.iter().for_each(print::note);
                    report.held_up_by
                }
            };
            if let Some(cause) = held_up_by {
                print::note(format!("{} stays in the spool: {cause}", folder.display()));
                still_spooled += 1;
            }
            anyhow::Ok(())
        })?;
        if self.flags.remote.json {
            print::json(&json!({"items": sessions, "still_spooled": still_spooled, "for_other_servers": for_others}))?;
        } else if was_empty {
            print::note(format!("nothing waits in {}", delivery.spool_root.display()));
        }
        Ok(ExitCode::from(if still_spooled > 0 { Status::Spooled as u8 } else { has_failure.into() }))
    }
}
