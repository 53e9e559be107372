//! Uploading files: one as the body, or the files of one run as multipart.

use axum::extract::multipart::MultipartError;
use axum::extract::{FromRequest, Multipart, Request, State};
use axum::routing::put;
use serde::Deserialize;
use tempfile::{NamedTempFile, TempPath};
use tokio::io::AsyncWriteExt;
use tracedock_client::api::SessionBody;
use tracedock_formats::{FORMATS, Format};
use tracedock_model::limits::LimitExceeded;
use tracedock_model::{Labels, Session};
use utoipa::IntoParams;
use utoipa_axum::routes;

use crate::access::Permit;
use crate::api::request::{Id, Path, Query, ReadAhead, UploadStream, has_type};
use crate::api::v1::sessions::{Created, created};
use crate::api::{App, Routes};
use crate::error::{Code, Result, root_cause};
use crate::ingest::{Destination, Ingest, NewSession, Upload, UploadBody};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(upload))
        .routes(routes!(upload_named))
        .routes(routes!(add_files))
        .routes(routes!(add_named_file))
        // `curl -T -` has no file name to add to the URL.
        .route("/uploads", put(upload))
        .route("/uploads/", put(upload).post(upload))
        .route("/sessions/{id}/files", put(add_files))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Naming {
    /// The session's name. If not given, it is the first file's name, or for the files of a rocprof run, the run's.
    name: Option<String>,
    /// `key=value`. It may repeat.
    #[serde(default)]
    #[param(required = false)]
    label: Vec<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct FileParams {
    /// Found from the content if not given.
    format: Option<String>,
    /// The name that a download of the original gets. It never decides the format.
    filename: Option<String>,
}

impl FileParams {
    fn or_named(self, filename: String) -> Self {
        Self { filename: self.filename.or(Some(filename)), ..self }
    }
}

#[expect(dead_code, reason = "it only documents the header")]
#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
struct Idempotency {
    /// Makes a retry harmless. An upload that has one is stored whole or not at all.
    #[param(rename = "Idempotency-Key")]
    key: Option<String>,
}

/// Upload a file as the body, or the files of one run as multipart or an archive.
///
/// The answer is the ended session, also when it is `partial` or `empty`. If nothing is readable it is 422, and
/// nothing is stored. The session of a slow upload can be queried while it arrives.
#[utoipa::path(post, path = "/uploads", tag = "uploads", params(Naming, FileParams, Idempotency),
    request_body(content(("application/octet-stream"), ("multipart/form-data"))), responses((status = CREATED, body = SessionBody)))]
async fn upload(
    State(app): State<App>,
    permit: Permit,
    Query(naming): Query<Naming>,
    Query(file): Query<FileParams>,
    request: Request,
) -> Result<Created> {
    let mut labels = Labels::new();
    for pair in &naming.label {
        let no_value = || Code::InvalidRequest.with(format!("the label {pair:?} has no value; write label=key=value"));
        let (name, value) = pair.split_once('=').ok_or_else(no_value)?;
        if labels.insert(name.to_owned(), value.to_owned()).is_some_and(|earlier| earlier != value) {
            return Err(Code::InvalidRequest.with(format!("the label {name:?} is given two values")));
        }
    }
    let sender = permit.sender()?;
    let new = NewSession { name: naming.name.unwrap_or_default(), labels, sender, ..NewSession::default() };
    receive(app, Destination::New(new), file, request).await.map(created)
}

/// Upload a file with `curl -T`.
#[utoipa::path(put, path = "/uploads/{filename}", tag = "uploads", params(("filename" = String, Path), Naming, FileParams, Idempotency),
    request_body(content(("application/octet-stream"))), responses((status = CREATED, body = SessionBody)))]
async fn upload_named(
    app: State<App>,
    permit: Permit,
    Path(filename): Path<String>,
    naming: Query<Naming>,
    Query(file): Query<FileParams>,
    request: Request,
) -> Result<Created> {
    upload(app, permit, naming, Query(file.or_named(filename)), request).await
}

/// Upload files into a live session, which stays live.
#[utoipa::path(post, path = "/sessions/{id}/files", tag = "uploads", params(Id, FileParams, Idempotency),
    request_body(content(("application/octet-stream"), ("multipart/form-data"))), responses((status = CREATED, body = SessionBody)))]
async fn add_files(
    State(app): State<App>,
    permit: Permit,
    Id(id): Id,
    Query(file): Query<FileParams>,
    request: Request,
) -> Result<Created> {
    receive(app, Destination::Existing(permit.projects, id), file, request).await.map(created)
}

/// Upload a file into a live session with `curl -T`.
#[utoipa::path(put, path = "/sessions/{id}/files/{filename}", tag = "uploads",
    params(Id, ("filename" = String, Path), FileParams, Idempotency),
    request_body(content(("application/octet-stream"))), responses((status = CREATED, body = SessionBody)))]
async fn add_named_file(
    app: State<App>,
    permit: Permit,
    id: Id,
    Path((_, filename)): Path<(String, String)>,
    Query(file): Query<FileParams>,
    request: Request,
) -> Result<Created> {
    add_files(app, permit, id, Query(file.or_named(filename)), request).await
}

async fn receive(app: App, destination: Destination, file: FileParams, request: Request) -> Result<Session> {
    let format = file.format.as_deref().map(format_named).transpose()?;
    let (parts, body) = request.into_parts();
    let key = parts.headers.get("idempotency-key").filter(|key| !key.is_empty());
    let key = key.map(|key| String::from_utf8_lossy(key.as_bytes()).into_owned());

    let stream = UploadStream::new(body, app.ingest.clone())?;
    let slot = app.ingest.upload_slot(&destination, key.as_ref()).await?;
    let body = if has_type(&parts.headers, "multipart/form-data") {
        let multipart = Multipart::from_request(Request::from_parts(parts, stream.into_body()), &()).await;
        spool(multipart.map_err(|error| Code::InvalidRequest.with(error.body_text()))?, &app.ingest).await?
    } else {
        UploadBody::Stream { name: file.filename, source: Box::new(ReadAhead::new(stream)) }
    };
    app.ingest.upload(Upload { destination, format, key, body, slot }).await
}

fn format_named(name: &str) -> Result<&'static dyn Format> {
    FORMATS.iter().copied().find(|format| format.name() == name).ok_or_else(|| {
        let names: std::collections::BTreeSet<_> = FORMATS.iter().map(|format| format.name()).collect();
        Code::InvalidRequest.with(format!("there is no format {name:?}; leave it out, or choose from {names:?}"))
    })
}

/// A reader may need to see all files of a run before it reads one, so they go to disk first.
async fn spool(mut multipart: Multipart, ingest: &Ingest) -> Result<UploadBody> {
    let mut files = Vec::new();
    let fault = spool_parts(&mut multipart, &mut files, ingest).await?.err();
    let fault = fault.map(|error| format!("the multipart body broke off: {}", root_cause(&error)));
    match fault {
        Some(fault) if files.is_empty() => Err(Code::InvalidRequest.with(fault)),
        fault => Ok(UploadBody::Files { files, fault }),
    }
}

/// The inner error means that the body broke off, after which the files so far are still worth reading.
async fn spool_parts(
    multipart: &mut Multipart,
    files: &mut Vec<(Option<String>, TempPath)>,
    ingest: &Ingest,
) -> Result<Result<(), MultipartError>> {
    loop {
        let mut part = match multipart.next_field().await {
            Ok(Some(part)) => part,
            end => return Ok(end.map(drop)),
        };
        if files.len() == ingest.limits.max_archive_members {
            return Err(LimitExceeded::count("the number of files", files.len() as u64, "max-archive-members").into());
        }
        let (file, path) = NamedTempFile::new()?.into_parts();
        files.push((part.file_name().or(part.name()).map(str::to_owned), path));
        let mut file = tokio::fs::File::from_std(file);
        let ended = loop {
            match part.chunk().await {
                Ok(Some(chunk)) => {
                    ingest.space.check_for_files()?;
                    file.write_all(&chunk).await?;
                }
                end => break end.map(drop),
            }
        };
        file.flush().await?;
        if ended.is_err() {
            return Ok(ended);
        }
    }
}
