//! speedscope's own file format (speedscope.app/file-format-schema.json).

mod document;
mod export;
mod nesting;
#[cfg(test)]
mod tests;

use document::{Document, Profile};
pub use export::EXPORT;
use foldhash::HashMap;
use tracedock_model::{DiagnosticCode, Metric, MetricId, Sample, Site, SiteId, Span, Track, TrackId, TrackKind};

use crate::common::events::stack_tree::{self, Node};
use crate::common::json::Json;
use crate::common::numbers::weights::{Resolution, Tally};
use crate::common::numbers::{decimal, weights};
use crate::common::upload::dry_run::{self, Extent};
use crate::common::{json, upload};
use crate::{Format, Head, Input, ReadError, Recorder, UploadedFile};

/// The memory that a distinct stack of an evented profile takes in the tables.
const NODE_BYTES: usize = 80;

pub struct Speedscope;

impl Format for Speedscope {
    fn name(&self) -> &'static str {
        "speedscope"
    }

    fn recognises(&self, head: &Head) -> bool {
        let keys = json::top_level_keys(head);
        let has = |key: &str| keys.iter().any(|known| known == key);
        let mentions = |text: &str| memchr::memmem::find(head.bytes, text.as_bytes()).is_some();
        has("$schema") && mentions("speedscope")
            || has("profiles") && (has("shared") || mentions("\"startValue\"") || mentions("\"endValue\""))
            || has("shared") && mentions("\"frames\"")
    }

    fn read(&self, input: &mut Input, recorder: &Recorder) -> Result<(), ReadError> {
        read_file(input, recorder, None)
    }

    /// The weights of a run's files are added up, so all must be scaled by one resolution.
    fn read_run(&self, files: &[UploadedFile], recorder: &Recorder) -> Result<(), ReadError> {
        let mut tally = Tally::default();
        for file in files.iter().filter(|_| files.len() > 1) {
            let (mut input, scratch) = dry_run::open(file, recorder, Extent::Whole)?;
            let mut document = Document::new(&scratch);
            // Damage is ignored here, since the real read reports it.
            document.parse(&mut Json::new(&mut input)).ok();
            tally.extend(unitless_weights(&document.profiles));
        }
        let shared = (files.len() > 1).then(|| tally.resolution());
        upload::read_each(files, recorder, |input| read_file(input, recorder, shared))
    }
}

fn read_file(input: &mut Input, recorder: &Recorder, shared: Option<Resolution>) -> Result<(), ReadError> {
    let mut document = Document::new(recorder);
    let result = document.parse(&mut Json::new(input));
    let resolution = shared.unwrap_or_else(|| Resolution::of(unitless_weights(&document.profiles)));
    let mut reader =
        Reader { input, recorder, frames: &document.frames, resolution, lacks_frames: false, has_events: false };
    let mut faults = Vec::new();
    for (index, profile) in document.profiles.iter().enumerate() {
        let name = profile.name.clone().unwrap_or_else(|| format!("profile {}", index + 1));
        // A profile in which the file breaks off has no fault of its own, and the break is reported below.
        if let Err(fault) = reader.record(profile, &name)
            && (profile.is_whole || result.is_ok())
        {
            faults.push(format!("in \"{name}\", {fault}"));
        }
    }
    if reader.lacks_frames {
        let message = "stacks refer to frames that the file lacks, which are shown by number";
        recorder.report(DiagnosticCode::MissingFrames.loss(message));
    }
    if !reader.has_events && !faults.is_empty() {
        return Err(ReadError::Unreadable(faults.swap_remove(0)));
    }
    if !reader.has_events && result.is_ok() {
        recorder.report(DiagnosticCode::NoEvents.warning("the file holds no samples or events"));
    }
    faults.into_iter().for_each(|fault| recorder.report(DiagnosticCode::UnreadableData.loss(fault)));
    result.or_else(|error| error.report_or_refuse(recorder))
}

struct Unit {
    metric: MetricId,
    scale: u32,
    is_time: bool,
}

struct Reader<'a> {
    input: &'a Input,
    recorder: &'a Recorder,
    frames: &'a [SiteId],
    resolution: Resolution,
    lacks_frames: bool,
    has_events: bool,
}

impl Reader<'_> {
    fn record(&mut self, profile: &Profile, name: &str) -> Result<(), String> {
        if profile.events.is_empty() && profile.stack_ends.is_empty() && profile.weights().next().is_none() {
            return Ok(());
        }
        // Threads may share a name, and the spans of one must not nest in another's.
        let track = self.recorder.new_track();
        self.recorder.define_track(track, Track::new(name, TrackKind::Thread));
        if profile.events.is_empty() { self.record_samples(profile, track) } else { self.record_events(profile, track) }
    }

    fn unit(&self, profile: &Profile) -> Result<Unit, String> {
        let time = || Metric::sum("time", "ns");
        let (metric, scale) = match profile.unit.as_deref() {
            Some("nanoseconds") => (time(), decimal::NANOSECONDS),
            Some("microseconds") => (time(), decimal::MICROSECONDS),
            Some("milliseconds") => (time(), decimal::MILLISECONDS),
            Some("seconds") => (time(), decimal::SECONDS),
            Some("bytes") => (Metric::sum("bytes", "bytes"), 0),
            Some("none") => (self.resolution.metric("weight"), self.resolution.scale()),
            Some(other) => return Err(format!("the unit \"{other}\" is not one of speedscope's")),
            None => return Err("the unit is missing".to_owned()),
        };
        let is_time = metric.unit == "ns";
        if !is_time && scale == 0 {
            let rounded = profile.weights().chain(profile.times()).filter(|text| weights::has_fraction(text)).count();
            let message = "weights with a fraction were rounded to whole numbers";
            self.recorder.report(DiagnosticCode::RoundedCounts.warning(message).times(rounded as u64));
        }
        Ok(Unit { metric: self.recorder.metric(&metric.shown_by_default()), scale, is_time })
    }

    /// The samples are counted even where their weights are unusable.
    fn record_samples(&mut self, profile: &Profile, track: TrackId) -> Result<(), String> {
        let count = self.recorder.metric(&Metric::sum("samples", "count"));
        let mut weights = profile.weights().peekable();
        let unit =
            if weights.peek().is_none() { Err("the weights are missing".to_owned()) } else { self.unit(profile) };
        let mut start = 0;
        let mut unweighted = 0;
        for &end in &profile.stack_ends {
            let stack = profile.stacks[start..end].iter().rev().map(|&frame| self.site(frame)).collect();
            let weigh = |(unit, text): (&Unit, _)| Some((unit.metric, decimal::scaled(text, unit.scale)?));
            let weight = unit.as_ref().ok().zip(weights.next()).and_then(weigh);
            unweighted += usize::from(weight.is_none());
            let values = [(count, 1)].into_iter().chain(weight).collect();
            self.recorder.push(Sample { track: Some(track), stack, values, ..Sample::default() });
            start = end;
            self.has_events = true;
        }
        unit?;
        let samples = profile.stack_ends.len();
        match (unweighted, weights.count()) {
            (0, 0) => Ok(()),
            (0, spare) => Err(format!("{samples} samples have {} weights, which may not be theirs", samples + spare)),
            _ => Err(format!("{unweighted} samples have no readable weight")),
        }
    }

    fn record_events(&mut self, profile: &Profile, track: TrackId) -> Result<(), String> {
        let unit = self.unit(profile)?;
        let times = || profile.times().map(|text| decimal::scaled(text, unit.scale));
        nesting::check_times(times())?;
        let events = nesting::nested(&profile.events, times().flatten(), self.recorder)?;
        nesting::check_depth(&events, self.recorder.limits().max_depth)?;
        if let Some(first) = times().flatten().next().filter(|_| unit.is_time) {
            self.recorder.set_origin(first);
        }

        let mut nodes = Vec::new();
        let mut own_values = Vec::<i64>::new();
        let mut node_of = HashMap::default();
        // Each open frame's node, its span, and the span's own time so far.
        let mut open = Vec::<(usize, Span, i64)>::new();
        let mut last_at = 0;
        for (event, at) in events.iter().zip(times().flatten()) {
            if let Some((node, _, own)) = open.last_mut() {
                let gap = at.saturating_sub(last_at);
                *own = own.saturating_add(gap);
                own_values[*node] = own_values[*node].saturating_add(gap);
            }
            last_at = at;
            if event.opens {
                let parent = open.last().map(|&(node, ..)| node);
                let site = self.site(event.frame);
                let node = *node_of.entry((parent, site)).or_insert(nodes.len());
                if node == nodes.len() {
                    nodes.push(Node { parent, site: Some(site) });
                    own_values.push(0);
                    if !self.recorder.retain(NODE_BYTES) {
                        break;
                    }
                }
                open.push((node, Span { depth: Some(open.len() as u16), ..Span::open(track, site, Some(at)) }, 0));
            } else if let Some((_, span, own)) = open.pop().filter(|_| unit.is_time) {
                let duration_ns = span.start_ns.map(|start_ns| at.saturating_sub(start_ns));
                self.recorder.push(Span { duration_ns, self_ns: Some(own), open: false, ..span });
            }
        }
        open.into_iter().filter(|_| unit.is_time).for_each(|(_, span, _)| self.recorder.push(span));
        for (node, &own) in own_values.iter().enumerate().filter(|&(_, &own)| own > 0) {
            let Some(stack) = stack_tree::stack(&nodes, node, self.input) else { break };
            let values = vec![(unit.metric, own)];
            self.recorder.push(Sample { track: Some(track), stack, values, ..Sample::default() });
            self.has_events = true;
        }
        self.has_events |= unit.is_time;
        self.recorder.release(nodes.len() * NODE_BYTES);
        Ok(())
    }

    fn site(&mut self, frame: u32) -> SiteId {
        self.frames.get(frame as usize).copied().unwrap_or_else(|| {
            self.lacks_frames = true;
            self.recorder.site(&Site::named(format!("(frame {frame})")))
        })
    }
}

/// Yields the weights of all the profiles whose unit is `none`. They are added up, so they share one resolution.
fn unitless_weights(profiles: &[Profile]) -> impl Iterator<Item = f64> {
    let unitless = profiles.iter().filter(|profile| profile.unit.as_deref() == Some("none"));
    unitless.flat_map(|profile| {
        let times = || profile.times().filter_map(|at| at.parse::<f64>().ok());
        let gaps = times().zip(times().skip(1)).map(|(from, to)| to - from);
        profile.weights().filter_map(|weight| weight.parse().ok()).chain(gaps)
    })
}
