//! The stack samples of a profile.

use crate::*;

/// A call stack with a value for each of some metrics.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample {
    pub time_ns: Option<i64>,
    pub track: Option<TrackId>,
    /// May be empty: the values then count in the total and in no function.
    pub stack: Vec<SiteId>,
    pub values: Vec<(MetricId, i64)>,
    pub labels: Attributes,
}

impl Event for Sample {
    in_batch!(Sample, samples);
    const TABLE: Option<Table> = Some(Table { name: "samples", rank: 4 });
    accessors! { sample:
        time_ns -> Option<i64> = sample.time_ns;
        track_id -> Option<TrackId> = sample.track;
        stack -> &[SiteId] = &sample.stack;
        heap_bytes -> usize = size_of_val(&*sample.stack) + size_of_val(&*sample.values) + sample.labels.as_json().len();
    }

    fn visit(&mut self, visitor: &mut impl Visitor) {
        visitor.track_and_time(self.track.as_mut(), self.time_ns.as_mut());
        visitor.stack(&mut self.stack);
        self.values.iter_mut().for_each(|(metric, _)| visitor.metric(metric));
    }

    fn block_columns(columns: &mut impl Columns<Self>) {
        // A Parquet file needs a column to have rows, and every other one here may be absent.
        let reserve = |row: &mut Self, frames: u32| row.stack.reserve_exact(frames as usize);
        columns.value("frames", Encoding::Split, |row| Some(row.stack.len() as u32), reserve);
        columns! { columns:
            optional time_ns by Delta;
            optional track by Split;
            list stack;
            json labels;
            pairs values as "metrics";
        }
    }

    /// The table has a row for each of a sample's metrics.
    fn table_rows(&self) -> usize {
        self.values.len()
    }

    fn table_row<'a>(&'a self, index: usize, catalog: &'a Catalog, row: &mut Row<'a>) {
        let (metric, value) = self.values.get(index).copied().unwrap_or_default();
        let metric = catalog.metric(metric);
        let leaf = self.stack.first().map(|&leaf| catalog.site(leaf));
        row.text("name", leaf.map_or("", |leaf| &leaf.name));
        row.integer("time_ns", self.time_ns);
        row.text("metric", &metric.name);
        row.integer("value", value);
        row.text("unit", &metric.unit);
        row.variant("kind", metric.kind);
        row.track(catalog, self.track);
        row.file_and_line(leaf);
        row.stack(catalog, &self.stack);
        row.text("labels", self.labels.as_json());
    }
}
