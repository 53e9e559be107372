//! A server with `--sql-listen`, psql, and a client that sends the protocol's messages one by one.

use std::io::{BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use prost::Message;
use serde_json::json;

use super::{Api, Database, Server, proto, tool};

pub struct SqlServer {
    pub http: Server,
    /// The host and port of the SQL listener.
    pub address: String,
}

impl SqlServer {
    pub fn start(database: &Database, flags: &[&str]) -> Self {
        let mut command = Server::command();
        command.args(["serve", "--database", &database.url, "--listen", "127.0.0.1:0", "--sql-listen", "127.0.0.1:0"]);
        Self::spawn(command.args(flags))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let (http, printed) = Server::spawn(command);
        Self { http, address: printed.rsplit_once("postgresql://").unwrap().1.to_owned() }
    }

    pub fn url(&self, password: &str) -> String {
        format!("postgresql://anyone:{password}@{}/anything", self.address)
    }

    /// It prints bare rows, and errors with their SQLSTATE. `options` is the query of its URL.
    pub fn psql(&self, password: &str, options: &str) -> Command {
        tool(&["apt", "postgresql-client"]);
        let mut psql = Command::new("psql");
        psql.env_clear().env("PATH", "/usr/bin:/bin").env("LC_ALL", "C.UTF-8");
        psql.args(["-XAtw", "-v", "VERBOSITY=verbose", &format!("{}?{options}", self.url(password))]);
        psql
    }

    pub fn connect(&self) -> Client {
        let socket = TcpStream::connect(&self.address).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
        Client { socket: BufReader::new(socket), key: Vec::new() }
    }

    /// It sends the settings that Grafana's driver does. The password is empty for a server with no token.
    pub fn log_in(&self, password: &str) -> Client {
        let mut client = self.connect();
        client.start("client_encoding\0UTF8\0datestyle\0ISO, MDY\0extra_float_digits\x002\0");
        if !password.is_empty() {
            client.send(b'p', format!("{password}\0"));
        }
        assert!(client.read_reply().tags.ends_with("KZ"));
        client
    }
}

pub struct Client {
    socket: BufReader<TcpStream>,
    /// What a cancel request must give.
    pub key: Vec<u8>,
}

/// What a server sent before it was ready again or closed the connection.
#[derive(Debug, Default)]
pub struct Reply {
    /// The type of each message but the rows.
    pub tags: String,
    /// Each name with the id of its type.
    pub columns: Vec<(String, u32)>,
    pub parameter_types: Vec<u32>,
    /// The cells of each are joined by `|`.
    pub rows: Vec<String>,
    /// The SQLSTATE of the last error.
    pub state: String,
    pub message: String,
}

impl Client {
    pub fn write(&mut self, bytes: &[u8]) {
        self.socket.get_mut().write_all(bytes).unwrap();
    }

    pub fn send_untagged(&mut self, body: &[u8]) {
        self.write(&[&(body.len() as u32 + 4).to_be_bytes(), body].concat());
    }

    /// `settings` has names and values, each with a zero byte after it.
    pub fn start(&mut self, settings: &str) {
        self.send_untagged(format!("\0\x03\0\0user\0anyone\0{settings}\0").as_bytes());
    }

    pub fn send(&mut self, tag: u8, body: impl AsRef<[u8]>) {
        let body = body.as_ref();
        self.write(&[&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat());
    }

    pub fn query(&mut self, text: &str) -> Reply {
        self.send(b'Q', format!("{text}\0"));
        self.read_reply()
    }

    #[track_caller]
    pub fn rows(&mut self, text: &str) -> Vec<String> {
        let reply = self.query(text);
        assert!(reply.tags.ends_with("CZ"), "{text}\n{reply:?}");
        reply.rows
    }

    pub fn parse(&mut self, name: &str, text: &str) {
        self.send(b'P', format!("{name}\0{text}\0\0\0"));
    }

    /// With no parameters, and with text as the format.
    pub fn bind(&mut self, portal: &str, statement: &str) {
        self.send(b'B', format!("{portal}\0{statement}\0\0\0\0\0\0\0"));
    }

    pub fn execute(&mut self, portal: &str, max_rows: u32) {
        self.send(b'E', [portal.as_bytes(), &[0], &max_rows.to_be_bytes()].concat());
    }

    pub fn sync(&mut self) -> Reply {
        self.send(b'S', "");
        self.read_reply()
    }

    pub fn read_reply(&mut self) -> Reply {
        let mut reply = Reply::default();
        while !reply.tags.ends_with('Z')
            && let Some((tag, body)) = self.read_message()
        {
            reply.add(tag, &body);
            if tag == b'K' {
                self.key = body;
            }
        }
        reply
    }

    /// `None` once the connection is closed.
    pub fn read_message(&mut self) -> Option<(u8, Vec<u8>)> {
        let [tag, length @ ..]: [u8; 5] = self.read(5)?.try_into().unwrap();
        Some((tag, self.read(u32::from_be_bytes(length) as usize - 4)?))
    }

    fn read(&mut self, count: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; count];
        match self.socket.read_exact(&mut bytes) {
            Err(error) if matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => None,
            outcome => Some(outcome.map(|()| bytes).unwrap()),
        }
    }
}

impl Reply {
    fn add(&mut self, tag: u8, body: &[u8]) {
        let number = |bytes: &[u8]| u32::from_be_bytes(bytes[..4].try_into().unwrap());
        let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
        let mut rest = body.get(2..).unwrap_or_default();
        match tag {
            b'D' => {
                let mut cells = Vec::new();
                while let Some(length) = rest.split_off(..4).map(number) {
                    cells.push(rest.split_off(..length as usize).map_or("NULL".to_owned(), text));
                }
                return self.rows.push(cells.join("|"));
            }
            b'T' => {
                while let Some(end) = rest.iter().position(|byte| *byte == 0) {
                    self.columns.push((text(&rest[..end]), number(&rest[end + 7..])));
                    rest = &rest[end + 19..];
                }
            }
            b't' => self.parameter_types = rest.chunks(4).map(number).collect(),
            b'E' => {
                let field = |code: u8| body.split(|byte| *byte == 0).find_map(|field| field.strip_prefix(&[code]));
                self.state = text(field(b'C').unwrap());
                self.message = text(field(b'M').unwrap());
            }
            _ => {}
        }
        self.tags.push(tag.into());
    }
}

/// Three runs of `game`. The Nth has frames of 10 N and 20 N ms, and two `draw` spans of N ms.
pub fn record_runs(api: &Api) {
    let runs = [("aaa", "2026-01-01T10:00:07.25Z"), ("bbb", "2026-01-02T10:00:00Z"), ("bbb", "2026-01-02T10:04:00Z")];
    for (scale, (commit, started_at)) in (1..).zip(runs) {
        record_run(api, json!({"name": "game", "labels": {"commit": commit}, "started_at": started_at}), "draw", scale);
    }
}

/// `create` is the body that creates the session.
pub fn record_run(api: &Api, create: serde_json::Value, span_name: &str, scale: i64) {
    let session = api.create(create);
    let frame = |index: i64| proto::Interval {
        start_ns: index * 100_000_000,
        duration_ns: Some((index + 1) * scale * 10_000_000),
        ..Default::default()
    };
    let sites = vec![proto::Site { name: "Frame".to_owned(), ..Default::default() }];
    api.put_batch(
        &session,
        0,
        proto::Batch { sites, intervals: vec![frame(0), frame(1)], ..Default::default() }.encode_to_vec(),
    );
    let duration_ns = scale * 1_000_000;
    let span = |start_ns| json!({"name": span_name, "track": "main", "start_ns": start_ns, "duration_ns": duration_ns});
    api.put_batch(&session, 1, json!({"spans": [span(0), span(100_000_000)]}).to_string());
    api.finish(&session, 2);
}
