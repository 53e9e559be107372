//! Turns events, in the order of the run, into steps and spans.

use std::fmt::Write;

use foldhash::HashMap;
use tracedock_model::limits::LimitExceeded;
use tracedock_model::{Attributes, Site, SiteId, Span, Step, TrackId};

use super::messages::{Event, Kind};
use crate::Recorder;

/// A call that has been entered.
struct Call {
    /// The frame that made the call, which its exit event names. These ids rise strictly towards the innermost call.
    caller: i32,
    file: i32,
    function: String,
    site: SiteId,
    start_ns: i64,
    children_ns: i64,
    arguments: Attributes,
}

impl Call {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.function.len() + self.arguments.as_json().len()
    }
}

/// One traced thread, with its own clock and its own ids for frames and files.
pub struct Replay {
    recorder: Recorder,
    track: TrackId,
    stack: Vec<Call>,
    files: HashMap<i32, String>,
    /// Sites by file id, line and function, joined as text.
    sites: HashMap<String, SiteId>,
    key: String,
    /// Sites from a torn chunk, whose file only a later table names.
    awaiting_file: HashMap<i32, Vec<(SiteId, Site)>>,
    pub next_step: i64,
    pub exits_without_enter: u64,
}

impl Replay {
    pub fn new(recorder: &Recorder, track: TrackId, next_step: i64) -> Self {
        Self {
            recorder: recorder.clone(),
            track,
            stack: Vec::new(),
            files: HashMap::default(),
            sites: HashMap::default(),
            key: String::new(),
            awaiting_file: HashMap::default(),
            next_step,
            exits_without_enter: 0,
        }
    }

    pub fn file(&self, id: i32) -> Option<&str> {
        self.files.get(&id).map(String::as_str)
    }

    pub fn depth(&self) -> usize {
        self.stack.len()
    }

    /// Whether this table gives a known id to another file, which one tracer never does.
    pub fn contradicts(&self, table: &[(i32, String)]) -> bool {
        table.iter().any(|(id, name)| self.file(*id).is_some_and(|known| known != name))
    }

    pub fn name_files(&mut self, table: Vec<(i32, String)>) {
        for (id, name) in table {
            if self.file(id) == Some(&name) || !self.recorder.retain(size_of::<(i32, String)>() + name.len()) {
                continue;
            }
            for (site_id, site) in self.awaiting_file.remove(&id).unwrap_or_default() {
                self.recorder.define_site(site_id, Site { file: name.clone(), ..site });
            }
            if self.files.insert(id, name).is_some() {
                self.sites.clear();
            }
        }
    }

    pub fn play(&mut self, events: Vec<Event>) {
        for event in events {
            match event.kind {
                Kind::Enter => self.enter(event),
                Kind::Line => self.line(event),
                Kind::Exit => self.exit(&event),
            }
        }
    }

    /// Plays events from another part of the run, and leaves the calls in progress as they are.
    pub fn play_out_of_order(&mut self, events: Vec<Event>) {
        let stack = std::mem::take(&mut self.stack);
        self.play(events);
        self.abandon_calls_above(0);
        self.stack = stack;
    }

    pub fn show_calls_in_progress(&self) {
        let spans = self.stack.iter().enumerate().map(|(depth, call)| self.open_span(call, depth));
        self.recorder.set_open_spans(spans.collect());
    }

    /// Records the calls above `depth` as never having ended.
    pub fn abandon_calls_above(&mut self, depth: usize) {
        while self.stack.len() > depth
            && let Some(call) = self.pop()
        {
            self.recorder.push(self.open_span(&call, self.stack.len()));
            self.add_to_parent(call.children_ns);
        }
    }

    fn enter(&mut self, event: Event) {
        let caller = event.caller.unwrap_or(event.frame);
        // A call made from this frame or a later one cannot enclose this one: its exit was lost.
        self.abandon_calls_above(self.stack.partition_point(|call| call.caller < caller));
        let max_depth = self.recorder.limits().max_depth;
        if self.stack.len() >= max_depth.into() {
            return self.recorder.stop(LimitExceeded::count("the depth of calls", max_depth.into(), "max-depth"));
        }
        let site = self.site(&event);
        let Event { file, function, time_ns: start_ns, variables: arguments, .. } = event;
        let call = Call { caller, file, function, site, start_ns, children_ns: 0, arguments };
        self.recorder.retain(call.bytes());
        self.stack.push(call);
    }

    fn line(&mut self, event: Event) {
        if let Some(caller) = event.caller {
            self.abandon_calls_above(self.stack.partition_point(|call| call.caller <= caller));
        }
        let site = self.site(&event);
        self.recorder.push(Step {
            index: self.next_step,
            time_ns: Some(event.time_ns),
            track: self.track,
            site,
            depth: self.stack.len() as u16,
            variables: event.variables,
        });
        self.next_step += 1;
    }

    /// Pairs by the calling frame and not by position, so that a lost chunk never joins two different calls.
    fn exit(&mut self, event: &Event) {
        let found = self.stack.binary_search_by_key(&event.frame, |call| call.caller).ok();
        let is_same_function = |call: &Call| call.file == event.file && call.function == event.function;
        let Some(depth) = found.filter(|&depth| is_same_function(&self.stack[depth])) else {
            self.exits_without_enter += 1;
            return;
        };
        self.abandon_calls_above(depth + 1);
        let Some(Call { site, start_ns, children_ns, mut arguments, .. }) = self.pop() else { return };
        let duration_ns = (event.time_ns - start_ns).max(0);
        arguments.extend(&event.variables);
        let span = Span::new(self.track, site, start_ns, duration_ns);
        self.recorder.push(span.nested(depth as u16, (duration_ns - children_ns).max(0)).with_attributes(arguments));
        self.add_to_parent(duration_ns);
    }

    fn pop(&mut self) -> Option<Call> {
        self.stack.pop().inspect(|call| self.recorder.release(call.bytes()))
    }

    fn add_to_parent(&mut self, duration_ns: i64) {
        if let Some(parent) = self.stack.last_mut() {
            parent.children_ns = parent.children_ns.saturating_add(duration_ns);
        }
    }

    fn open_span(&self, call: &Call, depth: usize) -> Span {
        let span = Span { depth: Some(depth as u16), ..Span::open(self.track, call.site, Some(call.start_ns)) };
        span.with_attributes(call.arguments.clone())
    }

    fn site(&mut self, event: &Event) -> SiteId {
        self.key.clear();
        write!(self.key, "{} {} {}", event.file, event.line, event.function).expect("memory takes every write");
        if let Some(&id) = self.sites.get(&self.key) {
            return id;
        }
        let site = Site::at(&event.function, self.file(event.file).unwrap_or_default(), event.line);
        let id = if self.files.contains_key(&event.file) {
            self.recorder.site(&site)
        } else {
            let id = self.recorder.new_site();
            self.recorder.define_site(id, site.clone());
            self.awaiting_file.entry(event.file).or_default().push((id, site));
            id
        };
        self.recorder.retain(self.key.len());
        self.sites.insert(self.key.clone(), id);
        id
    }
}
