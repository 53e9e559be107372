//! A recording is a series of chunks, each with types and constants of its own. This goes through them and their events.

use std::rc::Rc;

use foldhash::HashMap;
use tracedock_model::{DiagnosticCode, SiteId};

use super::Admits;
use super::constants::Constants;
use super::cursor::{Cursor, Fault, Result, Source};
use super::header::{Clock, HEADER_BYTES, Header, MAGIC};
use super::kinds::Kind;
use super::layout::{Envelope, Layout};
use super::memory::Memory;
use super::pools::Pools;
use super::record::{Record, Value};
use super::settings::Settings;
use super::stacks::Stacks;
use super::types::Types;
use crate::{ReadError, Recorder};

pub struct Chunk<'a> {
    pub clock: Clock,
    pub settings: Settings,
    pub(super) constants: Constants<'a>,
    pub(super) stacks: Stacks<'a>,
    recorder: &'a Recorder,
    cursor: Cursor<'a>,
    layout: &'a Layout,
    types: &'a Types,
    /// The kind and the type's index, for each type id that has events here and is read.
    kinds: HashMap<u64, (Kind, usize)>,
}

/// Hands each chunk to `visit`. Damage is reported, and it is an error only if no chunk can be read.
pub fn read_chunks(
    source: Source,
    recorder: &Recorder,
    admits: Admits,
    mut visit: impl FnMut(&mut Chunk) -> Result<()>,
) -> std::result::Result<(), ReadError> {
    let mut cursor = Cursor::new(source, source.length()?);
    check_version(&mut cursor)?;
    let mut file =
        Progress { recorder, admits, settings: Settings::default(), previous: None, position: 0, is_after_cut: false };
    let mut first_failure = None;
    let mut has_readable_chunk = false;
    while let Some(start) = file.find_chunk(&mut cursor)? {
        match file.read_chunk(&mut cursor, start, &mut visit) {
            Ok(()) => has_readable_chunk = true,
            Err(Fault::Io(error)) => return Err(error.into()),
            Err(_) if recorder.stopped().is_some() => return Ok(()),
            Err(Fault::Invalid(reason)) => {
                let message = format!("the JFR chunk at byte {start} cannot be read: {reason}");
                recorder.report(DiagnosticCode::UnreadableData.loss(&message));
                first_failure.get_or_insert(message);
            }
        }
    }
    match first_failure {
        Some(message) if !has_readable_chunk => Err(ReadError::Unreadable(message)),
        _ => Ok(()),
    }
}

fn check_version(cursor: &mut Cursor) -> std::result::Result<(), ReadError> {
    if Header::is_at(cursor, 0)? {
        return Ok(());
    }
    cursor.enter(0..8);
    let message = match cursor.bytes::<8>() {
        Ok([magic @ .., major_high, major_low, minor_high, minor_low]) if magic == *MAGIC => {
            let major = u16::from_be_bytes([major_high, major_low]);
            let minor = u16::from_be_bytes([minor_high, minor_low]);
            format!(
                "this is JFR version {major}.{minor}, and only 1 and 2 are read; record with OpenJDK 8u262 or later"
            )
        }
        _ => "this is no jfr file, which would begin with FLR, a zero byte and a version".to_owned(),
    };
    Err(ReadError::Unreadable(message))
}

/// What one chunk leaves for the next.
struct Progress<'a> {
    recorder: &'a Recorder,
    admits: Admits<'a>,
    settings: Settings,
    /// The Unix time at which the last chunk ended, and its constants.
    previous: Option<(i64, Pools<'a>)>,
    position: u64,
    /// The last chunk broke off, so the bytes that follow it have been reported already.
    is_after_cut: bool,
}

impl Progress<'_> {
    fn find_chunk(&mut self, cursor: &mut Cursor) -> Result<Option<u64>> {
        if self.recorder.stopped().is_some() {
            return Ok(None);
        }
        let start = Header::find(cursor, self.position)?;
        let skipped_to = start.unwrap_or(cursor.source_bytes());
        if skipped_to > self.position && !self.is_after_cut {
            let message = format!("bytes {} to {skipped_to} are no chunk of a recording", self.position);
            self.recorder.report(DiagnosticCode::UnreadableData.loss(message));
        }
        Ok(start)
    }

    fn read_chunk(
        &mut self,
        cursor: &mut Cursor,
        start: u64,
        visit: &mut impl FnMut(&mut Chunk) -> Result<()>,
    ) -> Result<()> {
        let recorder = self.recorder;
        self.position = start + HEADER_BYTES;
        self.is_after_cut = true;
        let header = Header::read(cursor, start)?;
        let memory = Memory::new(recorder);
        let layout = Layout::scan(cursor, &header, &memory)?;
        self.position = layout.end;
        self.is_after_cut = header.end != Some(layout.end);
        layout.losses.iter().for_each(|loss| recorder.report(loss.clone()));

        cursor.enter(layout.metadata.clone().ok_or(Fault::Invalid(
            "it ends before the metadata that gives its events their meaning, which the JDK writes after the first \
             second, and before version 14 only at the end",
        ))?);
        let types = Types::read(cursor, &memory)?;
        let is_of_async_profiler = types.all.iter().any(|known| known.name.starts_with("profiler."));
        let mut pools = vec![Pools::index(cursor, &types, &layout.checkpoints, recorder)?];
        // A wait that began in the JDK's previous chunk refers to a stack there. Its ids hold for as long as the JVM runs.
        let previous = self.previous.take().filter(|(end_unix_ns, _)| *end_unix_ns == header.clock.start_unix_ns);
        pools.extend(previous.filter(|_| !is_of_async_profiler).map(|(_, pools)| pools));
        let mut chunk = Chunk {
            clock: header.clock,
            settings: Settings::default(),
            constants: Constants::new(cursor.another(), &types, &pools, memory, self.admits),
            stacks: Stacks::new(recorder),
            recorder,
            cursor: cursor.another(),
            layout: &layout,
            types: &types,
            kinds: find_kinds(&layout, &types, recorder),
        };
        // With async-profiler's option `jfrsync`, one file has its chunks and the JDK's, to which its options do not apply.
        let mut of_jdk = Settings::default();
        let settings = if is_of_async_profiler { &mut self.settings } else { &mut of_jdk };
        settings.update(&mut chunk, recorder)?;
        chunk.stacks.max_depth = settings.stack_depth;
        chunk.settings = settings.clone();
        visit(&mut chunk)?;
        chunk.stacks.report(layout.losses.is_empty());
        drop(chunk);
        self.previous = Some((header.clock.end_unix_ns(), pools.swap_remove(0)));
        Ok(())
    }
}

fn find_kinds(layout: &Layout, types: &Types, recorder: &Recorder) -> HashMap<u64, (Kind, usize)> {
    let mut kinds = HashMap::default();
    let mut undefined = 0;
    for (&id, count) in &layout.counts {
        match types.index_of(id) {
            Some(index) => kinds.extend(types.all[index].name.parse().ok().map(|kind| (id, (kind, index)))),
            None => undefined += count,
        }
    }
    let message = "events are of types that their chunk does not define, and were skipped";
    recorder.report(DiagnosticCode::UnreadableData.loss(message).times(undefined));
    kinds
}

impl Chunk<'_> {
    pub fn has(&self, kind: Kind) -> bool {
        self.kinds.values().any(|(known, _)| *known == kind)
    }

    /// The name of each type of event that is never read, with the number of its events.
    pub(super) fn unread_types(&self) -> impl Iterator<Item = (&Rc<str>, u64)> {
        let unread = self.layout.counts.iter().filter(|(id, _)| !self.kinds.contains_key(id));
        unread.filter_map(|(id, count)| Some((&self.types.all[self.types.index_of(*id)?].name, *count)))
    }

    /// Hands the events of the wanted kinds to `visit`, in the order of the file, which is not that of time.
    pub fn each_event(
        &mut self,
        is_wanted: impl Fn(Kind) -> bool,
        mut visit: impl FnMut(&mut Self, Kind, &Record) -> Result<()>,
    ) -> Result<()> {
        if !self.kinds.values().any(|(kind, _)| is_wanted(*kind)) {
            return Ok(());
        }
        for run in &self.layout.runs {
            let mut next = run.start;
            while next < run.end {
                let start = next;
                let Envelope { type_id, body } = Envelope::read(&mut self.cursor, start..run.end)?;
                next = body.end;
                let Some(&(kind, index)) = self.kinds.get(&type_id).filter(|(kind, _)| is_wanted(*kind)) else {
                    continue;
                };
                self.cursor.enter(body);
                let outcome = Record::read(&mut self.cursor, self.types, index).and_then(|it| visit(self, kind, &it));
                if self.recorder.stopped().is_some() {
                    return Ok(());
                }
                if let Err(Fault::Invalid(reason)) = outcome {
                    let message = format!("the {} at byte {start} is lost: {reason}", self.types.all[index].name);
                    self.recorder.report(DiagnosticCode::UnreadableData.loss(message));
                } else {
                    outcome?;
                }
            }
        }
        Ok(())
    }

    pub fn text(&mut self, value: Value) -> Result<Option<Rc<str>>> {
        self.constants.text(value)
    }

    /// The stack of one sample, innermost first.
    pub fn stack(&mut self, trace: Value) -> Result<Vec<SiteId>> {
        self.stacks.get(&mut self.constants, trace)
    }
}

impl From<Fault> for ReadError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Invalid(reason) => Self::unreadable(reason),
            Fault::Io(error) => error.into(),
        }
    }
}
