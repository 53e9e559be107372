//! Starts ingest, queries and the API, serves until told to stop, and stops them in order.

mod connections;
mod http;
mod http2;
mod tls;
mod wrong_scheme;

use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use connections::{ConnectionOptions, Connections};
pub use connections::{Listener, Protocol};
use futures_util::future::join_all;
pub use tls::{Tls, TlsOptions};
use tokio::time::timeout;
use tracedock_model::limits::Limits;

use crate::access::Access;
use crate::api::{App, Site};
use crate::error::{Code, Result};
use crate::flight_recorder::FlightRecorder;
use crate::ingest::sources::scrape::{ScrapeOptions, Scraper};
use crate::ingest::sources::tracy::{Tracy, TracyOptions};
use crate::ingest::{Ingest, IngestOptions, Running};
use crate::query::sql::Sql;
use crate::query::{Engine, QueryOptions};
use crate::store::Store;

// At a stop, the requests that are under way finish first, and then the sources commit. Together these timeouts stay
// within the 10 s that Docker allows.
const REQUESTS_STOP_TIMEOUT: Duration = Duration::from_secs(4);
const INGEST_STOP_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Args, Clone, Debug)]
pub struct ServerOptions {
    #[command(flatten)]
    pub connections: ConnectionOptions,
    #[command(flatten)]
    pub ingest: IngestOptions,
    #[command(flatten)]
    pub tracy: TracyOptions,
    #[command(flatten)]
    pub scrape: ScrapeOptions,
    #[command(flatten)]
    pub queries: QueryOptions,
    #[command(flatten)]
    pub limits: Limits,
}

pub struct Server {
    running: Running,
    connections: Connections,
}

impl Server {
    pub async fn start(store: Store, access: Arc<Access>, site: Site, options: ServerOptions) -> Result<Self> {
        // Until glibc has seen a buffer this large freed, it gives each block's columns back to the kernel and faults
        // them in again for the next, which is a fifth of a scan's time. See `M_MMAP_THRESHOLD` in mallopt(3).
        drop(std::hint::black_box(Vec::<u8>::with_capacity(4 << 20)));

        let engine = Arc::new(Engine::new(store.clone(), &options.queries));
        let cached = access.clone();
        let settings = Box::new(move || cached.project_settings());
        let (ingest, running) =
            Ingest::start(store.clone(), options.ingest, options.limits, Arc::default(), settings).await?;
        let tracy = Tracy::start(ingest.clone(), options.tracy)?;
        FlightRecorder::start(&ingest, store, engine.clone());
        let scraper = Scraper::start(ingest.clone(), options.scrape);
        let sql = Arc::new(Sql::new(ingest.space.clone()));
        let app = App { access, site: Arc::new(site), ingest, engine, sql, tracy, scraper, rejections: Arc::default() };
        Ok(Self { running, connections: Connections::new(app, options.connections) })
    }

    /// When `stop` resolves, every source commits what it has and ends, and this returns within 10 s.
    pub async fn serve(self, listeners: Vec<Listener>, stop: impl Future<Output = ()>) -> Result<()> {
        let stopping = self.connections.stopping.clone();
        let connections = Arc::new(self.connections);
        let serving = join_all(listeners.into_iter().map(|listener| tokio::spawn(connections.clone().serve(listener))));
        drop(connections);

        stop.await;
        tracing::info!("stopping");
        stopping.cancel();
        if timeout(REQUESTS_STOP_TIMEOUT, serving).await.is_err() {
            tracing::warn!("some requests are cut off");
        }
        let timed_out = || {
            Code::Timeout.with("some sources could not commit in time; the next server ends their sessions as partial")
        };
        timeout(INGEST_STOP_TIMEOUT, self.running.stop()).await.map_err(|_| timed_out())?
    }
}
