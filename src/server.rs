//! Puts the parts together, serves until told to stop, and stops in order.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::ListenerExt;
use clap::Args;
use tokio::net::TcpListener;
use tokio::time::timeout;

use crate::access::Access;
use crate::api::{self, App};
use crate::error::{Code, Result};
use crate::ingest::tracy::{Tracy, TracyOptions};
use crate::ingest::{Ingest, IngestOptions, Running};
use crate::limits::Limits;
use crate::query::{Queries, QueryOptions};
use crate::store::Store;

/// Requests that are under way get this long to finish, and sources the rest, within the 10 s that Docker allows.
const REQUEST_GRACE: Duration = Duration::from_secs(4);
const INGEST_GRACE: Duration = Duration::from_secs(5);

#[derive(Args, Clone, Debug)]
pub struct ServerOptions {
    #[command(flatten)]
    pub ingest: IngestOptions,
    #[command(flatten)]
    pub tracy: TracyOptions,
    #[command(flatten)]
    pub queries: QueryOptions,
    #[command(flatten)]
    pub limits: Limits,
}

pub struct Server {
    app: App,
    running: Running,
}

impl Server {
    pub async fn start(store: Store, access: Arc<Access>, options: ServerOptions) -> Result<Self> {
        let queries = Arc::new(Queries::new(store.clone(), &options.queries));
        let (ingest, running) = Ingest::start(store, options.ingest, options.limits, Arc::default()).await?;
        let tracy = Tracy::start(ingest.clone(), options.tracy)?;
        Ok(Self { app: App { access, ingest, queries, tracy }, running })
    }

    /// When `stop` resolves, every source commits what it has and ends, and this returns within 10 s.
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) -> Result<()> {
        let stopping = self.app.ingest.stopping.clone();
        // Without it, an answer can wait 40 ms for an acknowledgement. Failing to set it costs only that.
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        let service = api::router(self.app).into_make_service_with_connect_info::<SocketAddr>();
        let http = axum::serve(listener, service).with_graceful_shutdown(stopping.clone().cancelled_owned());
        let http = tokio::spawn(http.into_future());

        stop.await;
        tracing::info!("stopping");
        stopping.cancel();
        if timeout(REQUEST_GRACE, http).await.is_err() {
            tracing::warn!("some requests are cut off");
        }
        let late = || {
            Code::Timeout.with("some sources could not commit in time; the next server ends their sessions as partial")
        };
        timeout(INGEST_GRACE, self.running.stop()).await.map_err(|_| late())?
    }
}
