//! Follows a log line by line, and puts together the calls that span several.

mod classify;

use foldhash::HashMap;
use tracedock_model::{Attributes, DiagnosticCode, Level, Message, Site, SiteId, Span, TrackId};

use super::clock::Clock;
use super::line::{Body, Ending, Entry, LineStyle, Return, syscall_site};
use super::program_output::Write;
use super::summary_table::Columns;
use super::tasks::{Call, Tasks, task_of_file};
use super::{clock, line, program_output, summary_table};
use crate::common::input::text;
use crate::{Input, Recorder};

/// A line that is still being written shows as an open call only up to this length.
const MAX_PREVIEW_BYTES: usize = 4096;
const MAX_STACK_FRAMES: usize = 1024;

/// The latest event. It is not recorded yet, because `-k` frames may still follow it.
enum PendingEvent {
    Span(Span),
    Message(Message),
}

/// What the lines of one file have shown so far.
#[derive(Default)]
struct File {
    name: Option<String>,
    has_times: bool,
    line_number: u64,
    style: Option<LineStyle>,
    /// A call whose line was interrupted by other text, with the key of its task.
    interrupted: Option<(i64, Call)>,
    table: Option<Columns>,
    has_calls: bool,
}

pub struct Log {
    recorder: Recorder,
    tasks: Tasks,
    clock: Clock,
    sites: HashMap<String, SiteId>,
    file: File,
    pending: Option<PendingEvent>,
    has_stacks: bool,
    has_calls: bool,
    has_durations: bool,
}

impl Log {
    pub fn new(recorder: &Recorder) -> Self {
        Self {
            recorder: recorder.clone(),
            tasks: Tasks::new(recorder),
            clock: Clock::default(),
            sites: HashMap::default(),
            file: File::default(),
            pending: None,
            has_stacks: false,
            has_calls: false,
            has_durations: false,
        }
    }

    pub fn read(&mut self, input: &mut Input) {
        self.file = File { name: input.name().map(str::to_owned), ..File::default() };
        self.tasks.default_key = input.name().and_then(task_of_file);
        self.clock.rewind();
        let mut bytes = Vec::new();
        loop {
            self.wait_for_line(input);
            let Some(has_newline) = input.next_line(&mut bytes) else { break };
            self.file.line_number += 1;
            let text = text::lossy(&bytes, &self.recorder);
            let text = line::plain(&text);
            if !has_newline && !text.is_empty() && self.is_cut_short(&text) {
                self.report_loss(DiagnosticCode::Truncated, "is cut short, so the log ends early");
            } else {
                self.line(&text);
            }
        }
        self.end_file();
    }

    /// Reports what the run as a whole lacks, such as times or durations.
    pub fn finish(self, files: usize) {
        let info = |code: DiagnosticCode, message: &str| self.recorder.report(code.info(message));
        if !self.recorder.has_content() {
            let message = "the log has no system calls; the program may never have started";
            self.recorder.report(DiagnosticCode::NoEvents.warning(message));
        }
        if self.has_calls && self.clock.kind.is_none() {
            let message = "the calls have an order but no start times; run strace with -ttt to record them";
            info(DiagnosticCode::NoTimestamps, message);
        }
        if self.has_calls && !self.has_durations {
            info(DiagnosticCode::NoDurations, "the calls have no durations; run strace with -T to record them");
        }
        if files > 1 && self.clock.kind == Some(clock::StampKind::Relative) {
            let message = "-r times cannot place the files of a run against each other; run strace with -ttt";
            self.recorder.report(DiagnosticCode::RelativeTimes.warning(message));
        }
    }

    /// While the next line has yet to arrive, shows the calls in progress: a hung program is in one of them.
    fn wait_for_line(&mut self, input: &mut Input) {
        while !input.has_ended() && memchr::memchr(b'\n', input.buffered()).is_none() {
            let arrived = input.buffered();
            if arrived.len() > MAX_PREVIEW_BYTES {
                return;
            }
            // The pending event can be shown now, unless its `-k` frames may still come.
            if !self.has_stacks && !arrived.starts_with(b" >") {
                self.record_pending();
            }
            let started = self.preview(&String::from_utf8_lossy(arrived));
            let calls = self.tasks.unfinished_calls().chain(self.file.interrupted.iter().map(|(_, call)| call));
            self.recorder.set_open_spans(calls.chain(&started).map(Call::open_span).collect());
            let wanted = arrived.len() + 1;
            input.peek(wanted);
        }
    }

    /// The call that a line with no end yet starts.
    fn preview(&mut self, text: &str) -> Option<Call> {
        let entry = line::entry(text).filter(|entry| self.file.interrupted.is_none() && self.is_by_strace(entry))?;
        let Body::Call { name, is_resumed: false, rest } = entry.body else { return None };
        let start_ns = entry.stamp.map(|stamp| { self.clock }.advance(stamp));
        let key = self.tasks.resolve(entry.task, None);
        let track = self.tasks.get(key)?.track;
        Some(Call { args: rest.to_owned(), ..self.start_call(name, track, start_ns) })
    }

    fn line(&mut self, text: &str) {
        if text.trim_ascii().is_empty() || self.table_line(text) {
            return;
        }
        let entry = line::entry(text).filter(|entry| self.is_by_strace(entry));
        if entry.is_none() && self.file.interrupted.is_some() {
            return self.continue_interrupted(text);
        }
        if let Some(entry) = entry {
            return self.entry(entry);
        }
        if let Some((function, binary)) = line::frame(text).filter(|_| self.pending.is_some())
            && (self.has_stacks || !binary.is_empty())
        {
            return self.frame(function, binary);
        }
        if let Some((at, entry)) = self.entry_after_output(text) {
            self.output(&text[..at]);
            self.entry(entry);
        } else if let Some(columns) = Columns::from_header(text) {
            self.file.table = Some(columns);
        } else {
            self.output_or_notice(text);
        }
    }

    fn output_or_notice(&mut self, text: &str) {
        let Some((before, notice)) = line::notice(text) else { return self.output(text) };
        self.output(before);
        self.notice(notice);
    }

    fn entry(&mut self, entry: Entry) {
        self.record_pending();
        if let Some((_, call)) = self.file.interrupted.take() {
            self.report_missing_result(&call);
        }
        self.file.style = Some(entry.style);
        if let Some(stamp) = entry.stamp
            && !std::mem::replace(&mut self.file.has_times, true)
            && !self.clock.fits(stamp)
        {
            self.clock = Clock::default();
            self.recorder.begin_clock(super::NAME, self.file.name.as_deref());
        }
        let is_first_stamp = self.clock.kind.is_none();
        let time_ns = entry.stamp.map(|stamp| self.clock.advance(stamp));
        if let Some(time_ns) = time_ns.filter(|_| is_first_stamp) {
            self.recorder.set_origin(time_ns);
            if self.clock.kind == Some(clock::StampKind::Unix) {
                self.recorder.set_clock_zero(0);
            }
        }
        let resumed = match entry.body {
            Body::Call { name, is_resumed: true, .. } => Some(name),
            _ => None,
        };
        let key = self.tasks.resolve(entry.task, resumed);
        if let Some(command) = entry.command {
            self.tasks.set_command(key, command);
        }
        let Some(track) = self.tasks.get(key).map(|task| task.track) else { return };
        match entry.body {
            Body::Call { name, is_resumed, rest } => {
                let call = match self.take_unfinished(key) {
                    Some(call) if is_resumed && call.name == name => call,
                    other => {
                        other.inspect(|call| self.report_missing_result(call));
                        self.start_call(name, track, time_ns)
                    }
                };
                self.call(key, call, rest, is_resumed);
            }
            Body::Signal(text) => self.pending = Some(message(track, time_ns, text.to_owned(), Level::Info)),
            Body::Exit(text) => {
                let level = match text {
                    "exited with 0" => Level::Info,
                    _ if text.starts_with("superseded") => Level::Info,
                    _ if text.starts_with("exited") => Level::Warning,
                    _ => Level::Error,
                };
                self.pending = Some(message(track, time_ns, text.to_owned(), level));
                self.exit(key, text);
            }
        }
    }

    fn start_call(&mut self, name: &str, track: TrackId, start_ns: Option<i64>) -> Call {
        let site = match self.sites.get(name) {
            Some(&site) => site,
            None => *self.sites.entry(name.to_owned()).or_insert(self.recorder.site(&syscall_site(name))),
        };
        Call { name: name.to_owned(), args: String::new(), track, site, start_ns }
    }

    /// Takes the text of a call's line after its name, and ends the call if that holds its ending.
    fn call(&mut self, key: i64, mut call: Call, text: &str, is_resumed: bool) {
        self.has_calls = true;
        self.file.has_calls = true;
        if let Some((args, ending)) = line::ending(text) {
            let write = Write::parse(&call.name, args);
            // Output such as `f(x) = 5` ends the line like a result, and leaves the call's own bracket open.
            let is_closed = !matches!(ending, Ending::Returned(_))
                || write.as_ref().is_some_and(|write| write.is_whole)
                || line::open_brackets(args) <= 0;
            if is_closed {
                let is_exact =
                    matches!(&ending, Ending::Returned(result) if args.ends_with(&format!(" {}", result.value)));
                let (args, printed) =
                    write.filter(|_| !is_exact).map_or((args, ""), |write| (write.args, write.output));
                self.output(printed);
                if is_resumed && call.args.is_empty() {
                    self.backdate(&mut call, &ending);
                }
                call.args.push_str(args);
                return self.end_call(key, call, ending);
            }
        }
        let args = match line::notice(text) {
            Some((args, notice)) => {
                self.notice(notice);
                args
            }
            None => {
                let (args, printed) = program_output::split_open_call(&call.name, text);
                self.output(printed);
                args
            }
        };
        call.args.push_str(args);
        self.file.interrupted = Some((key, call));
    }

    /// Corrects the start of a resumed call whose first line is not in the log, as in a log that starts in mid-run. The
    /// time on the resumed line is the call's end.
    fn backdate(&self, call: &mut Call, ending: &Ending) {
        if let Ending::Returned(Return { duration_ns: Some(duration_ns), .. }) = ending
            && call.start_ns == self.clock.now_ns
        {
            call.start_ns = call.start_ns.map(|end_ns| end_ns.saturating_sub(*duration_ns));
        }
    }

    /// Takes a line that comes while a call is interrupted. It is either the rest of the call or more output.
    fn continue_interrupted(&mut self, text: &str) {
        let Some((key, mut call)) = self.file.interrupted.take() else { return };
        match line::ending(text) {
            Some((printed, Ending::Unfinished)) => {
                self.output(printed);
                self.end_call(key, call, Ending::Unfinished);
            }
            Some((rest, ending)) if line::open_brackets(rest) <= 0 => {
                // Nothing of a `write` is left to print but its result.
                if call.name == "write" {
                    self.output(rest)
                } else {
                    call.args.push_str(rest)
                }
                self.end_call(key, call, ending);
            }
            _ => {
                self.output_or_notice(text);
                self.file.interrupted = Some((key, call));
            }
        }
    }

    fn end_call(&mut self, key: i64, call: Call, ending: Ending) {
        let Some(task) = self.tasks.get(key) else { return self.recorder.push(call.open_span()) };
        match ending {
            Ending::Unfinished => {
                self.recorder.retain(call.args.len());
                task.unfinished = Some(call);
            }
            Ending::NeverReturned => {
                task.is_exiting = true;
                self.pending = Some(never_returned(&call));
            }
            Ending::Returned(Return { value, errno, note, duration_ns }) => {
                self.has_durations |= duration_ns.is_some();
                let mut attributes = Attributes::new().with("args", &call.args);
                // A leading 0 marks octal, which stays as it was written.
                let number = value.parse::<i64>().ok().filter(|_| value == "0" || !value.starts_with('0'));
                match number {
                    Some(number) => attributes.push("ret", number),
                    None => attributes.push("ret", value),
                }
                if let Some(errno) = errno {
                    attributes.push("errno", errno);
                } else if let Some(number) = number {
                    self.tasks.note_result(key, &call, number);
                }
                if !note.is_empty() {
                    attributes.push("note", note);
                }
                let Call { track, site, start_ns, .. } = call;
                let span = Span { track, site, start_ns, duration_ns, ..Span::default() };
                self.pending = Some(PendingEvent::Span(span.flat().with_attributes(attributes)));
            }
        }
    }

    fn take_unfinished(&mut self, key: i64) -> Option<Call> {
        self.tasks.get(key)?.unfinished.take().inspect(|call| self.recorder.release(call.args.len()))
    }

    fn exit(&mut self, key: i64, text: &str) {
        if let Some(call) = self.take_unfinished(key) {
            self.push(never_returned(&call));
        }
        match text.strip_prefix("superseded by execve in pid ").and_then(|id| id.parse().ok()) {
            Some(thread) if thread != key => {
                let execve = self.tasks.remove(thread).and_then(|thread| thread.unfinished);
                if let Some(leader) = self.tasks.get(key) {
                    leader.unfinished = execve;
                    leader.is_exiting = false;
                }
            }
            _ => drop(self.tasks.remove(key)),
        }
    }

    fn notice(&mut self, notice: &str) {
        match line::attachment(notice) {
            Some((id, true)) => self.tasks.attach(id),
            Some((id, false)) => {
                if let Some(call) = self.take_unfinished(id) {
                    self.recorder.push(call.open_span());
                }
                self.tasks.remove(id);
            }
            None => self.recorder.report(DiagnosticCode::StraceNotice.warning(format!("strace said: {notice}"))),
        }
    }

    fn frame(&mut self, function: &str, binary: &str) {
        self.has_stacks = true;
        let stack = match &mut self.pending {
            Some(PendingEvent::Span(span)) => &mut span.detail_mut().stack,
            Some(PendingEvent::Message(message)) => &mut message.stack,
            None => return,
        };
        if stack.len() < MAX_STACK_FRAMES {
            let name = if function.is_empty() { format!("[{binary}]") } else { function.to_owned() };
            stack.push(self.recorder.site(&Site::at(name, binary, 0)));
        }
    }

    /// Takes the line if it belongs to a table of totals.
    fn table_line(&mut self, text: &str) -> bool {
        let Some(line) = self.file.table.as_ref().and_then(|columns| columns.parse(text)) else { return false };
        match line {
            // After `-C` the calls themselves are there, and the table would count them twice.
            summary_table::Line::Row(row) if !self.file.has_calls => row.record(&self.recorder),
            summary_table::Line::Row(_) | summary_table::Line::Rule => {}
            summary_table::Line::Total => self.file.table = None,
        }
        true
    }

    fn output(&mut self, text: &str) {
        if text.trim_ascii().is_empty() {
            return;
        }
        // A span stays pending, since the dumps of `-e read=` come between a call and its frames.
        if matches!(self.pending, Some(PendingEvent::Message(_))) {
            self.record_pending();
        }
        let time_ns = self.clock.now_ns;
        self.recorder.push(Message { time_ns, text: text.to_owned(), is_output: true, ..Message::default() });
    }

    fn record_pending(&mut self) {
        if let Some(pending) = self.pending.take() {
            self.push(pending);
        }
    }

    fn push(&self, event: PendingEvent) {
        match event {
            PendingEvent::Span(span) => self.recorder.push(span),
            PendingEvent::Message(message) => self.recorder.push(message),
        }
    }

    fn report_missing_result(&self, call: &Call) {
        self.report_loss(DiagnosticCode::MissingResult, &format!("comes while a {} call has no result", call.name));
        self.recorder.push(call.open_span());
    }

    fn end_file(&mut self) {
        self.record_pending();
        let unfinished = self.tasks.remove_all().into_iter().filter_map(|task| task.unfinished);
        let open: Vec<_> = unfinished.chain(self.file.interrupted.take().map(|(_, call)| call)).collect();
        if let Some(first) = open.first() {
            let what = format!("ends the log with calls in progress: {}, the first a {}", open.len(), first.name);
            self.report_loss(DiagnosticCode::Truncated, &what);
        }
        if self.file.table.is_some() && !self.file.has_calls {
            self.report_loss(DiagnosticCode::Truncated, "ends the log before the last row of its table");
        }
        self.recorder.set_open_spans(Vec::new());
        open.iter().for_each(|call| self.recorder.push(call.open_span()));
    }

    fn report_loss(&self, code: DiagnosticCode, what: &str) {
        let of_file = self.file.name.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
        self.recorder.report(code.loss(format!("line {}{of_file} {what}", self.file.line_number)));
    }
}

/// The event for a call that never returned. An exit becomes a message, and any other call an open span that shows
/// where its task was when it died.
fn never_returned(call: &Call) -> PendingEvent {
    if !matches!(&*call.name, "exit" | "exit_group") {
        return PendingEvent::Span(call.open_span());
    }
    message(call.track, call.start_ns, format!("{}({})", call.name, call.args), Level::Debug)
}

fn message(track: TrackId, time_ns: Option<i64>, text: String, level: Level) -> PendingEvent {
    PendingEvent::Message(Message { time_ns, track: Some(track), text, level: Some(level), ..Message::default() })
}
