//! Turns a chunk's stack traces into lists of sites.

use std::rc::Rc;

use foldhash::HashMap;
use tracedock_model::{DiagnosticCode, Site, SiteId};

use super::constants::{CACHED_BYTES, Constants};
use super::cursor::Result;
use super::memory::Memory;
use super::names::{class_name, file_label};
use super::record::Value;
use super::types::Key;
use crate::Recorder;

const UNKNOWN: &str = "[unknown]";
/// The root of a stack whose outermost frames were not recorded.
const TRUNCATED: &str = "[truncated]";
/// The memory for decoded stacks. When it is full they are forgotten, and decoded again as they are needed.
const MAX_STACK_BYTES: usize = 16 << 20;

#[derive(Default)]
struct Stack {
    sites: Vec<SiteId>,
    is_truncated: bool,
    has_unknown_frames: bool,
}

pub struct Stacks<'a> {
    /// The depth at which the recorder stops, if it does not mark the stacks that it cut.
    pub max_depth: Option<usize>,
    recorder: &'a Recorder,
    stacks: HashMap<Value, Stack>,
    stack_memory: Memory<'a>,
    /// By method and line. `None` if the method is not defined.
    sites: HashMap<(Value, u32), Option<SiteId>>,
    classes: HashMap<Value, Option<Rc<str>>>,
    truncated_uses: u64,
    unknown_uses: u64,
}

impl<'a> Stacks<'a> {
    pub fn new(recorder: &'a Recorder) -> Self {
        Self {
            max_depth: None,
            recorder,
            stacks: HashMap::default(),
            stack_memory: Memory::new(recorder),
            sites: HashMap::default(),
            classes: HashMap::default(),
            truncated_uses: 0,
            unknown_uses: 0,
        }
    }

    /// The stack of one sample, innermost first. It is empty for an event that was recorded without one.
    pub fn get(&mut self, constants: &mut Constants, trace: Value) -> Result<Vec<SiteId>> {
        if !self.stacks.contains_key(&trace) {
            if self.stack_memory.bytes() > MAX_STACK_BYTES {
                self.stacks.clear();
                self.stack_memory = Memory::new(self.recorder);
            }
            let stack = self.decode(constants, trace)?;
            self.stack_memory.retain(CACHED_BYTES + size_of_val(&*stack.sites));
            self.stacks.insert(trace, stack);
        }
        let stack = &self.stacks[&trace];
        self.truncated_uses += u64::from(stack.is_truncated);
        self.unknown_uses += u64::from(stack.has_unknown_frames);
        (constants.admits)(size_of_val(&*stack.sites) as u64);
        Ok(stack.sites.clone())
    }

    fn decode(&mut self, constants: &mut Constants, trace: Value) -> Result<Stack> {
        let recorder = self.recorder;
        let unknown = || recorder.site(&Site::named(UNKNOWN));
        let record = match constants.record(trace)? {
            Some(record) => record,
            None if trace.is_null() => return Ok(Stack::default()),
            None => return Ok(Stack { sites: vec![unknown()], has_unknown_frames: true, is_truncated: false }),
        };
        // One frame more than the limit is enough for the recorder to refuse the stack.
        let max_frames = usize::from(recorder.limits().max_depth) + 1;
        let frames = constants.items(record.get(Key::Frames), max_frames, |frame| {
            (frame.get(Key::Method), frame.number(Key::LineNumber).and_then(|line| line.try_into().ok()).unwrap_or(0))
        })?;
        let is_truncated = record.is_set(Key::Truncated) || self.max_depth.is_some_and(|depth| frames.len() >= depth);
        let mut stack = Stack { sites: Vec::with_capacity(frames.len() + 1), is_truncated, has_unknown_frames: false };
        for (method, line) in frames {
            let site = self.site(constants, method, line)?;
            stack.has_unknown_frames |= site.is_none();
            stack.sites.push(site.unwrap_or_else(unknown));
        }
        stack.sites.extend(is_truncated.then(|| recorder.site(&Site::named(TRUNCATED))));
        Ok(stack)
    }

    fn site(&mut self, constants: &mut Constants, method: Value, line: u32) -> Result<Option<SiteId>> {
        if let Some(&site) = self.sites.get(&(method, line)) {
            return Ok(site);
        }
        let site = self.describe(constants, method, line)?;
        (constants.admits)(site.as_ref().map_or(0, |site| site.name.len() as u64));
        let site = site.map(|site| self.recorder.site(&site));
        if constants.memory.retain(CACHED_BYTES) {
            self.sites.insert((method, line), site);
        }
        Ok(site)
    }

    fn describe(&mut self, constants: &mut Constants, method: Value, line: u32) -> Result<Option<Site>> {
        let Some(method) = constants.record(method)? else { return Ok(None) };
        let Some(name) = constants.text(method.get(Key::Name))? else { return Ok(None) };
        // async-profiler gives native and kernel functions a result type that Java lacks, and their library as a class.
        // The library is left out, since one that was unpacked from a jar has another name in every run.
        let is_native = constants.text(method.get(Key::Descriptor))?.is_some_and(|text| text.ends_with(")L;"));
        if is_native && !name.is_empty() {
            return Ok(Some(Site::named(&*name)));
        }
        Ok(self.class(constants, method.get(Key::Type))?.map(|class| match (&*class, &*name) {
            ("", name) | (name, "") => Site::named(name),
            (class, name) => Site::at(format!("{class}.{name}"), file_label(class), line),
        }))
    }

    pub fn class(&mut self, constants: &mut Constants, class: Value) -> Result<Option<Rc<str>>> {
        if let Some(name) = self.classes.get(&class) {
            return Ok(name.clone());
        }
        let name: Option<Rc<str>> = constants.text(class)?.map(|symbol| class_name(&symbol).into());
        if constants.memory.retain(CACHED_BYTES + name.as_ref().map_or(0, |name| name.len())) {
            self.classes.insert(class, name.clone());
        }
        Ok(name)
    }

    pub fn report(&self, is_chunk_whole: bool) {
        let message = format!(
            "the recorder kept only the innermost frames of deep stacks, whose root is shown as {TRUNCATED}; raise \
             -XX:FlightRecorderOptions:stackdepth, or async-profiler's jstackdepth"
        );
        self.recorder.report(DiagnosticCode::StackShortened.warning(message).times(self.truncated_uses));
        let message = format!("samples refer to stacks or methods that the file lacks, which are shown as {UNKNOWN}");
        let diagnostic = match is_chunk_whole {
            true => DiagnosticCode::MissingFrames.warning(message),
            false => DiagnosticCode::MissingFrames.loss(format!(
                "{message}; the JDK writes them up to a second after the samples, and async-profiler at the end of a \
                 chunk, which its option chunktime brings sooner"
            )),
        };
        self.recorder.report(diagnostic.times(self.unknown_uses));
    }
}
