//! Streams a download from the blocking thread that writes it.

use std::io::{self, BufWriter, Write};

use axum::body::Body;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::response::Builder;
use axum::response::Response;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::sync::{mpsc, oneshot};
use tracedock_client::api::{ALIGNMENT_ERROR_HEADER, GAPS_HEADER, PARTIAL_SESSIONS_HEADER};
use utoipa_axum::routes;

use super::query::combined::ChoiceParams;
use crate::api::Routes;
use crate::api::request::{Id, Query};
use crate::error::{Code, Error, Result};
use crate::query::combined::{Choice, CombinedDownload, CombinedDownloadParams};
use crate::query::{
    Audience, Download, DownloadParams, ListScope, Queries, RangeParam, Reader, Scope, View, open_for_download,
};
use crate::store::Hold;

const CHUNK_BYTES: usize = 128 << 10;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(download)).routes(routes!(download_combined))
}

/// Download the uploaded bytes, or convert the session or a slice of it.
///
/// A conversion that makes no sense is refused with the formats that do.
#[utoipa::path(get, path = "/sessions/{id}/download", tag = "queries", params(Id, DownloadParams, Scope, RangeParam),
    responses((status = OK, description = "The file", content_type = "application/octet-stream")))]
async fn download(
    queries: Queries,
    Id(id): Id,
    Query(params): Query<DownloadParams>,
    scope: ListScope,
    audience: Audience,
) -> Result<Response> {
    let keeper = queries.clone();
    let write = move |(mut view, _hold): (View, Hold), reply: Reply| {
        let _reading = keeper.keep_replaced_blocks(Some(view.session.key));
        let download = Download::new(&mut view, params, &scope)?;
        let head = head_of(download.content_type, &download.file_name);
        let head = download.length.into_iter().fold(head, |head, length| head.header(CONTENT_LENGTH, length));
        reply.send(head, |out| download.write(out))
    };
    respond(&queries, audience, move |reader| open_for_download(reader, id), write).await
}

/// Download several sessions on one time axis, with their tracks grouped by process.
///
/// It is refused if a session has events for the file and no place on the axis. The header `X-Alignment-Error-Ns` has
/// the largest `error_ns` if all are known, `X-Partial-Sessions` how many are `partial`, and `X-Recording-Gaps` in how
/// many places parts are missing. The file's metadata describes each.
#[utoipa::path(get, path = "/download", tag = "analysis", params(ChoiceParams, CombinedDownloadParams, Scope, RangeParam),
    responses((status = OK, description = "The file", content_type = "application/octet-stream")))]
async fn download_combined(
    queries: Queries,
    choice: Choice,
    Query(params): Query<CombinedDownloadParams>,
    scope: ListScope,
) -> Result<Response> {
    let keeper = queries.clone();
    let write = move |download: CombinedDownload, reply: Reply| {
        let _reading = keeper.keep_replaced_blocks(None);
        let head = head_of(download.content_type, &download.file_name)
            .header(GAPS_HEADER, download.gaps)
            .header(PARTIAL_SESSIONS_HEADER, download.partial_sessions);
        let head =
            download.alignment_error_ns.into_iter().fold(head, |head, ns| head.header(ALIGNMENT_ERROR_HEADER, ns));
        reply.send(head, |out| download.write(out))
    };
    respond(&queries, Audience::Private, move |reader| CombinedDownload::new(reader, &choice, params, &scope), write)
        .await
}

/// The blocking thread's end of a response.
struct Reply {
    head: oneshot::Sender<Builder>,
    chunks: mpsc::Sender<Bytes>,
}

impl Reply {
    fn send(self, head: Builder, write_body: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        // If the client has gone, the first write fails, so this error can be ignored.
        drop(self.head.send(head));
        let mut out = BufWriter::with_capacity(CHUNK_BYTES, ChunkWriter(self.chunks));
        let written = write_body(&mut out).and_then(|()| Ok(out.flush()?));
        // Dropping the `BufWriter` itself would flush the rest of a download that failed.
        drop(out.into_parts());
        written
    }
}

async fn respond<T: Send + 'static>(
    queries: &Queries,
    audience: Audience,
    open: impl FnOnce(&Reader) -> Result<T> + Clone + Send + 'static,
    write: impl FnOnce(T, Reply) -> Result<()> + Send + 'static,
) -> Result<Response> {
    let (head_sender, head) = oneshot::channel();
    let (sender, mut chunks) = mpsc::channel(4);
    let reply = Reply { head: head_sender, chunks: sender };
    let mut work = Some(queries.start_download(audience, open, move |opened| write(opened, reply)).await?);

    // An error before the first chunk is still a problem document. After it, the body breaks off unfinished.
    let first = chunks.recv().await;
    if let Some(work) = work.take_if(|_| first.is_none()) {
        work.await??;
    }
    let outcome = stream::iter(work).filter_map(async |work| {
        let error = work.await.map_err(Error::from).flatten().err()?;
        tracing::warn!(%error, "a download broke off");
        Some(Err(error))
    });
    let body =
        stream::iter(first).chain(stream::poll_fn(move |context| chunks.poll_recv(context))).map(Ok).chain(outcome);
    let failed = |error: &dyn std::fmt::Display| Code::Internal.with(format!("cannot start the download: {error}"));
    head.await.map_err(|error| failed(&error))?.body(Body::from_stream(body)).map_err(|error| failed(&error))
}

fn head_of(content_type: &str, file_name: &str) -> Builder {
    // The uploader chose the name, and it goes into a header and then onto someone's disk.
    let base_name = file_name.rsplit(['/', '\\']).next().unwrap_or_default().trim_start_matches('.');
    let sanitize = |c: char| if c.is_ascii_alphanumeric() || "._-+".contains(c) { c } else { '_' };
    let file_name: String = base_name.chars().map(sanitize).collect();
    let disposition = format!("attachment; filename=\"{}\"", &file_name[file_name.len().saturating_sub(200)..]);
    Response::builder().header(CONTENT_TYPE, content_type).header(CONTENT_DISPOSITION, disposition)
}

struct ChunkWriter(mpsc::Sender<Bytes>);

impl Write for ChunkWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = &bytes[..bytes.len().min(CHUNK_BYTES)];
        // A reader that stalls loses its connection (--write-timeout), which ends this wait.
        let sent = self.0.blocking_send(Bytes::copy_from_slice(chunk));
        sent.map(|()| chunk.len()).map_err(|_| io::Error::new(io::ErrorKind::BrokenPipe, "the client stopped reading"))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
