//! The loopback port to which the browser brings the code.

use std::io;
use std::net::Ipv4Addr;
use std::sync::mpsc::SyncSender;
use std::time::Duration;

use anyhow::anyhow;
use axum::Router;
use axum::http::{StatusCode, Uri};
use axum::routing::get;
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

/// How long the browser's answer may take to go out. A stray connection holds the command no longer.
const CLOSING_TIME: Duration = Duration::from_secs(1);

/// It listens until it is dropped.
pub struct Callback {
    pub port: u16,
    runtime: Runtime,
    stop: CancellationToken,
    server: JoinHandle<io::Result<()>>,
}

#[derive(Deserialize)]
struct Answer {
    state: String,
    /// There is none if the person declined.
    code: Option<String>,
}

impl Callback {
    /// Passes on the first answer that has this `state`. Any program on the machine can connect, so others are ignored.
    pub fn listen(state: String, answers: SyncSender<anyhow::Result<String>>) -> io::Result<Self> {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
        let port = listener.local_addr()?.port();
        let receive = async move |uri: Uri| {
            let answer = serde_html_form::from_str::<Answer>(uri.query().unwrap_or_default()).ok();
            let Some(Answer { code, .. }) = answer.filter(|answer| answer.state == state) else {
                return (StatusCode::BAD_REQUEST, "This is not the answer that `tracedock login` waits for.\n");
            };
            // This fails only if an answer came before.
            answers.try_send(code.ok_or_else(|| anyhow!("the login was declined in the browser"))).ok();
            (StatusCode::OK, "You can close this tab and go back to the terminal.\n")
        };
        let stop = CancellationToken::new();
        let stopped = stop.clone().cancelled_owned();
        let router = Router::new().route("/", get(receive));
        let server = runtime.spawn(async move { axum::serve(listener, router).with_graceful_shutdown(stopped).await });
        Ok(Self { port, runtime, stop, server })
    }
}

impl Drop for Callback {
    fn drop(&mut self) {
        self.stop.cancel();
        self.runtime.block_on(async { tokio::time::timeout(CLOSING_TIME, &mut self.server).await.ok() });
    }
}
