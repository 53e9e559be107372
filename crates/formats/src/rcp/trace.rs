//! The `.atp` file: settings, then sections of rows. Times are nanoseconds on the host's clock, device times included.

use std::collections::{BTreeMap, VecDeque};

use tracedock_model::DiagnosticCode::{self, BadRow, Truncated, UnbalancedMarkers};
use tracedock_model::{Attributes, Dispatch, Flow, FlowEnd, Site, SiteId, Span, Track, TrackId, TrackKind};

use super::dispatches::Dispatches;
use super::fields::{dimensions, record_setting, unescape};
use crate::common::input::text::lossy;
use crate::{Input, Recorder};

/// Columns are padded to these widths, and a value that fills its column runs into the next.
const CALL_NAME_WIDTH: usize = 45;
const DEVICE_NAME_WIDTH: usize = 30;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Section {
    Settings,
    /// The arguments and results of the calls that [`Self::Calls`] has the times of.
    Arguments,
    Calls,
    Kernels,
    Markers,
    Other,
}

impl Section {
    /// Titles have prefixes that vary with the API and the version.
    fn titled(title: &str) -> Self {
        let endings = [
            ("API Trace Output", Self::Arguments),
            ("Kernel Timestamp Output", Self::Kernels),
            ("Timestamp Output", Self::Calls),
            ("Perfmarker Output", Self::Markers),
        ];
        endings.into_iter().find(|(ending, _)| title.ends_with(ending)).map_or(Self::Other, |(_, section)| section)
    }
}

struct Marker {
    name: String,
    group: String,
    start_ns: i64,
}

struct Reader<'a> {
    recorder: &'a Recorder,
    dispatches: &'a mut Dispatches,
    file: String,
    line: u64,
    section: Section,
    /// `ocl` or `hsa`, from the section's title.
    api: &'static str,
    thread: i64,
    /// The next line is the number of rows in a thread's block.
    awaits_count: bool,
    rows_left: u64,
    arguments: BTreeMap<(&'static str, i64), VecDeque<String>>,
    open_markers: Vec<Marker>,
}

pub fn read(input: &mut Input, recorder: &Recorder, dispatches: &mut Dispatches) {
    let mut reader = Reader {
        recorder,
        dispatches,
        file: input.name().unwrap_or("the file").to_owned(),
        line: 0,
        section: Section::Settings,
        api: "",
        thread: 0,
        awaits_count: false,
        rows_left: 0,
        arguments: BTreeMap::new(),
        open_markers: Vec::new(),
    };
    let mut bytes = Vec::new();
    while let Some(has_end) = input.next_line(&mut bytes) {
        reader.line += 1;
        let line = lossy(&bytes, recorder);
        // An editor may drop the last line end, but only the last row that a block announces can be whole without it.
        if has_end || reader.rows_left == 1 || reader.section == Section::Settings || line.trim().is_empty() {
            reader.read_line(line.trim(), has_end);
        } else {
            reader.report_loss(Truncated, "breaks off");
        }
    }
    reader.finish();
}

impl Reader<'_> {
    fn read_line(&mut self, line: &str, has_end: bool) {
        if line.starts_with("==") {
            self.end_block();
            let title = line.trim_matches(['=', ' ']);
            self.section = Section::titled(title);
            self.api = if title.to_ascii_lowercase().contains("hsa") { "hsa" } else { "ocl" };
            self.awaits_count = self.section == Section::Kernels;
            return;
        }
        match (self.section, line.parse::<i64>()) {
            (Section::Settings, _) => record_setting(line, self.recorder),
            (Section::Other, _) => {}
            _ if line.is_empty() => {}
            (_, Ok(count)) if self.awaits_count => {
                self.awaits_count = false;
                self.rows_left = count.unsigned_abs();
            }
            (_, Ok(thread)) => {
                self.end_block();
                self.thread = thread;
                self.awaits_count = true;
            }
            (section, Err(_)) => {
                self.awaits_count = false;
                self.rows_left = self.rows_left.saturating_sub(1);
                let fields: Vec<_> = line.split_ascii_whitespace().collect();
                let read = match section {
                    Section::Arguments => return self.keep_arguments(line),
                    Section::Calls => self.read_call(&fields, has_end),
                    Section::Kernels => self.read_kernel(&fields),
                    _ => self.read_marker(&fields),
                };
                if read.is_none() {
                    let code = if has_end { BadRow } else { Truncated };
                    self.report_loss(code, "lacks fields or has times that make no sense");
                }
            }
        }
    }

    fn end_block(&mut self) {
        if self.rows_left > 0 {
            let what = format!("ends a block {} rows before the number it announces", self.rows_left);
            self.report_loss(Truncated, &what);
        } else if self.awaits_count {
            self.report_loss(Truncated, "ends a block that lacks its number of rows");
        }
        self.rows_left = 0;
        for marker in std::mem::take(&mut self.open_markers) {
            let what = format!("ends a thread whose marker {:?} never ended", marker.name);
            self.recorder.report(UnbalancedMarkers.warning(self.at_line(&what)));
            let site = self.site(&marker.name, &marker.group);
            self.recorder.push(Span::open(self.thread_track(), site, Some(marker.start_ns)));
        }
    }

    fn finish(mut self) {
        self.end_block();
        let untimed = self.arguments.values().flatten();
        self.recorder.release(untimed.clone().map(|row| size_of::<String>() + row.len()).sum());
        if let count @ 1.. = untimed.count() {
            let message = format!("{} lists {count} calls whose times are missing from it", self.file);
            self.recorder.report(Truncated.loss(message));
        }
    }

    fn keep_arguments(&mut self, row: &str) {
        if self.recorder.retain(size_of::<String>() + row.len()) {
            self.arguments.entry((self.api, self.thread)).or_default().push_back(row.to_owned());
        }
    }

    /// The arguments and result of the current thread's next call. Their row is `result = name ( a;b )`, with no result
    /// for a void call, and a thread's nth such row belongs to its nth call.
    fn take_arguments(&mut self, name: &str) -> Option<Attributes> {
        let row = self.arguments.get_mut(&(self.api, self.thread))?.pop_front()?;
        self.recorder.release(size_of::<String>() + row.len());
        let (before, arguments) = row.split_once('(')?;
        let result = before.trim_end().strip_suffix(name)?.trim_end_matches([' ', '=']);
        let arguments = arguments.strip_suffix(')').unwrap_or(arguments).trim();
        let pairs = [("arguments", arguments), ("result", result)].into_iter().filter(|(_, text)| !text.is_empty());
        Some(pairs.fold(Attributes::new(), |attributes, (key, text)| attributes.with(key, text)))
    }

    /// Reads a row of `type name start end` and then any fields of the device. Returns `None` for a bad row.
    fn read_call(&mut self, fields: &[&str], has_end: bool) -> Option<()> {
        let (name, fields) = match fields {
            [_, name, ..] if name.len() > CALL_NAME_WIDTH && name.ends_with(|c: char| c.is_ascii_digit()) => {
                let (name, start) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
                (name, [&[start], &fields[2..]].concat())
            }
            [_, name, rest @ ..] => (*name, rest.to_vec()),
            _ => return None,
        };
        let attributes = self.take_arguments(name).unwrap_or_default();
        let (start_ns, duration_ns) = times(fields.first()?, fields.get(1)?)?;
        let site = self.site(name, if self.api == "hsa" { "HSA" } else { "OpenCL" });
        let mut call = Span::new(self.thread_track(), site, start_ns, duration_ns).with_attributes(attributes);
        let work = match &fields[2..] {
            [] | ["0", "0"] => Some(None),
            [start, end] => {
                let track = self.device_track("", "copies");
                let site = || self.site("async-copy", "copy");
                times(start, end).map(|(start_ns, length_ns)| Some(Span::new(track, site(), start_ns, length_ns)))
            }
            command => self.read_command(command, has_end),
        };
        let is_whole = work.is_some();
        if let Some(mut work) = work.flatten() {
            let from = self.flow_end(&mut call);
            let to = self.flow_end(&mut work);
            self.recorder.push(work.flat());
            self.recorder.push(Flow { name: "launch".to_owned(), from, to });
        }
        self.recorder.push(call);
        is_whole.then_some(())
    }

    /// Reads the device's fields of an OpenCL enqueue. Returns `None` if they are bad, and `Some(None)` if the device
    /// gave no times.
    fn read_command(&mut self, fields: &[&str], has_end: bool) -> Option<Option<Span>> {
        let [_, command, queued, submitted, start, end, queue, _, _, _, device, rest @ ..] = fields else {
            return None;
        };
        let is_kernel = matches!(*command, "CL_COMMAND_NDRANGE_KERNEL" | "CL_COMMAND_TASK");
        let (device, rest) = match rest {
            [_, _, _] if is_kernel && device.len() > DEVICE_NAME_WIDTH => (device.rsplit_once("0x")?.0, rest),
            [_handle, rest @ ..] if is_kernel => (*device, rest),
            [] if device.len() > DEVICE_NAME_WIDTH => (device.trim_end_matches(|c: char| c.is_ascii_digit()), rest),
            _ => (*device, rest),
        };
        if is_kernel && (rest.is_empty() || !(has_end || rest.last()?.ends_with('}'))) {
            return None;
        }
        let times = if *start == "0" || *end == "0" { None } else { Some(times(start, end)?) };
        let mut attributes = Attributes::new();
        for (key, since) in [("queued_for_ns", queued), ("submitted_for_ns", submitted)] {
            let since_ns = since.parse::<i64>().ok().filter(|&since_ns| since_ns > 0);
            if let Some(((start_ns, _), since_ns)) = times.zip(since_ns) {
                attributes.push(key, start_ns - since_ns);
            }
        }
        let track = self.device_track(device, &format!("queue {queue}"));
        if is_kernel {
            let shape = |index: usize| rest.get(index).map_or_else(Vec::new, |text| dimensions(text));
            let site = self.site(&unescape(rest[0]), "kernel");
            let dispatch = Dispatch { site, grid: shape(1), workgroup: shape(2), attributes, ..Dispatch::default() };
            return Some(self.launch(Some(self.thread), track, times, dispatch));
        }
        if let Some(bytes) = rest.first().and_then(|bytes| bytes.parse::<u64>().ok()) {
            attributes.push("bytes", bytes);
        }
        let site = self.site(command, "command");
        Some(times.map(|(start_ns, length_ns)| Span::new(track, site, start_ns, length_ns).with_attributes(attributes)))
    }

    /// Reads a row of `name handle start end agent {agent} queue agent_index type id {packet}`. Before file version 3.2
    /// the queue is a handle.
    fn read_kernel(&mut self, fields: &[&str]) -> Option<()> {
        // Barrier and agent packets start at the agent's name and have no times.
        if fields.get(1)?.starts_with('{') {
            return Some(());
        }
        let agent =
            fields.iter().position(|field| field.starts_with('{') && field.ends_with('}')).filter(|&at| at >= 4)?;
        let is_time = |field: &str| field.bytes().all(|byte| byte.is_ascii_digit());
        let start = (1..agent - 1).find(|&at| is_time(fields[at]) && is_time(fields[at + 1]))?;
        let name = match &fields[..start] {
            [joined] => joined.rsplit_once("0x").map_or(*joined, |(name, _)| name).to_owned(),
            [name @ .., _handle] => name.join(" "),
            [] => return None,
        };
        let (queue, rest) = fields[agent + 1..].split_first()?;
        let has_times = fields[start] != "0" && fields[start + 1] != "0";
        let times = if has_times { Some(times(fields[start], fields[start + 1])?) } else { None };
        let index = rest.first().filter(|index| is_time(index)).unwrap_or(&fields[agent]);
        let device = format!("{} {index}", fields[start + 2..agent].join(" "));
        let track = self.device_track(&device, &format!("queue {queue}"));

        // An AQL packet is header, setup, workgroup x y z, reserved, grid x y z, private bytes, group bytes and more.
        let packet = rest.last().filter(|_| rest.len() > 3).map_or("", |packet| packet.trim_start_matches('{'));
        let packet: Vec<Option<i64>> =
            packet.split(',').map(|field| field.rsplit('=').next().and_then(|value| value.parse().ok())).collect();
        let mut dispatch = Dispatch { site: self.site(&unescape(&name), "kernel"), ..Dispatch::default() };
        if let [_, _, Some(x), Some(y), Some(z), _, Some(gx), Some(gy), Some(gz), scratch, lds, ..] = packet[..] {
            dispatch.workgroup = vec![x, y, z];
            dispatch.grid = vec![gx, gy, gz];
            dispatch.attributes = Attributes::new().with("scratch_bytes", scratch).with("lds_bytes", lds);
        }
        if let Some(span) = self.launch(None, track, times, dispatch) {
            self.recorder.push(span.flat());
        }
        Some(())
    }

    /// Records the dispatch, and gives its span if it has times.
    fn launch(&mut self, thread: Option<i64>, track: TrackId, times: Option<(i64, i64)>, of: Dispatch) -> Option<Span> {
        let mut attributes = of.attributes.clone();
        for (key, shape) in [("grid", &of.grid), ("workgroup", &of.workgroup)] {
            if !shape.is_empty() {
                attributes.push(key, shape);
            }
        }
        let site = of.site;
        let (start_ns, duration_ns) = times.unzip();
        self.dispatches.add(thread, Dispatch { track: Some(track), start_ns, duration_ns, ..of }, self.recorder);
        Some(Span::new(track, site, start_ns?, duration_ns?).with_attributes(attributes))
    }

    fn read_marker(&mut self, fields: &[&str]) -> Option<()> {
        let (end, renamed) = match fields {
            ["clBeginPerfMarker", name, start, group @ ..] => {
                let start_ns = start.parse().ok().filter(|&start_ns| start_ns >= 0)?;
                let marker = Marker { name: unescape(name), group: unescape(&group.join(" ")), start_ns };
                if self.recorder.retain(marker.bytes()) {
                    self.open_markers.push(marker);
                }
                return Some(());
            }
            ["clEndPerfMarkerEx", end, name, group @ ..] => (end, Some((unescape(name), unescape(&group.join(" "))))),
            ["clEndPerfMarker" | "clEndPerfMarkerEx", end] => (end, None),
            _ => return None,
        };
        let end_ns: i64 = end.parse().ok()?;
        let Some(marker) = self.open_markers.pop_if(|marker| marker.start_ns <= end_ns) else {
            self.recorder.report(UnbalancedMarkers.warning(self.at_line("ends a marker that never began")));
            return self.open_markers.is_empty().then_some(());
        };
        self.recorder.release(marker.bytes());
        let (name, group) = renamed.unwrap_or((marker.name, marker.group));
        let site = self.site(&name, &group);
        self.recorder.push(Span::new(self.thread_track(), site, marker.start_ns, end_ns - marker.start_ns));
        Some(())
    }

    fn flow_end(&mut self, span: &mut Span) -> FlowEnd {
        let span_id = Some(self.dispatches.next_span_id());
        span.detail_mut().id = span_id;
        FlowEnd { track: span.track, time_ns: span.start_ns.unwrap_or_default(), span_id }
    }

    fn site(&self, name: &str, category: &str) -> SiteId {
        self.recorder.site(&Site { category: category.to_owned(), ..Site::named(name) })
    }

    fn thread_track(&self) -> TrackId {
        let track = Track::new(format!("thread {}", self.thread), TrackKind::Thread);
        self.recorder.track(&Track { tid: Some(self.thread), ..track })
    }

    fn device_track(&self, device: &str, lane: &str) -> TrackId {
        let track = Track::new(format!("{device} {lane}").trim_start(), TrackKind::Gpu);
        self.recorder.track(&Track { process: device.to_owned(), ..track })
    }

    fn report_loss(&self, code: DiagnosticCode, what: &str) {
        self.recorder.report(code.loss(self.at_line(what)));
    }

    fn at_line(&self, what: &str) -> String {
        format!("line {} of {} {what}", self.line, self.file)
    }
}

impl Marker {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.name.len() + self.group.len()
    }
}

/// The start and the duration, if both times are numbers and in order.
fn times(start: &str, end: &str) -> Option<(i64, i64)> {
    let start_ns = start.parse::<i64>().ok()?;
    let end_ns = end.parse::<i64>().ok()?;
    (0 <= start_ns && start_ns <= end_ns).then(|| (start_ns, end_ns - start_ns))
}
