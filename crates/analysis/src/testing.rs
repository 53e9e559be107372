//! A session in memory, for the tests of whatever produces or reads one.

use std::collections::BTreeMap;
use std::io;

use tracedock_model::{
    Batch, Catalog, Counts, Diagnostics, Event, Function, Kind, Sink, SourceIds, Span, Stopped, for_each_kind,
};

use crate::{About, FunctionCosts, FunctionRow, Names, Recording, SiteStats};

/// Everything that a source wrote, with ids translated to the catalog's.
#[derive(Default)]
pub struct Loaded {
    pub format: &'static str,
    pub catalog: Catalog,
    /// All the events, and in `open_spans` the last snapshot of open spans.
    pub events: Batch,
    pub diagnostics: Diagnostics,
    pub about: About,
    pub ids: SourceIds,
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

    /// Each function's own cost and its total, as a trend has them. A function is `name (file)`.
    pub fn costs(&self, metric: &str) -> BTreeMap<String, (i64, i64)> {
        let mut costs = FunctionCosts::new(&self.catalog, Names::All).unwrap();
        costs.add(&self.events.samples);
        let (functions, metrics) = costs.finish();
        let column = metrics.iter().position(|known| known.name == metric).unwrap();
        let cost = |row: FunctionRow| {
            (Function { name: &row.name, file: &row.file }.label(), (row.own[column], row.total[column]))
        };
        functions.all().unwrap().into_iter().map(cost).collect()
    }

    /// How often a diagnostic with this code was reported.
    pub fn reported(&self, code: &str) -> u64 {
        let with_code = self.diagnostics.iter().filter(|diagnostic| diagnostic.code.as_str() == code);
        with_code.map(|diagnostic| diagnostic.count).sum()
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
