//! Live Tracy in the server: captures on request, standing targets, and discovery.

mod addresses;
mod attempt;
mod captures;
mod discovery;
mod left_alone;
mod let_go;
mod parts;
mod reconnect;
mod targets;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
pub use discovery::{ClientState, SeenClient};
use ipnet::IpNet;
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tracedock_model::limits::parse_size;
use tracedock_model::{Labels, RecordingOptions, SessionId};

use crate::error::{Code, Result};
use crate::ingest::writer::BacklogSpace;
use crate::ingest::{Ingest, NewSession, Sender};
use crate::session::keeping::check_options;

const FORMAT: &str = "tracy";

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Tracy")]
pub struct TracyOptions {
    /// The networks or addresses at which programs may be dialled
    #[arg(long, env = "TRACEDOCK_TRACY_ALLOW", default_value = "127.0.0.0/8,::1", value_delimiter = ',', value_parser = super::allow_list::parse_network, value_name = "CIDR")]
    pub tracy_allow: Vec<IpNet>,

    /// Most captures at once; standing targets have the same limit of their own
    #[arg(long, env = "TRACEDOCK_TRACY_MAX_CAPTURES", default_value_t = 256, value_name = "N")]
    pub tracy_max_captures: u16,

    /// A program that sends nothing for this long is released; raise it to sit at a breakpoint for longer
    #[arg(long, env = "TRACEDOCK_TRACY_STALL_TIMEOUT", default_value = "1m", value_parser = humantime::parse_duration, value_name = "TIME")]
    pub tracy_stall_timeout: Duration,

    /// Room in the temporary folder for what all captures receive while the database is away
    #[arg(long, env = "TRACEDOCK_TRACY_BACKLOG_SIZE", default_value = "4GiB", value_parser = parse_size, value_name = "SIZE")]
    pub tracy_backlog_size: u64,

    /// Capture the programs that announce themselves by UDP from inside --tracy-allow
    #[arg(long, env = "TRACEDOCK_TRACY_DISCOVER", value_parser = clap::builder::BoolishValueParser::new())]
    pub tracy_discover: bool,

    /// The names of the programs to discover
    #[arg(long, env = "TRACEDOCK_TRACY_DISCOVER_NAME", value_name = "GLOB")]
    #[arg(default_value = "*", value_delimiter = ',')]
    pub tracy_discover_name: Vec<glob::Pattern>,

    /// Where to listen for announcements
    #[arg(long, env = "TRACEDOCK_TRACY_DISCOVER_LISTEN", default_value = "0.0.0.0:8086", value_name = "ADDRESS")]
    pub tracy_discover_listen: SocketAddr,
}

/// What a capture's sessions are to be called, and when one gives way to the next.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub sender: Sender,
    /// The program's own name stands in for `None`.
    pub name: Option<String>,
    pub labels: Labels,
    pub recording: RecordingOptions,
}

impl Plan {
    fn check(&self, default_name: &str) -> Result<()> {
        check_options(&self.recording)?;
        self.first_session(SessionId::default(), default_name).check()
    }

    fn first_session(&self, id: SessionId, default_name: &str) -> NewSession {
        NewSession { id: Some(id), part: self.recording.part(id, 0), ..self.session(default_name) }
    }

    fn session(&self, default_name: &str) -> NewSession {
        let name = self.name.as_deref().unwrap_or(default_name).to_owned();
        let Self { sender, labels, .. } = self.clone();
        NewSession { name, labels, sender, format: FORMAT.to_owned(), ..NewSession::default() }
    }
}

pub struct Tracy {
    ingest: Arc<Ingest>,
    options: TracyOptions,
    slots: Arc<Semaphore>,
    /// A slot for each target, and as many again for captures that targets have released and not yet stored.
    target_slots: Arc<Semaphore>,
    backlog_space: BacklogSpace,
    attempts: attempt::Attempts,
    notes: left_alone::Notes,
    handshakes: reconnect::Handshakes,
    clients: Mutex<HashMap<discovery::ClientKey, SeenClient>>,
    /// Wakes the watch on targets, so that a change made through this server takes effect before the next poll.
    targets_changed: Notify,
}

impl Tracy {
    /// Starts the background tasks, which end when `ingest` stops.
    pub fn start(ingest: Arc<Ingest>, options: TracyOptions) -> Result<Arc<Self>> {
        let socket = options.tracy_discover.then(|| discovery::bind(options.tracy_discover_listen)).transpose()?;
        let tracy = Arc::new(Self {
            slots: Arc::new(Semaphore::new(options.tracy_max_captures.into())),
            target_slots: Arc::new(Semaphore::new(2 * usize::from(options.tracy_max_captures))),
            backlog_space: BacklogSpace::new(options.tracy_backlog_size),
            attempts: attempt::Attempts::default(),
            notes: left_alone::Notes::default(),
            handshakes: reconnect::Handshakes::default(),
            clients: Mutex::default(),
            targets_changed: Notify::new(),
            ingest,
            options,
        });
        let tasks = &tracy.ingest.tasks;
        tasks.spawn(tracy.clone().poll_stop_requests());
        tasks.spawn(tracy.clone().keep_notes_in_sync());
        tasks.spawn(tracy.clone().watch_targets());
        if let Some(socket) = socket {
            tasks.spawn(tracy.clone().discover(socket));
        }
        Ok(tracy)
    }

    fn check_room(&self, plan: &Plan) -> Result<()> {
        self.ingest.check_room(&plan.sender.project, plan.recording.part(SessionId::default(), 0).as_ref())
    }

    fn slot(&self) -> Result<OwnedSemaphorePermit> {
        self.slots.clone().try_acquire_owned().map_err(|_| {
            let limit = self.options.tracy_max_captures;
            Code::Overloaded.with(format!("{limit} captures are under way (--tracy-max-captures); try again shortly"))
        })
    }
}
