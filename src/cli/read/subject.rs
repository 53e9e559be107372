//! The flags of a command that reads one session, or several on one time axis.

use anyhow::Context;
use clap::Args;
use itertools::Itertools;
use tracedock_client::Client;
use tracedock_client::api::Axis;
use tracedock_model::State;

use super::{is_selector, resolve_for_events};
use crate::cli::print;

#[derive(Args)]
pub struct Subject {
    /// The session: its id, the start of it, or the URL of its page
    #[arg(required_unless_present = "selector", conflicts_with = "selector")]
    session: Option<String>,

    /// In place of one session, all that match on one time axis, such as '{run_id="..."}'
    #[arg(short, long)]
    selector: Option<String>,

    /// Put the start of a selected session at this time on the axis, such as 3f2a:1.5s; it may repeat
    #[arg(long, value_name = "SESSION:TIME")]
    offset: Vec<String>,

    /// Of a selector's sessions, only what happened since this time of day: RFC 3339, or such as now-10m
    #[arg(long, value_name = "TIME")]
    from: Option<String>,

    /// Likewise, only what happened before this time
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
}

/// A route for one session or for several, with the parameters that choose them.
pub struct Route {
    pub path: String,
    pub query: Vec<(&'static str, String)>,
}

impl Subject {
    /// `route` is the last part of the path.
    pub fn resolve(&self, client: &Client, route: &str) -> anyhow::Result<Route> {
        let session = self.session.as_deref().unwrap_or_default();
        let Some(selector) = self.selector.as_deref().or(is_selector(session).then_some(session)) else {
            let is_plain = self.offset.is_empty() && self.from.is_none() && self.to.is_none();
            anyhow::ensure!(is_plain, "--offset, --from and --to are for the sessions of --selector");
            return Ok(Route {
                path: format!("sessions/{}/{route}", resolve_for_events(client, session)?),
                query: vec![],
            });
        };
        let mut query = vec![("selector", selector.to_owned())];
        for offset in &self.offset {
            let expected = || format!("--offset is {offset:?}; write SESSION:TIME, such as 3f2a:1.5s");
            let (session, time) = offset.rsplit_once(':').with_context(expected)?;
            query.push(("offset", format!("{}:{time}", client.resolve(session).context("bad --offset")?)));
        }
        query.extend(self.from.clone().map(|from| ("from", from)));
        query.extend(self.to.clone().map(|to| ("to", to)));
        Ok(Route { path: route.to_owned(), query })
    }
}

/// Warns of the sessions that lost data and of missing parts, which the combined figures alone would not show.
pub fn note_losses(axis: &Axis) {
    for session in axis.sessions.iter().filter(|session| session.state == State::Partial) {
        let name = print::plain(&session.name);
        print::note(format!("{name} is partial; `tracedock show {}` says what is missing", session.id));
    }
    for session in axis.sessions.iter().dedup_by(|one, next| one.process_id == next.process_id) {
        if axis.gaps.iter().any(|gap| gap.process_id == session.process_id) {
            let name = print::plain(&session.process);
            print::note(format!("parts of the recording {name} are missing, and what ended in them is not counted"));
        }
    }
}
