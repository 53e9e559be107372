//! The protocol as a state machine: frames go in, batches and queries come out.

mod cut;
mod definitions;
mod events;
mod items;
mod names;
mod notices;
mod output;
mod part;
pub mod queries;

use std::time::Duration;

use cut::EarlierPart;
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
use part::Part;
use tracedock_model::limits::Limits;
use tracedock_model::{DiagnosticCode, Interval, Metadata, Sink, SiteId, Stopped};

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
    /// The latest time that the others no longer show, or that an item gave in full.
    latest: Option<i64>,
}

impl References {
    fn note(&mut self, ticks: i64) -> i64 {
        self.latest = self.latest.max(Some(ticks));
        ticks
    }

    fn latest(&self) -> Option<i64> {
        [self.thread, self.serial].into_iter().filter(|ticks| *ticks != 0).max().max(self.latest)
    }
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
    /// What every part is told of the program.
    metadata: Metadata,
    started_at_unix_ns: Option<i64>,
    part: Part,
    earlier: Option<EarlierPart>,
    /// Some batch has kept its session from being `empty`.
    has_content: bool,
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
            metadata: welcome.metadata(),
            started_at_unix_ns: welcome.started_at_unix_ns,
            part: Part::default(),
            earlier: None,
            has_content: false,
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
        self.references.latest = self.references.latest();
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
        self.threads.ask_names_again(|_| true, &mut self.out);
    }

    /// The client is exiting. It goes on answering, and waits without limit until it is released.
    pub fn said_goodbye(&self) -> bool {
        self.said_goodbye
    }

    /// A time that the program's clock had reached when it sent the last frame.
    pub fn latest_ns(&self) -> Option<i64> {
        self.references.latest.map(|ticks| self.clock.ns(ticks))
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
        self.write_with(Vec::new(), sink)
    }

    /// Writes a batch that lists `more_open` among the open intervals.
    fn write_with(&mut self, more_open: Vec<Interval>, sink: &mut dyn Sink) -> Result<(), Stopped> {
        self.release_messages(false, sink)?;
        self.define_answered();
        self.messages.define(&mut self.out);
        if let Some(crash) = &self.crash {
            let crash = crash.describe(self.part.offset_ns, &self.names, &self.out);
            self.out.batch.metadata.insert("crash".to_owned(), crash);
        }
        // Every batch lists the open zones anew, or a zone that ended in this one would also be shown as running.
        self.out.batch.open_spans = Some(self.threads.open_spans().chain(self.gpu.open_spans()).collect());
        self.out.batch.open_intervals = self
            .locks
            .open_intervals()
            .chain(self.frames.open_intervals())
            .chain(self.sections.open_intervals())
            .chain(more_open)
            .collect();
        self.has_open_work = self.out.batch.has_open_work();
        self.threads.drain(&mut self.gpu.spans, &mut self.out, &mut |track, spans| {
            self.has_content |= !spans.is_empty();
            self.part.offer_plain(track, spans, sink)
        })?;
        self.out.report_notices();
        self.out.unwritten_bytes = 0;
        self.hand_over(sink)
    }

    fn define_answered(&mut self) {
        self.names.define(&mut self.out);
        self.locks.define(&mut self.out);
    }

    /// Gives the batch to the latest part as it stands.
    fn hand_over(&mut self, sink: &mut dyn Sink) -> Result<(), Stopped> {
        self.has_content = self.has_content || self.out.batch.has_content();
        if let Some(earlier) = &mut self.earlier {
            earlier.used.note_changes(&self.out.batch);
        }
        self.part.write(&mut self.out.batch, &self.out.definitions, sink)
    }

    /// One answer may give a long text to many messages, so these can fill batches of their own.
    fn release_messages(&mut self, is_end: bool, sink: &mut dyn Sink) -> Result<(), Stopped> {
        let mut max_bytes = self.out.unwritten_bytes + sink.batch_bytes();
        while self.messages.release_ready(&self.names, is_end, max_bytes, &mut self.out) {
            self.hand_over(sink)?;
            max_bytes = self.out.unwritten_bytes + sink.batch_bytes();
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
                self.hand_over(sink).ok();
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
