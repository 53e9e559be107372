//! The format's own stack samples, as Hermes writes them: each names a node of the tree in `stackFrames`, which may
//! come after them.

use foldhash::HashMap;
use tracedock_model::{DiagnosticCode, Metric, Sample, Site, TrackId};

use super::event::{Event, fingerprint, text};
use crate::common::events::stack_tree::{self, Node};
use crate::common::json::{self, Json, Kind};
use crate::common::numbers::weights::Resolution;
use crate::{Input, Recorder};

/// The memory that a frame or the name of a weight takes in the tables.
const ENTRY_BYTES: usize = 128;

#[derive(Default)]
pub struct StackSamples {
    /// The resolution of weights that all the files of a run share, if there are several.
    pub resolution: Option<Resolution>,
    samples: Vec<PendingSample>,
    /// A node has no site until its frame is read.
    nodes: Vec<Node>,
    node_by_id: HashMap<u128, usize>,
    /// What the samples say that their weights measure, such as `cycles`.
    weight_names: Vec<String>,
    weight_by_name: HashMap<Vec<u8>, usize>,
    retained_bytes: usize,
}

struct PendingSample {
    track: TrackId,
    time_ns: Option<i64>,
    node: usize,
    weight: f64,
    weight_name: usize,
}

impl StackSamples {
    pub fn push(&mut self, event: &Event, track: TrackId, recorder: &Recorder) {
        let weight_name = self.weight_by_name.get(&event.name).copied().unwrap_or_else(|| {
            self.retain(ENTRY_BYTES + 2 * event.name.len(), recorder);
            self.weight_by_name.insert(event.name.clone(), self.weight_names.len());
            self.weight_names.push(if event.name.is_empty() { "weight".to_owned() } else { text(&event.name) });
            self.weight_names.len() - 1
        });
        let node = self.node(&event.stack_frame, recorder);
        self.retain(size_of::<PendingSample>(), recorder);
        let weight = event.weight.unwrap_or(1.0);
        self.samples.push(PendingSample { track, time_ns: event.time_ns, node, weight, weight_name });
    }

    /// Reads the object `stackFrames`.
    pub fn read_frames(&mut self, json: &mut Json, recorder: &Recorder) -> json::Result<()> {
        json.begin_object()?;
        while let Some(id) = json.next_key_bytes()? {
            let node = self.node(id, recorder);
            if json.peek()? == Kind::Object {
                self.nodes[node] = self.read_frame(json, recorder)?;
            } else {
                json.skip()?;
            }
        }
        Ok(())
    }

    fn read_frame(&mut self, json: &mut Json, recorder: &Recorder) -> json::Result<Node> {
        let mut name = String::new();
        let mut category = String::new();
        let mut parent = None;
        json.begin_object()?;
        while let Some(key) = json.next_key()? {
            match key {
                "name" => json.scalar()?.unwrap_or_default().clone_into(&mut name),
                "category" => json.scalar()?.unwrap_or_default().clone_into(&mut category),
                "parent" => parent = json.scalar_bytes()?.map(|id| self.node(id, recorder)),
                _ => json.skip()?,
            }
        }
        let site = hermes_site(&name).unwrap_or_else(|| Site::named(name));
        Ok(Node { parent, site: Some(recorder.site(&Site { category, ..site })) })
    }

    fn node(&mut self, id: &[u8], recorder: &Recorder) -> usize {
        let node = *self.node_by_id.entry(fingerprint(id)).or_insert(self.nodes.len());
        if node == self.nodes.len() {
            self.retain(ENTRY_BYTES, recorder);
            self.nodes.push(Node { parent: None, site: None });
        }
        node
    }

    fn retain(&mut self, bytes: usize, recorder: &Recorder) {
        self.retained_bytes += bytes;
        recorder.retain(bytes);
    }

    /// Records the samples and forgets the frames, whose ids are valid only within one document.
    pub fn flush(&mut self, input: &Input) {
        let mut held = std::mem::replace(self, Self { resolution: self.resolution, ..Self::default() });
        if !held.samples.is_empty() {
            held.samples.sort_by_key(|sample| (sample.track, sample.time_ns));
            held.record(input);
        }
        input.recorder().release(held.retained_bytes);
    }

    /// If no sample has a weight, each one weighs the time until its thread's next sample, as in a V8 profile.
    fn record(&self, input: &Input) {
        let recorder = input.recorder();
        let count = recorder.metric(&Metric::sum("samples", "count"));
        let is_weighted = self.samples.iter().any(|sample| sample.weight != 1.0);
        let resolution =
            self.resolution.unwrap_or_else(|| Resolution::of(self.samples.iter().map(|sample| sample.weight)));
        let metrics: Vec<_> = if is_weighted {
            self.weight_names.iter().map(|name| recorder.metric(&resolution.metric(name).shown_by_default())).collect()
        } else {
            Vec::new()
        };
        let is_timed = !is_weighted && self.samples.iter().all(|sample| sample.time_ns.is_some());
        let wall = is_timed.then(|| recorder.metric(&Metric::sum("wall", "ns").shown_by_default()));
        for (index, sample) in self.samples.iter().enumerate() {
            let Some(stack) = stack_tree::stack(&self.nodes, sample.node, input) else { break };
            let next = self.samples.get(index + 1).filter(|next| next.track == sample.track);
            let lasted_ns = next.and_then(|next| next.time_ns?.checked_sub(sample.time_ns?)).unwrap_or(0);
            let weight = (sample.weight * resolution.factor() as f64).round() as i64;
            let mut values = vec![(count, 1)];
            values.extend(wall.map(|wall| (wall, lasted_ns)));
            values.extend(metrics.get(sample.weight_name).map(|&metric| (metric, weight)));
            let track = Some(sample.track);
            recorder.push(Sample { time_ns: sample.time_ns, track, stack, values, ..Sample::default() });
        }
        let lacking = self.samples.iter().filter(|sample| self.nodes[sample.node].site.is_none()).count();
        let message = "samples name frames that stackFrames lacks, so they count in no function";
        recorder.report(DiagnosticCode::MissingFrames.loss(message).times(lacking as u64));
    }
}

/// Hermes names a frame `function(file:line:column)`, with the place that the function had reached.
fn hermes_site(text: &str) -> Option<Site> {
    let (name, place) = text.strip_suffix(')')?.split_once('(')?;
    let (place, column) = place.rsplit_once(':')?;
    let (file, line) = place.rsplit_once(':').filter(|_| column.parse::<u32>().is_ok())?;
    Some(Site::at(if name.is_empty() { "(anonymous)" } else { name }, file, line.parse().ok()?))
}
