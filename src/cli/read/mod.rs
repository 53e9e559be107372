//! The commands that ask a server about its sessions.

mod answer;
pub mod check;
pub mod compare;
pub mod download;
pub mod flamegraph;
pub mod keep;
pub mod locks;
pub mod profile;
mod range;
pub mod sessions;
pub mod sql;
mod subject;
pub mod trend;

use answer::{Answer, RowLimit};
use clap::Args;
use reqwest::Method;
use serde::Serialize;
use tracedock_client::{Client, Session, State};

use super::print;
use super::remote::Remote;

/// How much of an id a table shows. It is short enough to type, and long enough to be unique among thousands.
pub const SHORT_ID_CHARS: usize = 8;

#[derive(Args)]
struct Target {
    /// The session: its id, the start of it, or the URL of its page
    session: String,

    #[command(flatten)]
    remote: Remote,
}

impl Target {
    /// Connects, and returns the session's whole id with the client.
    fn open(&self) -> anyhow::Result<(Client, String)> {
        let client = self.remote.connect()?;
        let id = client.resolve(&self.session)?;
        Ok((client, id))
    }
}

/// The flags of a command that lists figures of one session.
#[derive(Args)]
struct Listing<R: Args> {
    #[command(flatten)]
    target: Target,

    #[command(flatten)]
    range: R,

    #[command(flatten)]
    rows: RowLimit,
}

impl<R: Args + Serialize> Listing<R> {
    /// `route` is what follows `sessions/ID/`.
    fn fetch(&self, route: &str, filters: &[(&str, &Option<String>)]) -> anyhow::Result<Answer> {
        let client = self.target.remote.connect()?;
        let path = format!("sessions/{}/{route}", resolve_for_events(&client, &self.target.session)?);
        self.rows.fetch(&client, || client.request(Method::GET, &path).query(filters).query(&self.range))
    }
}

/// Resolves a session's whole id, and warns if the session lost data, which its events alone would not show.
fn resolve_for_events(client: &Client, prefix: &str) -> anyhow::Result<String> {
    let Session { id, state, name, .. } = client.session(prefix)?;
    if matches!(state, State::Partial | State::Empty) {
        print::note(format!("{} is {state}; `tracedock show {id}` says what is missing", print::plain(&name)));
    }
    Ok(id)
}

fn is_selector(side: &str) -> bool {
    side.starts_with('{') || side.contains('"')
}

/// A selector as it is, or a session's whole id.
fn resolve_side(client: &Client, side: &str) -> anyhow::Result<Option<String>> {
    Ok(Some(if is_selector(side) { side.to_owned() } else { resolve_for_events(client, side)? }))
}

#[derive(Args, Serialize)]
struct Period {
    /// Of a selector's sessions, only those created since this time: RFC 3339, or such as now-7d
    #[arg(long, env = "TRACEDOCK_FROM", value_name = "TIME")]
    from: Option<String>,

    /// Likewise, only those created before this time
    #[arg(long, env = "TRACEDOCK_TO", value_name = "TIME")]
    to: Option<String>,
}
