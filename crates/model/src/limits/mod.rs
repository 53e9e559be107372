//! The ceilings that keep memory bounded whatever a sender does. Each is a flag of `tracedock serve`.

mod reader_memory;

use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use clap::{Args, Command, FromArgMatches};
use reader_memory::ReaderPool;
pub use reader_memory::ReaderShare;

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// Largest upload, as sent
    #[arg(long, env = "TRACEDOCK_MAX_UPLOAD_SIZE", default_value = "16GiB", value_parser = parse_size, value_name = "SIZE")]
    pub max_upload_size: u64,

    /// Most bytes that one upload may inflate to
    #[arg(long, env = "TRACEDOCK_MAX_INFLATED_SIZE", default_value = "128GiB", value_parser = parse_size, value_name = "SIZE")]
    pub max_inflated_size: u64,

    /// Largest batch, both as sent and inflated
    #[arg(long, env = "TRACEDOCK_MAX_BATCH_SIZE", default_value = "32MiB", value_parser = parse_size, value_name = "SIZE")]
    pub max_batch_size: u64,

    /// Largest single record of a file: a line, a JSON value, a protobuf message
    #[arg(long, env = "TRACEDOCK_MAX_RECORD_SIZE", default_value = "64MiB", value_parser = parse_size, value_name = "SIZE")]
    pub max_record_size: u64,

    /// Most memory for the tables that one reader must keep until the end of its file; concurrent readers share it
    #[arg(long, env = "TRACEDOCK_MAX_READER_MEMORY", default_value = "1GiB", value_parser = parse_size, value_name = "SIZE")]
    pub max_reader_memory: u64,

    /// Longest name of a span, function, file, track, counter or metric
    #[arg(long, env = "TRACEDOCK_MAX_NAME_LENGTH", default_value = "64KiB", value_parser = parse_size, value_name = "SIZE")]
    pub max_name_length: u64,

    /// Most bytes of names in a session: those of its sites, tracks, counters and metrics together
    #[arg(long, env = "TRACEDOCK_MAX_SESSION_NAMES", default_value = "128MiB", value_parser = parse_size, value_name = "SIZE")]
    pub max_session_names: u64,

    /// Deepest nesting of spans, and most frames in a stack
    #[arg(long, env = "TRACEDOCK_MAX_DEPTH", default_value_t = 65_000, value_name = "N")]
    pub max_depth: u16,

    /// Most distinct sites in a session; tracks, counters and metrics have the same limit each
    #[arg(long, env = "TRACEDOCK_MAX_SITES", default_value_t = 1_000_000, value_name = "N")]
    pub max_sites: u32,

    /// Most files in one archive or multipart upload
    #[arg(long, env = "TRACEDOCK_MAX_ARCHIVE_MEMBERS", default_value_t = 10_000, value_name = "N")]
    pub max_archive_members: usize,

    /// How long a batch or a JSON body may take to arrive
    #[arg(long, env = "TRACEDOCK_BODY_TIMEOUT", default_value = "2m", value_parser = humantime::parse_duration, value_name = "TIME")]
    pub body_timeout: Duration,

    /// How long an upload may send nothing; a pipe from an idle program is quiet for a long time
    #[arg(long, env = "TRACEDOCK_UPLOAD_IDLE_TIMEOUT", default_value = "1h", value_parser = humantime::parse_duration, value_name = "TIME")]
    pub upload_idle_timeout: Duration,

    /// The memory of all the uploads of a server. Clones of the limits share it.
    #[arg(skip)]
    pub upload_memory: Arc<ReaderPool>,

    /// Tracy captures have a pool of their own, because they cannot wait for an upload to end.
    #[arg(skip)]
    pub capture_memory: Arc<ReaderPool>,
}

impl Limits {
    pub fn check_name(&self, name: &str) -> Result<(), LimitExceeded> {
        if name.len() as u64 <= self.max_name_length {
            return Ok(());
        }
        Err(LimitExceeded::bytes(format!("a name of {} bytes", name.len()), self.max_name_length, "max-name-length"))
    }

    pub fn check_session_names(&self, bytes: u64) -> Result<(), LimitExceeded> {
        if bytes <= self.max_session_names {
            return Ok(());
        }
        Err(LimitExceeded::bytes("the size of the session's names", self.max_session_names, "max-session-names"))
    }

    #[inline]
    pub fn check_stack(&self, frames: usize) -> Result<(), LimitExceeded> {
        if frames <= self.max_depth.into() {
            return Ok(());
        }
        Err(LimitExceeded::count(format!("a stack of {frames} frames"), self.max_depth.into(), "max-depth"))
    }

    pub fn check_definitions(&self, definitions: usize) -> Result<(), LimitExceeded> {
        if definitions <= self.max_sites as usize {
            return Ok(());
        }
        let what = "the number of distinct sites, tracks, counters or metrics";
        Err(LimitExceeded::count(what, self.max_sites.into(), "max-sites"))
    }
}

impl Default for Limits {
    fn default() -> Self {
        let command = Self::augment_args(Command::new("tracedock")).mut_args(|flag| flag.env(None));
        Self::from_arg_matches(&command.get_matches_from(["tracedock"])).expect("every limit has a default")
    }
}

pub fn parse_size(text: &str) -> Result<u64, String> {
    text.parse::<ByteSize>().map(|size| size.as_u64())
}

/// For a size at which data is deleted or refused, where a forgotten unit would make 100 GiB into 100 bytes.
pub fn parse_size_with_unit(text: &str) -> Result<u64, String> {
    if text.trim().parse::<f64>().is_ok() { Err("give a unit, as in 100GiB".to_owned()) } else { parse_size(text) }
}

// About what `serde_json::Value` takes: an object's first node has room for eleven entries.
const JSON_OBJECT_BYTES: usize = 640;
const JSON_ENTRY_BYTES: usize = 64;

/// Refuses JSON that is too intricate to parse into a tree, which can take a hundred times the memory of its text.
pub fn check_json_tree(text: &str) -> Result<(), LimitExceeded> {
    const MAX_TREE_BYTES: usize = 64 << 20;
    if text.len() > MAX_TREE_BYTES / JSON_OBJECT_BYTES && json_tree_bytes(text) > MAX_TREE_BYTES {
        let what = "the memory for the parts of one JSON value";
        return Err(LimitExceeded::fixed(what, ByteSize(MAX_TREE_BYTES as u64)));
    }
    Ok(())
}

/// About how much memory JSON takes as a tree, not counting its strings.
pub fn json_tree_bytes(text: &str) -> usize {
    let mut bytes = text.bytes();
    let mut is_in_string = false;
    let mut tree_bytes = 0;
    while let Some(byte) = bytes.next() {
        match (byte, is_in_string) {
            (b'\\', _) => drop(bytes.next()),
            (b'"', _) => is_in_string = !is_in_string,
            (b'{', false) => tree_bytes += JSON_OBJECT_BYTES,
            (b'[' | b',', false) => tree_bytes += JSON_ENTRY_BYTES,
            _ => {}
        }
    }
    tree_bytes
}

/// Input that went past a limit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{what} exceeds the limit of {limit}{}", .flag.map(|flag| format!("; raise it with --{flag}")).unwrap_or_default())]
pub struct LimitExceeded {
    what: String,
    limit: String,
    flag: Option<&'static str>,
    is_shared: bool,
}

impl LimitExceeded {
    /// `flag` is the limit's flag without its dashes.
    pub fn bytes(what: impl Into<String>, limit: u64, flag: &'static str) -> Self {
        Self { what: what.into(), limit: ByteSize(limit).to_string(), flag: Some(flag), is_shared: false }
    }

    pub fn count(what: impl Into<String>, limit: u64, flag: &'static str) -> Self {
        Self { what: what.into(), limit: limit.to_string(), flag: Some(flag), is_shared: false }
    }

    /// A limit that is part of a format or protocol, so that no flag raises it.
    pub fn fixed(what: impl Into<String>, limit: impl ToString) -> Self {
        Self { what: what.into(), limit: limit.to_string(), flag: None, is_shared: false }
    }

    /// A limit on what concurrent work holds together.
    pub fn shared(what: impl Into<String>, limit: u64, flag: &'static str) -> Self {
        Self { is_shared: true, ..Self::bytes(what, limit, flag) }
    }

    /// Whether the same request may succeed later, when the server has less to do.
    pub fn is_shared(&self) -> bool {
        self.is_shared
    }
}
