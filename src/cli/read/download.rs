//! `tracedock download`.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::Method;
use reqwest::blocking::Response;
use reqwest::header::CONTENT_DISPOSITION;
use serde_json::json;
use tracedock_client::api::{ALIGNMENT_ERROR_HEADER, GAPS_HEADER, PARTIAL_SESSIONS_HEADER};

use super::range::ListRange;
use super::subject::Subject;
use crate::cli::print;
use crate::cli::remote::Remote;

#[derive(Args)]
pub struct Download {
    #[command(flatten)]
    subject: Subject,

    #[command(flatten)]
    remote: Remote,

    /// original, chrome-json, perfetto, tracy, pprof, folded, speedscope, parquet or csv [default: an upload's original]
    #[arg(short, long, env = "TRACEDOCK_DOWNLOAD_FORMAT")]
    format: Option<String>,

    /// The metric, for a format that carries only one
    #[arg(long, env = "TRACEDOCK_METRIC")]
    metric: Option<String>,

    /// The kind of event, for parquet and csv, such as intervals [default: the first that the session has]
    #[arg(long, env = "TRACEDOCK_TABLE")]
    table: Option<String>,

    #[command(flatten)]
    range: ListRange,

    /// Where to write; - is standard output [default: a new file, named by the server]
    #[arg(short, long, env = "TRACEDOCK_OUTPUT", value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Download {
    pub fn run(self) -> anyhow::Result<()> {
        const BROKE_OFF: &str = "the download broke off; try again";
        let client = self.remote.connect()?;
        let route = self.subject.resolve(&client, "download")?;
        let request = client.request(Method::GET, &route.path).query(&route.query);
        let options = [("format", &self.format), ("metric", &self.metric), ("table", &self.table)];
        let mut response = client.send(request.query(&options).query(&self.range))?;
        note_doubts(&response);
        let name = || offered_name(&response).unwrap_or_else(|| "download".to_owned());
        let path = self.output.clone().unwrap_or_else(|| name().into());
        if path == Path::new("-") {
            let written = io::copy(&mut response, &mut io::stdout().lock());
            return print::ignore_closed_pipe(written.map(drop)).context(BROKE_OFF);
        }
        ensure!(self.output.is_some() || !path.exists(), "{} exists; say where to write with --output", path.display());

        let unwritable = || format!("cannot write {}", path.display());
        let progress = ProgressBar::no_length().with_style(ProgressStyle::with_template("{bytes}, {bytes_per_sec}")?);
        let mut copy = |file: &mut File| io::copy(&mut progress.wrap_read(&mut response), file).context(BROKE_OFF);
        let bytes = if path.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
            // A device, a pipe or a link must not be replaced.
            copy(&mut File::create(&path).with_context(unwritable)?)?
        } else {
            // A download that breaks off leaves no file that could be taken for whole.
            let folder = path.parent().unwrap_or(Path::new("."));
            let file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
            let mut file = file.with_context(unwritable)?;
            let bytes = copy(file.as_file_mut())?;
            file.persist(&path).with_context(unwritable)?;
            bytes
        };
        progress.finish_and_clear();
        if self.remote.json {
            print::json(&json!({"path": path.to_string_lossy(), "bytes": bytes}))?;
        } else {
            print::line(format!("Wrote {} ({})", path.display(), print::size(bytes)))?;
        }
        Ok(())
    }
}

/// Passes on what the headers of a download of several sessions say about them.
fn note_doubts(response: &Response) {
    let number = |name| response.headers().get(name)?.to_str().ok()?.parse().ok().filter(|number: &i64| *number > 0);
    if let Some(error) = number(ALIGNMENT_ERROR_HEADER).map(print::duration) {
        print::note(format!(
            "the sessions are aligned to within {error}, plus any difference between machines' clocks"
        ));
    }
    if let Some(count) = number(PARTIAL_SESSIONS_HEADER) {
        print::note(format!("data is missing in {count} of the sessions; `tracedock ls --state partial` lists them"));
    }
    if let Some(count) = number(GAPS_HEADER) {
        let places = if count == 1 { "1 place".to_owned() } else { format!("{count} places") };
        print::note(format!("parts of a recording are missing in {places}; the program was not idle there"));
    }
}

/// Only a plain name is taken, so that a server cannot choose where the file goes.
fn offered_name(response: &Response) -> Option<String> {
    let name = response.headers().get(CONTENT_DISPOSITION)?.to_str().ok()?.split('"').nth(1)?;
    (!name.is_empty() && !name.starts_with(['.', '-']) && !name.contains('/')).then(|| name.to_owned())
}
