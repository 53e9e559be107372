//! Call stacks and samples. An address is a site at once, named `0x…` until the client has resolved it.

use foldhash::HashMap;
use tracedock_model::{Attributes, Metric, MetricId, Sample, Site, SiteId, TrackId};

use super::waits::WaitFilter;
use crate::decoder::notices::Notice;
use crate::decoder::output::{ENTRY_BYTES, Limited, Output};
use crate::decoder::queries::Query;
use crate::naming::{frame_name, known};
use crate::protocol::greeting::Welcome;
use crate::protocol::{Fields, Tail, text};

/// Well above what any client's unwinder gives.
const MAX_FRAMES: usize = 512;

/// An answer about an address whose frames are still coming: inlined callees first, the real function last.
struct Resolving {
    address: u64,
    image: String,
    expected: usize,
    frames: Vec<Site>,
}

#[derive(Default)]
pub struct Stacks {
    addresses: HashMap<u64, SiteId>,
    /// The stack that the next item takes, or moves to one of the slots below.
    pub payload: Vec<SiteId>,
    pub serial: Vec<SiteId>,
    by_thread: HashMap<u32, Vec<SiteId>>,
    resolving: Option<Resolving>,
    /// The client has resolved an address, which proves that it has a symbol thread.
    pub has_resolved: bool,
}

impl Stacks {
    pub fn read_native(&mut self, payload: &[u8], out: &mut Output) -> Limited {
        let (addresses, _) = payload.as_chunks();
        if addresses.len() > MAX_FRAMES {
            out.count(Notice::StackTooDeep);
        }
        let addresses = addresses.iter().take(MAX_FRAMES).map(|&bytes| u64::from_le_bytes(bytes));
        let sites = addresses.filter(|&address| address != 0).map(|address| self.site(address, out));
        self.payload = sites.collect::<Limited<_>>()?;
        Ok(())
    }

    fn site(&mut self, address: u64, out: &mut Output) -> Limited<SiteId> {
        if let Some(&site) = self.addresses.get(&address) {
            return Ok(site);
        }
        let site = out.new_site()?;
        out.define_site(site, Site::named(format!("{address:#x}")));
        out.queries.ask(Query::Address, address);
        self.addresses.insert(address, site);
        Ok(site)
    }

    /// A Lua stack: a count, then each frame's line, function and file. It goes on top of the native stack.
    pub fn read_script(&mut self, payload: &[u8], out: &mut Output) -> Limited {
        let mut fields = Fields(payload);
        let mut stack = Vec::new();
        for _ in 0..fields.u8() {
            let line = fields.u32();
            let Some((function, file)) = fields.tail(Tail::U16).zip(fields.tail(Tail::U16)) else { break };
            stack.push(out.intern_site(Site::at(text(function), text(file), line))?);
        }
        stack.append(&mut self.payload);
        stack.truncate(MAX_FRAMES);
        self.payload = stack;
        Ok(())
    }

    /// Keeps the last stack payload for the thread's next zone, message or crash.
    pub fn keep_for(&mut self, thread: u32, out: &mut Output) {
        self.take_from(thread, out);
        out.retain(ENTRY_BYTES + size_of_val(&*self.payload));
        self.by_thread.insert(thread, std::mem::take(&mut self.payload));
    }

    pub fn take_from(&mut self, thread: u32, out: &mut Output) -> Vec<SiteId> {
        let stack = self.by_thread.remove(&thread);
        stack.inspect(|stack| out.release(ENTRY_BYTES + size_of_val(&**stack))).unwrap_or_default()
    }

    pub fn begin_answer(&mut self, address: u64, frames: u8, image: String, out: &mut Output) -> Limited {
        self.has_resolved = true;
        self.resolving = Some(Resolving { address, image, expected: frames.into(), frames: Vec::new() });
        self.complete_answer(out)
    }

    pub fn add_frame(&mut self, function: &str, file: &str, line: u32, out: &mut Output) -> Limited {
        if let Some(resolving) = &mut self.resolving {
            let name = frame_name(function, resolving.address);
            resolving.frames.push(Site::at(name, known(file).unwrap_or_default(), line));
        }
        self.complete_answer(out)
    }

    fn complete_answer(&mut self, out: &mut Output) -> Limited {
        let Some(answer) = self.resolving.take_if(|answer| answer.frames.len() == answer.expected) else {
            return Ok(());
        };
        out.queries.count_address_answer();
        let mut frames = answer.frames.into_iter();
        let Some((&id, innermost)) = self.addresses.get(&answer.address).zip(frames.next()) else {
            return Ok(());
        };
        let mut inlined_into = None;
        for caller in frames.rev() {
            inlined_into = Some(out.intern_site(Site { inlined_into, ..caller })?);
        }
        let attributes = known(&answer.image).map(|image| Attributes::new().with("image", image)).unwrap_or_default();
        out.define_site(id, Site { inlined_into, attributes, ..innermost });
        Ok(())
    }
}

pub struct Samples {
    /// They are defined with the first sample.
    metrics: Vec<Metric>,
    /// What each sample weighs.
    values: Vec<(MetricId, i64)>,
    are_split: bool,
    /// Samples whose other half may follow.
    first_halves: HashMap<Option<TrackId>, Sample>,
    waits: Option<WaitFilter>,
}

impl Samples {
    pub fn new(welcome: &Welcome) -> Self {
        let mut weights = vec![(Metric::sum("samples", "count"), 1)];
        if welcome.sampling_period_ns > 0 {
            weights.insert(0, (Metric::sum("cpu", "ns"), welcome.sampling_period_ns));
        }
        weights[0].0.is_default = true;
        let numbered = (0..).map(MetricId).zip(weights);
        let (metrics, values) = numbered.map(|(id, (metric, weight))| (metric, (id, weight))).unzip();
        Self {
            metrics,
            values,
            are_split: welcome.splits_samples,
            first_halves: HashMap::default(),
            waits: welcome.mixes_waits_with_samples.then(WaitFilter::default),
        }
    }

    pub fn add(&mut self, thread: u32, track: TrackId, time_ns: Option<i64>, stack: Vec<SiteId>, out: &mut Output) {
        self.metrics.drain(..).for_each(|metric| out.define_metric(metric));
        let sample = Sample { time_ns, track: Some(track), stack, values: self.values.clone(), ..Sample::default() };
        match self.waits.as_mut().zip(time_ns) {
            Some((waits, time_ns)) => waits.add((thread, time_ns), sample, out),
            None => self.join_halves(sample, out),
        }
        self.release_held(false, out);
    }

    pub fn note_switch(&mut self, new_thread: u32, time_ns: i64, out: &mut Output) {
        if let Some(waits) = &mut self.waits {
            waits.note_switch(new_thread, time_ns, out);
            self.release_held(false, out);
        }
    }

    fn release_held(&mut self, is_end: bool, out: &mut Output) {
        while let Some(sample) = self.waits.as_mut().and_then(|waits| waits.next_sample(is_end, out)) {
            self.join_halves(sample, out);
        }
    }

    fn join_halves(&mut self, mut sample: Sample, out: &mut Output) {
        let Sample { time_ns, track, .. } = sample;
        if !self.are_split || time_ns.is_none() {
            return out.push(sample);
        }
        if let Some(mut first) = self.first_halves.remove(&track) {
            out.release(size_of_val(&*first.stack));
            if first.time_ns == time_ns {
                first.stack.append(&mut sample.stack);
                return out.push(first);
            }
            out.push(first);
        }
        out.retain(size_of_val(&*sample.stack));
        self.first_halves.insert(track, sample);
    }

    pub fn finish(&mut self, out: &mut Output) {
        self.release_held(true, out);
        self.first_halves.drain().for_each(|(_, sample)| out.push(sample));
    }
}
