//! Runs readers and writers in memory, for their tests.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, Cursor, Write};
use std::rc::Rc;

use super::{Export, ExportOptions, Outcome, ReadError};
use crate::limits::Limits;
use crate::model::{
    About, Batch, Catalog, Counts, Diagnostics, Event, Kind, Recorder, Recording, Sink, SiteStats, SourceIds, Span,
    Stopped, for_each_kind,
};

/// Everything that a source said, under the catalog's ids.
#[derive(Default)]
pub struct Loaded {
    pub format: &'static str,
    pub catalog: Catalog,
    /// With the last snapshot of open spans in `open_spans`.
    pub events: Batch,
    pub diagnostics: Diagnostics,
    pub about: About,
    ids: SourceIds,
}

impl Sink for Loaded {
    fn write(&mut self, batch: &mut Batch) -> Result<(), Stopped> {
        self.catalog.adopt(batch, &mut self.ids);
        self.about.counts += batch.counts();
        self.about.range.merge(batch.time_range());
        self.about.metadata.append(&mut batch.metadata);
        self.about.started_at_unix_ns = batch.started_at_unix_ns.unwrap_or(self.about.started_at_unix_ns);
        self.diagnostics.extend(batch.diagnostics.iter().cloned());
        for_each_kind!(E => E::of_mut(&mut self.events).append(E::of_mut(batch)));
        self.events.open_spans = batch.open_spans.take().or(self.events.open_spans.take());
        self.events.duration_ns = batch.duration_ns.or(self.events.duration_ns);
        self.events.metadata_is_content |= batch.metadata_is_content;
        batch.clear();
        Ok(())
    }

    fn commit(&mut self) -> Result<(), Stopped> {
        Ok(())
    }
}

impl Sink for Rc<RefCell<Loaded>> {
    fn write(&mut self, batch: &mut Batch) -> Result<(), Stopped> {
        self.borrow_mut().write(batch)
    }

    fn commit(&mut self) -> Result<(), Stopped> {
        Ok(())
    }
}

/// Loads what `record` records. As in the server, a limit is a loss after some events and a refusal before any.
pub fn record(
    limits: Limits,
    record: impl FnOnce(&Recorder) -> Result<&'static str, ReadError>,
) -> Result<Loaded, ReadError> {
    let loaded = Rc::new(RefCell::new(Loaded::default()));
    let recorder = Recorder::new(Box::new(loaded.clone()), limits);
    let format = record(&recorder);
    match recorder.stopped() {
        Some(stopped) if !recorder.has_content() => return Err(ReadError::unreadable(stopped.to_string())),
        Some(stopped) => recorder.report(crate::model::Diagnostic::loss("limit_exceeded", stopped.to_string())),
        None => {}
    }
    recorder.flush();
    Ok(Loaded { format: format?, ..loaded.take() })
}

/// Loads events that a test records by hand. Their times stay as they are.
pub fn recorded(fill: impl FnOnce(&Recorder)) -> Loaded {
    let fill = |recorder: &Recorder| {
        recorder.set_origin(0);
        fill(recorder);
        Ok("test")
    };
    record(Limits::default(), fill).unwrap()
}

/// Reads one file as an upload with no name and no format hint.
pub fn read(bytes: impl AsRef<[u8]>) -> Result<Loaded, ReadError> {
    read_within(Limits::default(), bytes)
}

pub fn read_within(limits: Limits, bytes: impl AsRef<[u8]>) -> Result<Loaded, ReadError> {
    let source = Box::new(Cursor::new(bytes.as_ref().to_vec()));
    record(limits, |recorder| super::read_stream(None, source, None, recorder, &|_| {}).map(format_of))
}

/// Reads a file that arrives in pieces. Also gives the counts that were visible while it waited after each piece.
pub fn read_growing(format: &'static dyn super::Format, pieces: &[&[u8]]) -> (Vec<Counts>, Loaded) {
    struct Pipe<F>(F);
    impl<F: FnMut(&mut [u8]) -> io::Result<usize>> io::Read for Pipe<F> {
        fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
            self.0(out)
        }
    }
    let (loaded, seen) = (Rc::new(RefCell::new(Loaded::default())), Rc::new(RefCell::new(Vec::new())));
    let recorder = Recorder::new(Box::new(loaded.clone()), Limits::default());
    let mut pieces: Vec<_> = pieces.iter().rev().map(|piece| Cursor::new(piece.to_vec())).collect();
    let (so_far, counts, waiting) = (loaded.clone(), seen.clone(), recorder.clone());
    let pipe = Pipe(move |out: &mut [u8]| {
        while let Some(piece) = pieces.last_mut() {
            if let bytes @ 1.. = io::Read::read(piece, out)? {
                return Ok(bytes);
            }
            pieces.pop();
            waiting.flush();
            counts.borrow_mut().push(so_far.borrow().counts());
        }
        Ok(0)
    });
    super::read_stream(None, Box::new(pipe), Some(format), &recorder, &|_| {}).unwrap();
    recorder.flush();
    (seen.take(), loaded.take())
}

/// Reads named files as one run.
pub fn read_run(files: &[(&str, &[u8])]) -> Result<Loaded, ReadError> {
    let spool = |&(name, bytes): &(&str, &[u8])| {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(bytes).unwrap();
        (Some(name.to_owned()), file.into_temp_path())
    };
    let files = files.iter().map(spool).collect();
    record(Limits::default(), |recorder| super::read_files(files, None, recorder, &|_| {}).map(format_of))
}

fn format_of(outcome: Outcome) -> &'static str {
    outcome.format
}

/// The bytes of a file under `tests/fixtures`.
pub fn fixture(path: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/fixtures/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

impl Loaded {
    /// The state that the server would give the session.
    pub fn state(&self) -> &'static str {
        match (self.events.has_content(), self.diagnostics.first_loss()) {
            (false, _) => "empty",
            (true, Some(_)) => "partial",
            (true, None) => "complete",
        }
    }

    pub fn counts(&self) -> Counts {
        let running = self.events.open_spans.as_ref().map_or(0, Vec::len) as u64;
        Counts { open_spans: self.about.counts.open_spans + running, ..self.about.counts }
    }

    /// Completed spans by name. Self time is only what the source gave.
    pub fn stats(&self) -> BTreeMap<&str, SiteStats> {
        let mut stats = BTreeMap::<_, SiteStats>::new();
        for span in self.events.spans.iter().filter(|span| !span.open) {
            stats.entry(self.catalog.site(span.site).name.as_str()).or_default().record(span);
        }
        stats
    }

    /// A metric's sum for each stack, written root first with `;` between the names.
    pub fn folded(&self, metric: &str) -> BTreeMap<String, i64> {
        let mut sums = BTreeMap::new();
        for sample in &self.events.samples {
            let mut names: Vec<_> = self.catalog.frames(&sample.stack).map(|id| &*self.catalog.site(id).name).collect();
            names.reverse();
            for (_, value) in sample.values.iter().filter(|(id, _)| self.catalog.metric(*id).name == metric) {
                *sums.entry(names.join(";")).or_default() += value;
            }
        }
        sums
    }

    /// How often a diagnostic with this code was reported.
    pub fn reported(&self, code: &str) -> u64 {
        self.diagnostics.iter().filter(|diagnostic| diagnostic.code == code).map(|diagnostic| diagnostic.count).sum()
    }

    pub fn export(&self, export: &Export) -> Vec<u8> {
        let mut bytes = Vec::new();
        (export.write)(self, &ExportOptions::default(), &mut bytes).unwrap();
        bytes
    }

    fn all_spans(&self) -> Vec<Span> {
        self.events.spans.iter().chain(self.events.open_spans.iter().flatten()).cloned().collect()
    }
}

impl Recording for Loaded {
    fn about(&self) -> &About {
        &self.about
    }

    fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    fn scan(&self, kind: Kind, visit: &mut dyn FnMut(Batch) -> io::Result<()>) -> io::Result<()> {
        let mut batch = Batch::default();
        for_each_kind!(E => if E::KIND == kind { E::of_mut(&mut batch).clone_from(E::of(&self.events)) });
        if kind == Kind::Span {
            batch.spans = self.all_spans();
        }
        visit(batch)
    }

    fn scan_spans_in_order(&self, visit: &mut dyn FnMut(Span) -> io::Result<()>) -> io::Result<()> {
        let mut spans = self.all_spans();
        spans.sort_by_key(Span::order);
        spans.into_iter().try_for_each(visit)
    }
}
