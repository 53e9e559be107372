//! The columns of each table. People's queries use these names, so none ever changes.
//!
//! Attributes are a JSON object, and a stack is a JSON array of function names, leaf first.

use serde::Serialize;
use serde_json::{Map, Value};
use tracedock_model::{
    Allocation, Catalog, Dispatch, Flow, Interval, Message, MetricId, Point, Sample, SiteId, Span, Step, TrackId,
};

use super::{Row, Table, Tabular, write_table};

/// A download that names no table gets the first that has events.
pub static ALL: &[Table] = &[
    Table { name: "spans", events: |counts| counts.all_spans(), write: write_table::<Span> },
    Table { name: "dispatches", events: |counts| counts.dispatches, write: write_table::<Dispatch> },
    Table { name: "steps", events: |counts| counts.steps, write: write_table::<Step> },
    Table { name: "samples", events: |counts| counts.samples, write: write_table::<Sample> },
    Table { name: "counters", events: |counts| counts.counter_points, write: write_table::<Point> },
    Table { name: "allocations", events: |counts| counts.allocations, write: write_table::<Allocation> },
    Table { name: "intervals", events: |counts| counts.intervals(), write: write_table::<Interval> },
    Table { name: "flows", events: |counts| counts.flows, write: write_table::<Flow> },
    Table { name: "messages", events: |counts| counts.messages, write: write_table::<Message> },
];

impl<'a> Row<'a> {
    fn track(&mut self, catalog: &'a Catalog, track: Option<TrackId>) {
        let track = track.map(|track| catalog.track(track));
        self.text("track", track.map_or("", |track| &track.name));
        self.text("process", track.map_or("", |track| &track.process));
        self.integer("pid", track.and_then(|track| track.pid));
        self.integer("tid", track.and_then(|track| track.tid));
    }

    fn place(&mut self, catalog: &'a Catalog, site: Option<SiteId>) {
        let site = site.map(|site| catalog.site(site));
        self.text("file", site.map_or("", |site| &site.file));
        self.integer("line", site.map(|site| i64::from(site.line)).filter(|line| *line > 0));
    }

    fn stack(&mut self, catalog: &Catalog, stack: &[SiteId]) {
        self.list("stack", &catalog.frames(stack).map(|site| &catalog.site(site).name).collect::<Vec<_>>());
    }

    fn list(&mut self, column: &'static str, items: &[impl Serialize]) {
        let json = (!items.is_empty()).then(|| serde_json::to_string(items).expect("names and numbers are plain data"));
        self.text(column, json.unwrap_or_default());
    }

    /// The word that the API has for an enum's value.
    fn word(&mut self, column: &'static str, value: impl Serialize) {
        let word = serde_json::to_value(value).expect("an enum is plain data");
        self.text(column, word.as_str().unwrap_or_default().to_owned());
    }

    /// As the API writes ids. They use all 64 bits, which a spreadsheet would round.
    fn hexadecimal(&mut self, column: &'static str, value: Option<u64>) {
        self.text(column, value.map(|value| format!("{value:016x}")).unwrap_or_default());
    }
}

impl Tabular for Span {
    fn fill<'a>(&'a self, _: usize, catalog: &'a Catalog, row: &mut Row<'a>) {
        let site = catalog.site(self.site);
        let detail = self.detail.as_deref();
        row.text("name", &site.name);
        row.integer("start_ns", self.start_ns);
        row.integer("duration_ns", self.duration_ns);
        row.integer("self_ns", self.self_ns);
        row.integer("depth", self.depth.map(i64::from));
        row.flag("open", self.open);
        row.track(catalog, Some(self.track));
        row.text("function", &site.function);
        row.place(catalog, Some(self.site));
        row.text("category", &site.category);
        row.text("own_name", detail.and_then(|detail| detail.name.as_deref()).unwrap_or_default());
        row.text("attributes", detail.map_or("", |detail| detail.attributes.as_json()));
        row.stack(catalog, detail.map_or(&[], |detail| &detail.stack));
        row.hexadecimal("id", detail.and_then(|detail| detail.id));
        row.hexadecimal("parent_id", detail.and_then(|detail| detail.parent_id));
    }
}

impl Tabular for Dispatch {
    fn listed_bytes(&self, catalog: &Catalog) -> usize {
        self.counters.iter().map(|&(id, _)| catalog.counter(id).name.len()).sum()
    }

    fn fill<'a>(&'a self, _: usize, catalog: &'a Catalog, row: &mut Row<'a>) {
        row.text("name", &catalog.site(self.site).name);
        row.integer("start_ns", self.start_ns);
        row.integer("duration_ns", self.duration_ns);
        row.track(catalog, self.track);
        row.list("grid", &self.grid);
        row.list("workgroup", &self.workgroup);
        let counters = self.counters.iter().map(|&(id, value)| (catalog.counter(id).name.clone(), value.into()));
        row.text("counters", Value::Object(counters.collect::<Map<_, _>>()).to_string());
        row.text("attributes", self.attributes.as_json());
    }
}

impl Tabular for Step {
    fn fill<'a>(&'a self, _: usize, catalog: &'a Catalog, row: &mut Row<'a>) {
        row.integer("index", self.index);
        row.integer("time_ns", self.time_ns);
        row.text("name", &catalog.site(self.site).name);
        row.place(catalog, Some(self.site));
        row.integer("depth", i64::from(self.depth));
        row.track(catalog, Some(self.track));
        row.text("variables", self.variables.as_json());
    }
}

/// One row for each of a sample's metrics. `name` is the leaf's.
impl Tabular for Sample {
    fn rows(&self) -> usize {
        self.values.len()
    }

    fn fill<'a>(&'a self, part: usize, catalog: &'a Catalog, row: &mut Row<'a>) {
        let (metric, value) = self.values.get(part).copied().unwrap_or((MetricId(0), 0));
        let metric = catalog.metric(metric);
        let leaf = self.stack.first().copied();
        row.text("name", leaf.map_or("", |leaf| &catalog.site(leaf).name));
        row.integer("time_ns", self.time_ns);
        row.text("metric", &metric.name);
        row.integer("value", value);
        row.text("unit", &metric.unit);
        row.word("kind", metric.kind);
        row.track(catalog, self.track);
        row.place(catalog, leaf);
        row.stack(catalog, &self.stack);
        row.text("labels", self.labels.as_json());
    }
}

impl Tabular for Point {
    fn fill<'a>(&'a self, _: usize, catalog: &'a Catalog, row: &mut Row<'a>) {
        let counter = catalog.counter(self.counter);
        row.text("name", &counter.name);
        row.integer("time_ns", self.time_ns);
        row.float("value", self.value);
        row.text("unit", &counter.unit);
        row.flag("builtin", self.builtin);
    }
}

impl Tabular for Allocation {
    fn fill<'a>(&'a self, _: usize, catalog: &'a Catalog, row: &mut Row<'a>) {
        row.text("pool", &catalog.counter(self.pool).name);
        row.integer("time_ns", self.time_ns);
        row.integer("bytes", self.bytes);
        row.flag("is_free", self.is_free);
        row.hexadecimal("address", Some(self.address));
        row.track(catalog, self.track);
        row.stack(catalog, &self.stack);
    }
}

impl Tabular for Interval {
    fn fill<'a>(&'a self, _: usize, catalog: &'a Catalog, row: &mut Row<'a>) {
        row.word("kind", self.kind);
        row.text("name", &catalog.site(self.site).name);
        row.integer("start_ns", self.start_ns);
        row.integer("duration_ns", self.duration_ns);
        row.track(catalog, self.track);
        row.text("attributes", self.attributes.as_json());
    }
}

impl Tabular for Flow {
    fn fill<'a>(&'a self, _: usize, catalog: &'a Catalog, row: &mut Row<'a>) {
        row.text("name", &self.name);
        for (end, [track, tid, time_ns, span_id]) in [
            (self.from, ["from_track", "from_tid", "from_ns", "from_span_id"]),
            (self.to, ["to_track", "to_tid", "to_ns", "to_span_id"]),
        ] {
            row.text(track, &catalog.track(end.track).name);
            row.integer(tid, catalog.track(end.track).tid);
            row.integer(time_ns, end.time_ns);
            row.hexadecimal(span_id, end.span_id);
        }
    }
}

impl Tabular for Message {
    fn fill<'a>(&'a self, _: usize, catalog: &'a Catalog, row: &mut Row<'a>) {
        row.text("text", &self.text);
        row.integer("time_ns", self.time_ns);
        row.word("level", self.level);
        row.flag("is_output", self.is_output);
        row.track(catalog, self.track);
        row.text("attributes", self.attributes.as_json());
        row.stack(catalog, &self.stack);
    }
}
