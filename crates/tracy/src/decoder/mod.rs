//! The protocol as a state machine: frames go in, batches and queries come out.

mod events;
mod items;
mod names;
mod notices;
mod output;
pub mod queries;

use std::time::Duration;

use events::gpu::Gpu;
use events::intervals::{FrameSets, Sections};
use events::locks::Locks;
use events::memory::{Discarded, Memory};
use events::messages::{Crash, Messages};
use events::plain_zones::RunDecoder;
use events::plots::Plots;
use events::stacks::{Samples, Stacks};
use events::zones::Threads;
use names::Names;
use output::Output;
use tracedock_model::limits::Limits;
use tracedock_model::{DiagnosticCode, Sink, SiteId, Stopped};

use crate::ending::Ending;
use crate::protocol::greeting::{Clock, Welcome};
use crate::protocol::{Fields, Item, Protocol, Shape};

/// Most times are deltas on one of these, in ticks. An item moves its reference even when it is then dropped.
#[derive(Default)]
struct References {
    /// All threads share this reference, and each `ThreadContext` item sets it to 0.
    thread: i64,
    serial: i64,
    scheduler: i64,
    gpu: i64,
}

/// A payload waits here for the item that follows it, which may be in the next frame.
#[derive(Default)]
struct Payloads {
    first_string: String,
    second_string: String,
    location: Option<SiteId>,
    pool: u64,
}

impl Payloads {
    fn string(&mut self) -> String {
        std::mem::take(&mut self.first_string)
    }
}

pub struct Decoder {
    protocol: Protocol,
    layout: Box<[Option<Shape>; 256]>,
    runs: Box<RunDecoder>,
    clock: Clock,
    references: References,
    /// The latest time that `references` held at the end of a frame.
    latest_ticks: Option<i64>,
    /// The last batch listed open zones or intervals.
    has_open_work: bool,
    payloads: Payloads,
    out: Output,
    max_unwritten_bytes: usize,
    names: Names,
    threads: Threads,
    gpu: Gpu,
    memory: Memory,
    discarded: Option<Discarded>,
    locks: Locks,
    frames: FrameSets,
    sections: Sections,
    plots: Plots,
    stacks: Stacks,
    samples: Samples,
    messages: Messages,
    crash: Option<Crash>,
    has_crashed: bool,
    said_goodbye: bool,
}

impl Decoder {
    pub fn new(welcome: &Welcome, limits: Limits) -> Self {
        let layout = welcome.protocol.layout();
        let mut out = Output::new(limits);
        out.batch.metadata = welcome.metadata();
        out.batch.started_at_unix_ns = welcome.started_at_unix_ns;
        Self {
            protocol: welcome.protocol,
            runs: Box::new(RunDecoder::new(&layout)),
            layout,
            clock: welcome.clock,
            references: References::default(),
            latest_ticks: None,
            has_open_work: false,
            payloads: Payloads::default(),
            out,
            max_unwritten_bytes: 0,
            names: Names::default(),
            threads: Threads::new(welcome),
            gpu: Gpu::default(),
            memory: Memory::new(welcome.misses_allocations),
            discarded: None,
            locks: Locks::default(),
            frames: FrameSets::new(welcome.clock.ns(welcome.first_frame_ticks), welcome.on_demand),
            sections: Sections::default(),
            plots: Plots::default(),
            stacks: Stacks::default(),
            samples: Samples::new(welcome),
            messages: Messages::default(),
            crash: None,
            has_crashed: false,
            said_goodbye: false,
        }
    }

    /// Takes one decompressed frame, and writes each batch that it fills.
    ///
    /// After an error no more queries may be sent: the client dereferences whatever pointer it is given.
    pub fn feed(&mut self, frame: &[u8], sink: &mut dyn Sink) -> Result<(), Ending> {
        self.max_unwritten_bytes = sink.batch_bytes();
        let mut rest = Fields(frame);
        while !rest.0.is_empty() {
            let protocol = self.protocol;
            let offset = frame.len() - rest.0.len();
            let index = rest.u8();
            let invalid = |fault| invalid_item(protocol, index, offset, fault);
            let shape = self.layout[usize::from(index)].ok_or_else(|| invalid("is unknown"))?;
            let parts = rest.bytes(shape.field_bytes.into()).zip(rest.tail(shape.tail));
            let (fields, tail) = parts.ok_or_else(|| invalid("runs past the frame's end"))?;
            self.apply(shape.item, Fields(fields), tail)?;

            match shape.item {
                Item::ZoneBegin(_) | Item::ZoneEnd(_) => {
                    let zones = self.threads.zones(&mut self.out)?;
                    let ticks = &mut self.references.thread;
                    rest.bytes(zones.take_run(&mut self.runs, rest.0, self.clock, ticks, &mut self.out));
                }
                Item::Discard => self.free_discarded(sink)?,
                _ => {}
            }
            if self.is_full() {
                self.write(sink)?;
            }
        }
        let times = [self.references.thread, self.references.serial].into_iter().filter(|ticks| *ticks != 0);
        self.latest_ticks = self.latest_ticks.max(times.max());
        Ok(self.out.check_memory(self.threads.open_bytes)?)
    }

    fn is_full(&self) -> bool {
        self.out.unwritten_bytes >= self.max_unwritten_bytes
    }

    fn free_discarded(&mut self, sink: &mut dyn Sink) -> Result<(), Stopped> {
        let Some(mut discarded) = self.discarded.take() else { return Ok(()) };
        while discarded.free_next(&mut self.out) {
            if self.is_full() {
                self.write(sink)?;
            }
        }
        Ok(())
    }

    /// Appends the queries that are due. Call it between frames.
    pub fn encode_queries(&mut self, bytes: &mut Vec<u8>) {
        self.out.queries.encode(self.protocol, bytes);
    }

    /// Asks for every thread's name once more, before the connection closes.
    pub fn ask_last_questions(&mut self) {
        self.threads.ask_all_names_again(&mut self.out);
    }

    /// The client is exiting. It goes on answering, and waits without limit until it is released.
    pub fn said_goodbye(&self) -> bool {
        self.said_goodbye
    }

    /// A time that the program's clock had reached when it sent the last frame.
    pub fn latest_ns(&self) -> Option<i64> {
        self.latest_ticks.map(|ticks| self.clock.ns(ticks))
    }

    /// Extends the session to `elapsed` past [`Self::latest_ns`] if zones or intervals are open. Returns whether it
    /// did.
    pub fn extend_open_work(&mut self, elapsed: Duration) -> bool {
        let Some(latest_ns) = self.latest_ns().filter(|_| self.has_open_work && !self.said_goodbye) else {
            return false;
        };
        self.out.batch.duration_ns = Some(latest_ns.saturating_add(elapsed.as_nanos() as i64).max(0));
        true
    }

    pub fn open_queries(&self) -> usize {
        self.out.queries.open()
    }

    pub fn has_resolved_an_address(&self) -> bool {
        self.stacks.has_resolved
    }

    fn write(&mut self, sink: &mut dyn Sink) -> Result<(), Stopped> {
        self.release_messages(false, sink)?;
        self.names.define(&mut self.out);
        self.locks.define(&mut self.out);
        self.messages.define(&mut self.out);
        if let Some(crash) = &self.crash {
            self.out.batch.metadata.insert("crash".to_owned(), crash.describe(&self.names, &self.out));
        }
        // Every batch lists the open zones anew, or a zone that ended in this one would also be shown as running.
        self.out.batch.open_spans = Some(self.threads.open_spans().chain(self.gpu.open_spans()).collect());
        self.out.batch.open_intervals = self
            .locks
            .open_intervals()
            .chain(self.frames.open_intervals())
            .chain(self.sections.open_intervals())
            .collect();
        self.has_open_work = self.out.batch.has_open_work();
        self.threads.drain(&mut self.gpu.spans, &mut self.out, sink)?;
        self.out.report_notices();
        self.out.unwritten_bytes = 0;
        sink.write(&mut self.out.batch)
    }

    /// One answer may give a long text to many messages, so these can fill batches of their own.
    fn release_messages(&mut self, is_end: bool, sink: &mut dyn Sink) -> Result<(), Stopped> {
        let mut max_bytes = self.out.unwritten_bytes + sink.batch_bytes();
        for (message, retained_bytes) in self.messages.take_ready(&self.names, is_end) {
            self.out.release(retained_bytes);
            self.out.push(message);
            if self.out.unwritten_bytes >= max_bytes {
                sink.write(&mut self.out.batch)?;
                max_bytes = self.out.unwritten_bytes + sink.batch_bytes();
            }
        }
        Ok(())
    }

    /// Begins to make everything so far durable.
    pub fn commit(&mut self, sink: &mut dyn Sink) -> Result<(), Stopped> {
        self.threads.ask_new_names_again(&mut self.out);
        self.write(sink)?;
        sink.begin_commit()
    }

    /// Commits what was still waiting, with the diagnostics of the ending. A crash outranks what followed from it.
    pub fn finish(mut self, ending: Ending, sink: &mut dyn Sink) -> Ending {
        let names = self.names.unanswered() + self.threads.unanswered();
        let addresses = self.out.queries.open_addresses();
        let ending = match ending {
            Ending::Refused(Stopped::Sink(_)) => return ending,
            Ending::Invalid(_) | Ending::Refused(_) => ending,
            _ if self.has_crashed => {
                Ending::Crashed(self.crash.as_ref().and_then(|crash| crash.reason(&self.names)).map(str::to_owned))
            }
            // The client says goodbye after its last event, so nothing is lost if every name is known.
            Ending::Vanished | Ending::Unanswered if self.said_goodbye && names + addresses == 0 => Ending::Finished,
            _ => ending,
        };
        self.gpu.finish(&mut self.out);
        self.locks.finish(&mut self.out);
        self.frames.finish(&mut self.out);
        self.sections.finish(&mut self.out);
        self.samples.finish(&mut self.out);

        let diagnostics = &mut self.out.batch.diagnostics;
        diagnostics.extend(ending.diagnostic());
        for (count, what) in [(names, "names"), (addresses, "stack frames")] {
            if count > 0 {
                let message = format!("the capture ended before the program gave some {what}; placeholders stand in");
                diagnostics.push(DiagnosticCode::UnresolvedNames.warning(message).times(count as u64));
            }
        }
        match self.release_messages(true, sink).and_then(|()| self.write(sink)).and_then(|()| sink.commit()) {
            Ok(()) => ending,
            Err(stopped @ Stopped::Limit(_)) if !matches!(ending, Ending::Refused(_)) => {
                // The last batch met the limit, so no diagnostic names it yet. A sink takes a batch before it refuses
                // more, and its second refusal says nothing new.
                let ending = Ending::from(stopped);
                self.out.batch.diagnostics.extend(ending.diagnostic());
                sink.write(&mut self.out.batch).ok();
                ending
            }
            Err(stopped) => stopped.into(),
        }
    }
}

#[cold]
fn invalid_item(protocol: Protocol, index: u8, offset: usize, fault: &str) -> Ending {
    Ending::Invalid(format!("item type {index} of protocol {}, at its byte {offset}, {fault}", protocol.number()))
}
