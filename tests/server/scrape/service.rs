//! A stand-in for a Go service.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use flate2::write::GzEncoder;

use crate::harness::pprof::Profile;
use crate::harness::wait_for;

#[derive(Clone)]
pub struct Answer {
    bytes: Vec<u8>,
    /// The connection stays open after the bytes, until the other side closes it.
    hangs: bool,
    delay: Duration,
}

pub fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

impl Answer {
    pub fn raw(bytes: impl Into<Vec<u8>>) -> Self {
        Self { bytes: bytes.into(), hangs: false, delay: Duration::ZERO }
    }

    pub fn with_status(status: u16, body: impl AsRef<[u8]>) -> Self {
        let head = format!("HTTP/1.1 {status} Secret\r\nContent-Length: {}\r\n\r\n", body.as_ref().len());
        Self::raw([head.as_bytes(), body.as_ref()].concat())
    }

    pub fn profile(profile: &Profile) -> Self {
        Self::with_status(200, gzip(&profile.encode()))
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    pub fn then_hang(self) -> Self {
        Self { hangs: true, ..self }
    }
}

#[derive(Default)]
struct State {
    /// By the last part of a path.
    answers: HashMap<String, VecDeque<Answer>>,
    /// The head of each request.
    requests: Vec<String>,
    is_dropped: bool,
}

pub struct Service {
    pub address: SocketAddr,
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Service {
    pub fn start() -> Self {
        Self::start_on("127.0.0.1")
    }

    pub fn start_on(ip: &str) -> Self {
        let listener = TcpListener::bind((ip, 0)).unwrap();
        let address = listener.local_addr().unwrap();
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !shared.lock().unwrap().is_dropped) {
                let shared = shared.clone();
                // The server may hang up at any moment, which is no fault.
                std::thread::spawn(move || serve(stream, &shared).ok());
            }
        });
        Self { address, url: format!("http://{address}"), state }
    }

    /// From now on a profile gets these answers in turn, and then the last one again and again.
    pub fn answer(&self, profile: &str, answers: impl IntoIterator<Item = Answer>) {
        self.state.lock().unwrap().answers.insert(profile.to_owned(), answers.into_iter().collect());
    }

    pub fn requests(&self) -> Vec<String> {
        self.state.lock().unwrap().requests.clone()
    }

    /// The path and query of each request.
    pub fn paths(&self) -> Vec<String> {
        self.requests().iter().map(|head| head.split(' ').nth(1).unwrap().to_owned()).collect()
    }

    #[track_caller]
    pub fn wait_for_more_requests(&self, count: usize) {
        let before = self.requests().len();
        wait_for("more requests", || (self.requests().len() >= before + count).then_some(()));
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.state.lock().unwrap().is_dropped = true;
        // This wakes the thread that accepts. It is refused if a scrape has just done so.
        TcpStream::connect(self.address).ok();
    }
}

fn serve(mut stream: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let mut head = String::new();
    let mut reader = BufReader::new(&stream);
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Ok(());
        }
    }
    let path = head.split([' ', '?']).nth(1).unwrap();
    let mut state = state.lock().unwrap();
    let answer = match state.answers.get_mut(path.rsplit('/').next().unwrap()) {
        Some(answers) if answers.len() > 1 => answers.pop_front().unwrap(),
        Some(answers) => answers[0].clone(),
        None => Answer::with_status(404, "secret"),
    };
    state.requests.push(head);
    drop(state);
    std::thread::sleep(answer.delay);
    stream.write_all(&answer.bytes)?;
    if answer.hangs {
        io::copy(&mut stream, &mut io::sink())?;
    }
    Ok(())
}
