//! A queue of requests that a thread of its own sends in order.
//!
//! Every request goes through the spool, so a command that is killed loses nothing that it had queued. Where the spool
//! has no room or cannot be written, a little memory stands in, and a source that outruns the server waits for it. No
//! source waits for a server that has stopped taking requests.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::Value;
use tracedock_model::{Diagnostic, DiagnosticCode, SessionId};

use super::refusals::{Courier, Settled};
use crate::{Backoff, Client, Finish, NewSession, Request, Spool, Upload};

const MAX_MEMORY_BYTES: u64 = 16 << 20;
/// With no room left, how long a source waits for a request that the server is working on, and for one that has failed.
/// The source may be a program that is exiting.
const MAX_WAIT_FOR_ANSWER: Duration = Duration::from_secs(10);
const MAX_WAIT_FOR_RETRY: Duration = Duration::from_secs(3);
/// The least that a file takes on disk. Counting it also bounds the length of the queue.
const MIN_ENTRY_BYTES: u64 = 4096;
/// Well within the two minutes after which the server gives up on a quiet stream.
const HEARTBEAT: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Outbox(Arc<Shared>);

struct Shared {
    client: Client,
    spool: Option<Spool>,
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    entries: VecDeque<Entry>,
    added: u64,
    settled: u64,
    /// Since when a source has waited for room without the server taking anything.
    stalled_since: Option<Instant>,
    disk_room: u64,
    memory_bytes: u64,
    /// How many batches each unfinished session has.
    batches: BTreeMap<SessionId, u64>,
    /// Why the first entry failed, and whether waiting can help.
    trouble: Option<(String, bool)>,
    is_closed: bool,
    report: Report,
}

#[derive(Clone)]
struct Entry {
    name: String,
    bytes: u64,
    /// For one that is not on disk.
    held: Option<Arc<(Request, Vec<u8>)>>,
}

#[derive(Default)]
pub struct Report {
    /// The sessions that ended, as the server describes them.
    pub sessions: Vec<Value>,
    /// What was given up, and why.
    pub failures: Vec<String>,
    /// Why the rest is still in the spool.
    pub held_up_by: Option<String>,
    /// Something was neither sent nor spooled.
    pub has_loss: bool,
}

impl Outbox {
    /// `room` is how many bytes it may add to the spool.
    pub fn new(client: Client, spool: Option<Spool>, room: u64) -> Self {
        Self::start(client, spool, Queue { disk_room: room, ..Queue::default() })
    }

    /// Sends what an earlier command left.
    pub fn resume(client: Client, spool: Spool) -> io::Result<Self> {
        let entries = spool.names()?.into_iter().map(|name| Entry { name, bytes: 0, held: None }).collect();
        Ok(Self::start(client, Some(spool), Queue { entries, ..Queue::default() }))
    }

    fn start(client: Client, spool: Option<Spool>, queue: Queue) -> Self {
        let shared = Arc::new(Shared { client, spool, queue: Mutex::new(queue), changed: Condvar::new() });
        let sender = shared.clone();
        std::thread::spawn(move || sender.send_all());
        Self(shared)
    }

    pub fn create(&self, session: NewSession, format: Option<&str>, started_at: Timestamp) -> SessionId {
        let id = SessionId::random();
        let mut queue = self.0.lock();
        self.0.add(
            &mut queue,
            Request::Create { id, session, format: format.map(str::to_owned), started_at },
            &[],
            true,
        );
        queue.batches.insert(id, 0);
        if let Some(spool) = &self.0.spool {
            let loss = Diagnostic::loss(DiagnosticCode::RelayStopped, "tracedock was killed before the run ended");
            // Without it, the session of a killed command ends when the server tires of waiting.
            spool.write(&last_resort(id), &Request::Finish { id, finish: Finish::because(loss) }, &[]).ok();
        }
        id
    }

    /// Says whether there was room. A vital batch always has room, so it must be one of few.
    pub fn batch(&self, id: SessionId, body: &[u8], is_vital: bool) -> bool {
        let mut queue = self.0.lock();
        while !self.0.add_batch(&mut queue, id, body, is_vital) {
            let max_wait = match queue.trouble {
                _ if queue.is_closed => return false,
                None => MAX_WAIT_FOR_ANSWER,
                Some((_, may_pass)) if may_pass => MAX_WAIT_FOR_RETRY,
                Some(_) => return false,
            };
            if queue.stalled_since.get_or_insert_with(Instant::now).elapsed() >= max_wait {
                return false;
            }
            queue = self.0.wait(queue, Duration::from_millis(50));
        }
        true
    }

    pub fn has_spool(&self) -> bool {
        self.0.spool.is_some()
    }

    pub fn files(&self, id: SessionId, mut upload: Upload) {
        let queue = &mut *self.0.lock();
        if let Some(spool) = &self.0.spool {
            spool.adopt(&mut upload, &mut queue.disk_room);
        }
        self.0.add(queue, Request::Files { id, upload }, &[], true);
    }

    pub fn finish(&self, id: SessionId, finish: Finish) {
        let mut queue = self.0.lock();
        let finish = Finish { batches: queue.batches.remove(&id), ..finish };
        self.0.add(&mut queue, Request::Finish { id, finish }, &[], true);
        let is_spooled = queue.entries.back().is_some_and(|entry| entry.held.is_none());
        if let Some(spool) = self.0.spool.as_ref().filter(|_| is_spooled) {
            spool.remove(&last_resort(id));
        }
    }

    /// Waits until all is sent, the server has taken nothing for `max_wait`, or `is_interrupted` says so. That is told
    /// for how long the server has taken nothing.
    pub fn close(&self, max_wait: Duration, is_interrupted: impl Fn(Duration) -> bool) -> Report {
        let mut queue = self.0.lock();
        let mut settled = queue.settled;
        let mut progress_at = Instant::now();
        let mut settled_at = progress_at;
        let held_up_by = loop {
            if settled != queue.settled {
                settled = queue.settled;
                progress_at = Instant::now();
                settled_at = progress_at;
            }
            let is_late = progress_at.elapsed() >= max_wait;
            match &queue.trouble {
                _ if queue.entries.is_empty() => break None,
                Some((cause, may_pass)) if is_late || !may_pass => break Some(cause.clone()),
                _ if is_interrupted(settled_at.elapsed()) => break Some("sending was interrupted".to_owned()),
                None if is_late => {
                    drop(queue);
                    let health = self.0.client.check_health();
                    queue = self.0.lock();
                    progress_at = Instant::now();
                    if let Err(error) = health
                        && settled == queue.settled
                    {
                        break Some(error.to_string());
                    }
                }
                _ => {}
            }
            queue = self.0.wait(queue, Duration::from_millis(50));
        };
        queue.is_closed = true;
        self.0.changed.notify_all();

        let mut has_loss = queue.entries.iter().any(|entry| entry.held.is_some());
        match &self.0.spool {
            Some(spool) if held_up_by.is_none() => spool.discard(),
            Some(spool) => has_loss |= spool.sync().is_err(),
            None => {}
        }
        Report { held_up_by, has_loss, ..std::mem::take(&mut queue.report) }
    }
}

/// The name of the request that ends a session whose command was killed. It sorts after all numbers.
fn last_resort(id: SessionId) -> String {
    format!("last-{id}")
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait<'a>(&self, queue: MutexGuard<'a, Queue>, timeout: Duration) -> MutexGuard<'a, Queue> {
        self.changed.wait_timeout(queue, timeout).unwrap_or_else(PoisonError::into_inner).0
    }

    fn add_batch(&self, queue: &mut Queue, id: SessionId, body: &[u8], is_vital: bool) -> bool {
        let Some(&number) = queue.batches.get(&id) else { return false };
        let is_added = self.add(queue, Request::Batch { id, number }, body, is_vital);
        queue.batches.insert(id, number + u64::from(is_added));
        is_added
    }

    fn add(&self, queue: &mut Queue, request: Request, body: &[u8], is_vital: bool) -> bool {
        let name = format!("{:012}", queue.added);
        let mut bytes = MIN_ENTRY_BYTES.max(body.len() as u64);
        let spool = self.spool.as_ref().filter(|_| is_vital || bytes <= queue.disk_room);
        let held = if spool.is_some_and(|spool| spool.write(&name, &request, body).is_ok()) {
            bytes = bytes.min(queue.disk_room);
            queue.disk_room -= bytes;
            None
        } else if is_vital || self.has_memory_for(queue, bytes) {
            queue.memory_bytes += bytes;
            Some(Arc::new((request, body.to_vec())))
        } else {
            return false;
        };
        queue.added += 1;
        queue.entries.push_back(Entry { name, bytes, held });
        self.changed.notify_all();
        true
    }

    fn has_memory_for(&self, queue: &Queue, bytes: u64) -> bool {
        // What is held for a server that stays away is lost unseen, and what is spooled after it would lack its names.
        let is_safe = queue.trouble.is_none() || self.spool.is_none();
        is_safe && (queue.memory_bytes + bytes <= MAX_MEMORY_BYTES || queue.entries.is_empty())
    }

    fn send_all(&self) {
        let home_url = self.spool.as_ref().map_or(self.client.url(), |spool| &spool.url);
        let mut courier = Courier::new(self.client.clone(), home_url.to_owned());
        let mut backoff = Backoff::default();
        let mut beat_at = Instant::now();
        while let Some(entry) = self.next(&mut beat_at) {
            let outcome = match self.load(&entry) {
                Ok((request, body)) => courier.deliver(request, &body),
                Err(error) => Ok(Settled::Failed(format!("a spooled request is damaged and was dropped: {error}"))),
            };
            match outcome {
                Ok(settled) => {
                    backoff = Backoff::default();
                    self.settle(&entry, settled);
                }
                Err(error) => {
                    self.lock().trouble = Some((error.to_string(), error.is_transient()));
                    std::thread::sleep(backoff.pause(&error));
                }
            }
        }
    }

    /// Waits for an entry, and keeps the unfinished sessions alive meanwhile.
    fn next(&self, beat_at: &mut Instant) -> Option<Entry> {
        let mut queue = self.lock();
        while !queue.is_closed {
            if queue.trouble.is_none() && beat_at.elapsed() >= HEARTBEAT {
                *beat_at = Instant::now();
                for id in queue.batches.keys().copied().collect::<Vec<_>>() {
                    self.add_batch(&mut queue, id, b"{}", false);
                }
            }
            if let Some(entry) = queue.entries.front() {
                return Some(entry.clone());
            }
            queue = self.wait(queue, HEARTBEAT.saturating_sub(beat_at.elapsed()));
        }
        None
    }

    fn load(&self, entry: &Entry) -> io::Result<(Request, Vec<u8>)> {
        match &entry.held {
            Some(held) => Ok((**held).clone()),
            None => self.spool.as_ref().expect("an entry that is not held is spooled").read(&entry.name),
        }
    }

    fn settle(&self, entry: &Entry, settled: Settled) {
        let mut queue = self.lock();
        if queue.is_closed {
            return;
        }
        match &self.spool {
            Some(spool) if entry.held.is_none() => {
                spool.remove(&entry.name);
                queue.disk_room += entry.bytes;
            }
            _ => queue.memory_bytes -= entry.bytes,
        }
        queue.entries.pop_front();
        queue.settled += 1;
        queue.trouble = None;
        queue.stalled_since = None;
        match settled {
            Settled::Quietly => {}
            Settled::Ended(session) => queue.report.sessions.push(session),
            Settled::Failed(cause) => queue.report.failures.push(cause),
        }
        self.changed.notify_all();
    }
}
