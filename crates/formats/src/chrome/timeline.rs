//! Turns each event into a span, message, counter point, flow step or sample, according to its phase.

use std::collections::BTreeMap;
use std::io;
use std::mem::take;

use foldhash::HashMap;
use tracedock_model::{Counter, DiagnosticCode, FlowEnd, FrameText, Message, Point, Site, SiteId, Span, TrackId};
use tracedock_sort::Sorter;

use super::event::{Event, text};
use super::extras::BUILTIN_CATEGORY;
use super::flows::{FlowStep, Flows, Role};
use super::kernels;
use super::pairs::{self, Edge, Place};
use super::samples::StackSamples;
use super::threads::Threads;
use super::v8_profiles::V8Profiles;
use crate::common::events::begin_end::{Position, hash_name};
use crate::common::json::{self, Json};
use crate::{Input, Recorder};

const EDGE_SORT_BYTES: usize = 16 << 20;

pub struct Timeline<'a> {
    recorder: &'a Recorder,
    threads: Threads<'a>,
    /// Sites by name and category. The key joins the two with the byte 0xff, which UTF-8 never holds.
    sites: HashMap<Box<[u8]>, SiteId>,
    site_key: Vec<u8>,
    edges: Sorter<Edge>,
    flows: Flows,
    pub samples: StackSamples,
    v8_profiles: V8Profiles,
    first_ns: Option<i64>,
    has_events: bool,
    skipped_by_phase: BTreeMap<u8, u64>,
    skipped_values: u64,
    untimed_spans: u64,
}

impl<'a> Timeline<'a> {
    pub fn new(recorder: &'a Recorder) -> Self {
        Self {
            recorder,
            threads: Threads::new(recorder),
            sites: HashMap::default(),
            site_key: Vec::new(),
            edges: Sorter::new(EDGE_SORT_BYTES),
            flows: Flows::new(),
            samples: StackSamples::default(),
            v8_profiles: V8Profiles::default(),
            first_ns: None,
            has_events: false,
            skipped_by_phase: BTreeMap::new(),
            skipped_values: 0,
            untimed_spans: 0,
        }
    }

    pub fn record(&mut self, event: &mut Event) -> io::Result<()> {
        match (event.phase, event.time_ns) {
            (Some(b'X'), _) => self.record_span(event)?,
            _ if V8Profiles::accepts(event) => self.v8_profiles.push(event, &mut self.threads, self.recorder),
            (Some(b'P'), _) => self.record_sample(event),
            (Some(b'i' | b'I' | b'n' | b'R' | b'T' | b'p'), _) => self.record_message(event),
            (Some(b'C'), _) => self.record_points(event).expect("attributes are a JSON object"),
            (Some(phase @ (b'B' | b'E' | b'b' | b'e' | b'S' | b'F')), Some(time_ns)) => {
                self.record_edge(event, phase, time_ns)?
            }
            (Some(phase @ (b's' | b't' | b'f')), Some(time_ns)) => self.record_flow_step(event, phase, time_ns)?,
            (Some(b'B' | b'E' | b'b' | b'e' | b'S' | b'F' | b's' | b't' | b'f'), None) => {
                let message = format!("the event at byte {} has no readable ts, so it cannot be paired", event.offset);
                self.recorder.report(DiagnosticCode::InvalidEvent.loss(message));
            }
            (Some(b'M'), _) => self.threads.describe(event),
            // Writers end a list with `{}` to spare themselves the last comma.
            (None, None) if event.name.is_empty() => {}
            (phase, _) => *self.skipped_by_phase.entry(phase.unwrap_or(b'?')).or_default() += 1,
        }
        Ok(())
    }

    /// Records what had to wait for the end of the file, and says whether the file held any event.
    pub fn finish(mut self, input: &Input) -> io::Result<bool> {
        let recorder = self.recorder;
        self.samples.flush(input);
        let first_profile_ns = self.v8_profiles.finish(input, recorder);
        if let Some(first_ns) = self.first_ns.into_iter().chain(first_profile_ns).min() {
            recorder.set_origin(first_ns);
        }
        let name_of: HashMap<_, _> = self.sites.iter().map(|(key, &site)| (site, key)).collect();
        pairs::record(self.edges, recorder, |process, site| {
            let name = name_of[&site].split(|&byte| byte == 0xff).next().unwrap_or_default();
            self.threads.async_track(process, text(name))
        })?;
        self.flows.finish(recorder)?;
        self.threads.finish();
        for (phase, count) in self.skipped_by_phase {
            let message = format!("events of phase '{}' are not read", phase.escape_ascii());
            recorder.report(DiagnosticCode::SkippedEvents.warning(message).times(count));
        }
        let message = "counter values that are not finite numbers were skipped";
        recorder.report(DiagnosticCode::SkippedValues.warning(message).times(self.skipped_values));
        let message = "X events lack a usable ts or dur; those with no dur are shown as open";
        recorder.report(DiagnosticCode::MissingTime.warning(message).times(self.untimed_spans));
        Ok(self.has_events || first_profile_ns.is_some())
    }

    pub fn record_sample(&mut self, event: &Event) {
        if event.stack_frame.is_empty() {
            *self.skipped_by_phase.entry(b'P').or_default() += 1;
            return;
        }
        self.samples.push(event, self.threads.track(event), self.recorder);
        self.count_event(event);
    }

    fn record_span(&mut self, event: &mut Event) -> io::Result<()> {
        let track = self.threads.track(event);
        let site = self.site(event);
        let span = match (event.time_ns, event.duration_ns.filter(|&duration_ns| duration_ns >= 0)) {
            (Some(start_ns), Some(duration_ns)) => Span::new(track, site, start_ns, duration_ns),
            (None, duration_ns @ Some(_)) => Span { track, site, duration_ns, ..Span::default() }.flat(),
            (start_ns, None) => Span::open(track, site, start_ns),
        };
        if let Some(dispatch) = kernels::dispatch(event, track, site) {
            self.recorder.push(dispatch);
        }
        self.untimed_spans += u64::from(span.open || span.start_ns.is_none());
        self.recorder.push(span.with_attributes(take(&mut event.args)));
        self.count_event(event);
        event.time_ns.map_or(Ok(()), |time_ns| self.bind_flows(event, track, time_ns))
    }

    fn record_edge(&mut self, event: &mut Event, phase: u8, time_ns: i64) -> io::Result<()> {
        let site = matches!(phase, b'B' | b'b' | b'S').then(|| self.site(event));
        let place = if matches!(phase, b'B' | b'E') {
            let track = self.threads.track(event);
            if site.is_some() {
                self.bind_flows(event, track, time_ns)?;
            }
            Place::Thread(track)
        } else {
            Place::Async { process: self.threads.process(event), operation: event.operation_key() }
        };
        if site.is_some() {
            self.count_event(event);
        }
        let at = Position { time_ns, offset: event.offset };
        self.edges.push(&Edge { at, place, name: hash_name(&event.name), site, attributes: take(&mut event.args) })
    }

    fn record_flow_step(&mut self, event: &Event, phase: u8, time_ns: i64) -> io::Result<()> {
        let role = match phase {
            b's' => Role::Start,
            b't' => Role::Step,
            _ if event.binds_to_enclosing => Role::End,
            _ => Role::EndAtNextSpan,
        };
        let at = FlowEnd::at(self.threads.track(event), time_ns);
        self.flows.push(&FlowStep { flow: event.flow_key(), role, at, name: text(&event.name) })
    }

    /// Notes the start of a span on a thread for the flows that end there, and adds the span's own flow step.
    #[inline]
    fn bind_flows(&mut self, event: &Event, track: TrackId, time_ns: i64) -> io::Result<()> {
        self.flows.note_span_start(track, time_ns)?;
        let role = match (event.flows_in, event.flows_out) {
            (false, false) => return Ok(()),
            (false, true) => Role::Start,
            (true, true) => Role::Step,
            (true, false) => Role::Branch,
        };
        let at = FlowEnd::at(track, time_ns);
        self.flows.push(&FlowStep { flow: event.bind_key(), role, at, name: text(&event.name) })
    }

    fn record_message(&mut self, event: &mut Event) {
        let track = (!event.pid.is_empty() || !event.tid.is_empty()).then(|| self.threads.track(event));
        let text = text(&event.name);
        let attributes = take(&mut event.args);
        self.recorder.push(Message { time_ns: event.time_ns, track, text, attributes, ..Message::default() });
        self.count_event(event);
    }

    fn record_points(&mut self, event: &Event) -> json::Result<()> {
        if event.args.is_empty() {
            return Ok(());
        }
        let name = event.counter_name();
        let owner = if event.pid.is_empty() { String::new() } else { format!("pid {}", text(&event.pid)) };
        let builtin = event.category == BUILTIN_CATEGORY.as_bytes();
        let mut args = event.args.as_json().as_bytes();
        let mut json = Json::new(&mut args);
        json.begin_object()?;
        while let Some(key) = json.next_key()? {
            let series = if key.is_empty() { name.clone() } else { format!("{name}.{key}") };
            let Some(value) = json.float()?.filter(|value| value.is_finite()) else {
                self.skipped_values += 1;
                continue;
            };
            let counter = self.recorder.counter_of(&owner, &Counter::new(series, ""));
            self.recorder.push(Point { counter, time_ns: event.time_ns, value, builtin });
            self.count_event(event);
        }
        Ok(())
    }

    #[inline]
    fn count_event(&mut self, event: &Event) {
        self.has_events = true;
        self.first_ns = self.first_ns.into_iter().chain(event.time_ns).min();
    }

    #[inline]
    fn site(&mut self, event: &Event) -> SiteId {
        self.site_key.clone_from(&event.name);
        self.site_key.push(0xff);
        self.site_key.extend_from_slice(&event.category);
        if let Some(&site) = self.sites.get(self.site_key.as_slice()) {
            return site;
        }
        let mut site = Site { category: text(&event.category), ..Site::named(text(&event.name)) };
        // VizTracer names a call `function (file:line)`, in the category for function entry and exit.
        if site.category.eq_ignore_ascii_case("fee")
            && let Some(FrameText { file, line, .. }) = FrameText::split(&site.name)
        {
            site.file = file.to_owned();
            site.line = line;
        }
        let id = self.recorder.site(&site);
        self.sites.insert(self.site_key.as_slice().into(), id);
        id
    }
}
