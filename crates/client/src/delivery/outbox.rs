//! A queue of requests that a thread of its own sends in order.
//!
//! Every request goes through the spool, so a command that is killed loses nothing that it had queued. If the spool is
//! full or cannot be written, a few requests are held in memory, and a source that outruns the server waits for it. No
//! source waits for a server that has stopped taking requests.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::{Condvar, Mutex, MutexGuard};
use tracedock_model::{DiagnosticCode, SessionId};

use super::Delivery;
use super::destination::Route;
use super::files::Upload;
use super::report::Report;
use super::request::{Finish, Request, Subject};
use super::retry::Backoff;
use super::sender::{Outcome, Sender};
use super::spool::Spool;
use crate::{Client, Error, NewSession};

const MAX_MEMORY_BYTES: u64 = 16 << 20;
/// With no room left, how long a source waits for a request that the server is working on, and for one that has failed.
/// Both are short because the source may be a program that is exiting.
const MAX_WAIT_FOR_ANSWER: Duration = Duration::from_secs(10);
const MAX_WAIT_FOR_RETRY: Duration = Duration::from_secs(3);
/// The least that a file takes on disk. Counting it also bounds the length of the queue.
const MIN_ENTRY_BYTES: u64 = 4096;
/// An empty batch is sent this often, since the server ends a stream that is quiet for two minutes.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(20);

pub struct Outbox {
    client: Client,
    spool: Option<Spool>,
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    entries: VecDeque<Entry>,
    added: u64,
    removed: u64,
    /// Since when a source has waited for room without the server taking anything.
    stalled_since: Option<Instant>,
    free_disk_bytes: u64,
    memory_bytes: u64,
    /// How many batches each unfinished session has.
    batches: BTreeMap<SessionId, u64>,
    /// The unfinished sessions that the server has called full.
    full: BTreeSet<SessionId>,
    /// Why the last attempt to send the first entry failed.
    error: Option<Error>,
    is_closed: bool,
    report: Report,
}

#[derive(Clone)]
struct Entry {
    name: String,
    bytes: u64,
    /// `None` until it is needed, for a request that an earlier command spooled.
    subject: Option<Subject>,
    /// The request and its body, if they are not in the spool.
    in_memory: Option<Arc<(Request, Vec<u8>)>>,
}

impl Outbox {
    /// If the spool cannot be written, the user is told and the outbox works without one.
    pub fn open(delivery: &Delivery) -> Arc<Self> {
        let Delivery { client, spool_root, notify, .. } = delivery;
        let queue = Queue { free_disk_bytes: delivery.free_spool_bytes(), ..Queue::default() };
        let spool = delivery.create_spool().inspect_err(|error| {
            let root = spool_root.display();
            notify(format!("cannot write the spool {root} ({error}), so an outage loses events; set --spool"));
        });
        Self::start(Route::certain(client.clone()), spool.ok(), queue)
    }

    /// Sends the requests with these names, which an earlier command left in `spool`.
    pub(super) fn resume(route: Route, spool: Spool, names: Vec<String>) -> Arc<Self> {
        let entries = names.into_iter().map(|name| Entry { name, bytes: 0, subject: None, in_memory: None }).collect();
        Self::start(route, Some(spool), Queue { entries, ..Queue::default() })
    }

    fn start(route: Route, spool: Option<Spool>, queue: Queue) -> Arc<Self> {
        let client = route.client.clone();
        let outbox = Arc::new(Self { client, spool, queue: Mutex::new(queue), changed: Condvar::new() });
        let sender = outbox.clone();
        std::thread::spawn(move || sender.send_all(route));
        outbox
    }

    pub fn create(&self, session: NewSession, started_at: Timestamp) -> SessionId {
        let id = SessionId::random();
        self.add_session(id, Request::Create { id, session, format: None, started_at, part: None });
        id
    }

    pub(super) fn add_session(&self, id: SessionId, create: Request) {
        let queue = &mut *self.queue.lock();
        self.add(queue, create, &[], true);
        queue.batches.insert(id, 0);
        if let Some(spool) = &self.spool {
            let loss = DiagnosticCode::RelayStopped.loss("tracedock was killed before the run ended");
            // If this cannot be written, the session of a killed command ends by the server's timeout.
            spool.write(&fallback_finish_name(id), &Request::Finish { id, finish: Finish::because(loss) }, &[]).ok();
        }
    }

    pub(super) fn is_full(&self, id: SessionId) -> bool {
        self.queue.lock().full.contains(&id)
    }

    /// How many requests have been queued so far.
    pub(super) fn position(&self) -> u64 {
        self.queue.lock().added
    }

    /// Whether the server is taking requests, and has yet to get to this [`Self::position`].
    pub(super) fn is_behind(&self, position: u64) -> bool {
        let queue = self.queue.lock();
        queue.error.is_none() && queue.removed < position
    }

    /// Whether a small batch would be queued at once.
    pub(super) fn has_room(&self) -> bool {
        let queue = self.queue.lock();
        (self.has_spool() && queue.free_disk_bytes >= MIN_ENTRY_BYTES) || self.has_memory_for(&queue, MIN_ENTRY_BYTES)
    }

    /// Says whether the batch was queued. A vital batch is queued whatever the limits, so there must be few of them.
    pub(super) fn batch(&self, id: SessionId, body: &[u8], is_vital: bool) -> bool {
        let mut queue = self.queue.lock();
        while !self.add_batch(&mut queue, id, body, is_vital) {
            let max_wait = match &queue.error {
                _ if queue.is_closed => return false,
                None => MAX_WAIT_FOR_ANSWER,
                Some(error) if error.is_transient() => MAX_WAIT_FOR_RETRY,
                Some(_) => return false,
            };
            if queue.stalled_since.get_or_insert_with(Instant::now).elapsed() >= max_wait {
                return false;
            }
            self.changed.wait_for(&mut queue, Duration::from_millis(50));
        }
        true
    }

    pub(super) fn has_spool(&self) -> bool {
        self.spool.is_some()
    }

    /// Says whether the spool took a copy of every file. The others must stay where they are until they are sent.
    pub fn files(&self, id: SessionId, mut upload: Upload) -> bool {
        let queue = &mut *self.queue.lock();
        let is_copied =
            self.spool.as_ref().is_some_and(|spool| spool.copy_files(&mut upload, &mut queue.free_disk_bytes));
        self.add(queue, Request::Files { id, upload }, &[], true);
        is_copied
    }

    pub fn finish(&self, id: SessionId, finish: Finish) {
        let mut queue = self.queue.lock();
        queue.full.remove(&id);
        let finish = Finish { batches: queue.batches.remove(&id), ..finish };
        self.add(&mut queue, Request::Finish { id, finish }, &[], true);
        let is_spooled = queue.entries.back().is_some_and(|entry| entry.in_memory.is_none());
        if let Some(spool) = self.spool.as_ref().filter(|_| is_spooled) {
            spool.remove(&fallback_finish_name(id));
        }
    }

    /// Waits until all is sent, the server has taken nothing for `max_wait`, or `is_interrupted` returns true. Its
    /// argument is how long the server has taken nothing. A slow server is waited for while it answers health checks.
    pub fn close(&self, max_wait: Duration, is_interrupted: impl Fn(Duration) -> bool) -> Report {
        let mut queue = self.queue.lock();
        // The sessions that have just been finished may make room.
        if queue.error.take_if(|error| error.is_quota_of_live_sessions()).is_some() {
            self.changed.notify_all();
        }
        let mut removed = queue.removed;
        let mut alive_at = Instant::now();
        let mut removed_at = alive_at;
        let held_up_by = loop {
            if removed != queue.removed {
                removed = queue.removed;
                alive_at = Instant::now();
                removed_at = alive_at;
            }
            let is_late = alive_at.elapsed() >= max_wait;
            match &queue.error {
                _ if queue.entries.is_empty() => break None,
                Some(error) if is_late || !error.is_transient() => break Some(error.to_string()),
                _ if is_interrupted(removed_at.elapsed()) => break Some("sending was interrupted".to_owned()),
                None if is_late => {
                    let health = MutexGuard::unlocked(&mut queue, || self.client.check_health());
                    alive_at = Instant::now();
                    if let Err(error) = health
                        && removed == queue.removed
                    {
                        break Some(error.to_string());
                    }
                }
                _ => {}
            }
            self.changed.wait_for(&mut queue, Duration::from_millis(50));
        };
        queue.is_closed = true;
        self.changed.notify_all();

        let mut has_loss = queue.entries.iter().any(|entry| entry.in_memory.is_some());
        match &self.spool {
            Some(spool) if held_up_by.is_none() => spool.discard(),
            Some(spool) => has_loss |= spool.sync().is_err(),
            None => {}
        }
        let is_server_away = held_up_by.is_some() && queue.error.as_ref().is_none_or(Error::is_transient);
        Report { held_up_by, is_server_away, has_loss, ..std::mem::take(&mut queue.report) }
    }

    fn add_batch(&self, queue: &mut Queue, id: SessionId, body: &[u8], is_vital: bool) -> bool {
        let Some(&number) = queue.batches.get(&id) else { return false };
        let is_added = self.add(queue, Request::Batch { id, number }, body, is_vital);
        queue.batches.insert(id, number + u64::from(is_added));
        is_added
    }

    fn add(&self, queue: &mut Queue, request: Request, body: &[u8], is_vital: bool) -> bool {
        let name = format!("{:012}", queue.added);
        let subject = Some(request.subject());
        let mut bytes = MIN_ENTRY_BYTES.max(body.len() as u64);
        let spool = self.spool.as_ref().filter(|_| is_vital || bytes <= queue.free_disk_bytes);
        let in_memory = if spool.is_some_and(|spool| spool.write(&name, &request, body).is_ok()) {
            bytes = bytes.min(queue.free_disk_bytes);
            queue.free_disk_bytes -= bytes;
            None
        } else if is_vital || self.has_memory_for(queue, bytes) {
            queue.memory_bytes += bytes;
            Some(Arc::new((request, body.to_vec())))
        } else {
            return false;
        };
        queue.added += 1;
        queue.entries.push_back(Entry { name, bytes, subject, in_memory });
        self.changed.notify_all();
        true
    }

    fn has_memory_for(&self, queue: &Queue, bytes: u64) -> bool {
        // If the server stays away, a batch in memory is lost uncounted, and later spooled ones lack the names in it.
        let is_safe = queue.error.is_none() || self.spool.is_none();
        is_safe && (queue.memory_bytes + bytes <= MAX_MEMORY_BYTES || queue.entries.is_empty())
    }

    fn send_all(&self, route: Route) {
        let intended_url = self.spool.as_ref().map_or(self.client.url(), |spool| &spool.url);
        let mut sender = Sender::new(route, intended_url.to_owned());
        let mut backoff = Backoff::default();
        let mut heartbeat_at = Instant::now();
        while let Some(entry) = self.next(&mut heartbeat_at) {
            let attempt = match self.load(&entry) {
                Ok((request, body)) => sender.send(request, &body),
                Err(error) => Ok(Outcome::Failed(format!("a spooled request is damaged and was dropped: {error}"))),
            };
            match attempt {
                Ok(outcome) => {
                    backoff = Backoff::default();
                    if let (Outcome::Settled(project), Some(spool)) = (&outcome, &self.spool) {
                        // If this cannot be written, a flush still goes by the choice and the token.
                        spool.settle_in(project).ok();
                    }
                    self.remove_first(&entry, outcome);
                }
                Err(error) => {
                    let mut queue = self.queue.lock();
                    if !(error.is_quota_of_live_sessions() && self.put_new_sessions_last(&mut queue)) {
                        let pause = backoff.pause(&error);
                        queue.error = Some(error);
                        self.changed.wait_while_for(&mut queue, |queue| queue.error.is_some(), pause);
                    }
                }
            }
        }
    }

    /// Lets the requests of the sessions that exist go first, since only their ends can make room for the others. Says
    /// whether there are any.
    fn put_new_sessions_last(&self, queue: &mut Queue) -> bool {
        let mut new_sessions = BTreeSet::new();
        let mut ready = VecDeque::new();
        let mut waiting = VecDeque::new();
        for mut entry in std::mem::take(&mut queue.entries) {
            let load = || self.load(&entry).map_or(Subject::None, |(request, _)| request.subject());
            let subject = entry.subject.unwrap_or_else(load);
            entry.subject = Some(subject);
            if let Subject::Creates(id) = subject {
                new_sessions.insert(id);
            }
            let is_ready = matches!(subject, Subject::AddsTo(id) if !new_sessions.contains(&id));
            if is_ready { ready.push_back(entry) } else { waiting.push_back(entry) }
        }
        let has_ready = !ready.is_empty();
        ready.append(&mut waiting);
        queue.entries = ready;
        has_ready
    }

    /// Waits for an entry, and keeps the unfinished sessions alive meanwhile.
    fn next(&self, heartbeat_at: &mut Instant) -> Option<Entry> {
        let mut queue = self.queue.lock();
        while !queue.is_closed {
            if queue.error.is_none() && heartbeat_at.elapsed() >= HEARTBEAT_INTERVAL {
                *heartbeat_at = Instant::now();
                for id in queue.batches.keys().copied().collect::<Vec<_>>() {
                    self.add_batch(&mut queue, id, b"{}", false);
                }
            }
            if let Some(entry) = queue.entries.front() {
                return Some(entry.clone());
            }
            self.changed.wait_for(&mut queue, HEARTBEAT_INTERVAL.saturating_sub(heartbeat_at.elapsed()));
        }
        None
    }

    fn load(&self, entry: &Entry) -> io::Result<(Request, Vec<u8>)> {
        match &entry.in_memory {
            Some(in_memory) => Ok((**in_memory).clone()),
            None => self.spool.as_ref().expect("an entry is in memory or in the spool").read(&entry.name),
        }
    }

    fn remove_first(&self, entry: &Entry, outcome: Outcome) {
        let mut queue = self.queue.lock();
        if queue.is_closed {
            return;
        }
        match &self.spool {
            Some(spool) if entry.in_memory.is_none() => {
                spool.remove(&entry.name);
                queue.free_disk_bytes += entry.bytes;
            }
            _ => queue.memory_bytes -= entry.bytes,
        }
        queue.entries.pop_front();
        queue.removed += 1;
        queue.error = None;
        queue.stalled_since = None;
        match outcome {
            Outcome::Full(id) if queue.batches.contains_key(&id) => drop(queue.full.insert(id)),
            Outcome::Nothing | Outcome::Full(_) | Outcome::Settled(_) => {}
            Outcome::Cut(part) => queue.report.count_cut_part(&part),
            Outcome::Ended(session) => queue.report.sessions.push(*session),
            Outcome::Failed(cause) => queue.report.failures.push(cause),
        }
        self.changed.notify_all();
    }
}

/// The name of the request that ends a session whose command was killed. It sorts after all numbers.
fn fallback_finish_name(id: SessionId) -> String {
    format!("last-{id}")
}
