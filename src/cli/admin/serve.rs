//! `tracedock serve`.

use std::io::{IsTerminal, Write};
use std::iter;
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, bail};
use clap::{Args, ValueEnum};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use super::database::StoreFlags;
use super::open_files;
use crate::access::{Access, AccessOptions};
use crate::api::Site;
use crate::server::{Listener, Protocol, Server, ServerOptions, Tls, TlsOptions};
use crate::store::Store;

/// Each Tracy capture, upload and query has a blocking thread, and their own limits bound them.
const MAX_BLOCKING_THREADS: usize = 8192;
/// A thousand streams may all connect in the same moment after a restart.
const LISTEN_BACKLOG: u32 = 4096;
const ARENA_VARIABLE: &str = "MALLOC_ARENA_MAX";
const MAX_ARENAS: &str = "4";

#[derive(Args)]
pub struct Serve {
    /// Address and port to listen on
    #[arg(long, env = "TRACEDOCK_LISTEN", default_value = "127.0.0.1:8470", value_name = "ADDRESS")]
    listen: String,

    /// Address and port on which to answer SQL over the Postgres protocol, such as 127.0.0.1:8471
    #[arg(long, env = "TRACEDOCK_SQL_LISTEN", value_name = "ADDRESS")]
    sql_listen: Option<String>,

    #[command(flatten)]
    store: StoreFlags,

    /// What to log: a level, or filters such as tracedock::api=debug
    #[arg(long, env = "TRACEDOCK_LOG", default_value = "info", value_name = "FILTER")]
    log: String,

    /// How log lines are written to standard error
    #[arg(long, env = "TRACEDOCK_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    log_format: LogFormat,

    #[command(flatten)]
    access: AccessOptions,

    #[command(flatten)]
    tls: TlsOptions,

    #[command(flatten)]
    options: ServerOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl Serve {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let arenas = bound_malloc_arenas();
        self.start_logging()?;
        if let Err(error) = arenas {
            tracing::warn!(%error, "memory may be slow to come back; set {ARENA_VARIABLE}={MAX_ARENAS}");
        }
        open_files::raise_limit();

        let runtime = tokio::runtime::Builder::new_multi_thread()
            .enable_all()
            .max_blocking_threads(MAX_BLOCKING_THREADS)
            .build()?;
        let result = runtime.block_on(self.serve());
        // Tasks that are still running have outlived the stop timeouts, so they are not waited for.
        runtime.shutdown_background();
        result.map(|()| ExitCode::SUCCESS)
    }

    async fn serve(self) -> anyhow::Result<()> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let database = self.store.database.resolve()?;
        let http = Endpoint::resolve("--listen", &self.listen, Protocol::Http, &self.tls).await?;
        let sql = match &self.sql_listen {
            Some(name) => Some(Endpoint::resolve("--sql-listen", name, Protocol::Postgres, &self.tls).await?),
            None => None,
        };
        let exposed = iter::once(&http).chain(&sql).find(|it| !it.address.ip().to_canonical().is_loopback());
        let connections = &self.options.connections;
        let site = Site::new(connections.public_url.clone(), connections.path_prefix.clone(), http.tls.is_some())?;
        let store = self.store.attach_blob_store(Store::open(&database).await?).await?;
        let access = Access::start(store.clone(), self.access, exposed.is_none()).await?;
        if let Some(Endpoint { address, .. }) = exposed
            && !access.knows_anyone()
        {
            bail!(
                "with no token the server listens on loopback only, not on {address}; set TRACEDOCK_ADMIN_TOKEN or \
                 --admin-token-file, or make a token:\n  tracedock token create --database {database} --name admin --scope admin"
            );
        }
        let http = http.listen()?;
        let sql = sql.map(Endpoint::listen).transpose()?;
        let scheme = if http.tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}{}", http.socket.local_addr()?, self.options.connections.path_prefix);
        let mut lines = format!("Tracedock is listening on {url}\nIts data is in {database}\n");
        if let Some(sql) = &sql {
            lines += &format!("SQL clients connect to postgresql://{}\n", sql.socket.local_addr()?);
        }
        let server = Server::start(store, access, site, self.options).await?;
        // A closed standard output is no reason not to serve.
        std::io::stdout().write_all(lines.as_bytes()).ok();

        let stop = async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        };
        Ok(server.serve(iter::once(http).chain(sql).collect(), stop).await?)
    }

    fn start_logging(&self) -> anyhow::Result<()> {
        // Below `warn`, sqlx logs a notice from Postgres for every migration step that is already done.
        let filter = EnvFilter::try_new(format!("sqlx=warn,{}", self.log)).context("bad --log")?;
        let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
        match self.log_format {
            LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).with_target(false).init(),
            LogFormat::Json => logs.json().flatten_event(true).init(),
        }
        Ok(())
    }
}

/// Where the server is to listen.
struct Endpoint {
    address: SocketAddr,
    protocol: Protocol,
    tls: Option<Tls>,
    /// What to say if it cannot.
    failure: String,
}

impl Endpoint {
    async fn resolve(flag: &str, name: &str, protocol: Protocol, tls: &TlsOptions) -> anyhow::Result<Self> {
        let tls = Tls::open(tls.clone(), protocol)?;
        let failure = format!("cannot listen on {name} ({flag})");
        let mut addresses = tokio::net::lookup_host(name).await.context(failure.clone())?;
        let address = addresses.next().context("the name has no address").context(failure.clone())?;
        Ok(Self { address, protocol, tls, failure })
    }

    fn listen(self) -> anyhow::Result<Listener> {
        Ok(Listener { socket: bind(self.address).context(self.failure)?, tls: self.tls, protocol: self.protocol })
    }
}

/// Starts this program again, in the same process, with a bound on glibc's arenas. It returns only if that is not
/// needed or fails.
///
/// By default glibc makes eight arenas for each core. Each takes 64 MiB of address space and keeps much of what its
/// threads have freed, so large queries that take turns on different threads would together exceed their budget.
/// glibc reads the variable only at the start, and its other way to set this, `mallopt`, needs unsafe code.
fn bound_malloc_arenas() -> std::io::Result<()> {
    if cfg!(not(all(target_os = "linux", target_env = "gnu"))) || std::env::var_os(ARENA_VARIABLE).is_some() {
        return Ok(());
    }
    let mut arguments = std::env::args_os();
    let mut again = Command::new(std::env::current_exe()?);
    again.arg0(arguments.next().unwrap_or_default()).args(arguments).env(ARENA_VARIABLE, MAX_ARENAS);
    Err(again.exec())
}

fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket.listen(LISTEN_BACKLOG)?)
}
