//! GPU kernel launches and their hardware counters.

use serde_json::{Map, Value};

use crate::*;

/// One launch of a GPU kernel. Where it has times, the source records a span for it as well.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dispatch {
    /// Names the kernel.
    pub site: SiteId,
    pub track: Option<TrackId>,
    pub start_ns: Option<i64>,
    pub duration_ns: Option<i64>,
    /// Work items in each dimension, or their product alone where the source gives no more. Empty if unknown.
    pub grid: Vec<i64>,
    pub workgroup: Vec<i64>,
    /// Hardware counters.
    pub counters: Vec<(CounterId, f64)>,
    pub attributes: Attributes,
}

impl Event for Dispatch {
    in_batch!(Dispatch, dispatches);
    const TABLE: Option<Table> = Some(Table { name: "dispatches", rank: 2 });
    accessors! { dispatch:
        time_ns -> Option<i64> = dispatch.start_ns;
        length_ns -> Option<i64> = dispatch.duration_ns;
        track_id -> Option<TrackId> = dispatch.track;
        heap_bytes -> usize = size_of_val(&*dispatch.counters) + dispatch.attributes.as_json().len();
    }

    fn visit(&mut self, visitor: &mut impl Visitor) {
        visitor.track_and_time(self.track.as_mut(), self.start_ns.as_mut());
        visitor.site(&mut self.site);
        visitor.duration(&mut self.duration_ns);
        self.counters.iter_mut().for_each(|(counter, _)| visitor.counter(counter));
    }

    fn block_columns(columns: &mut impl Columns<Self>) {
        columns! { columns:
            required site by Split;
            optional track by Split;
            optional start_ns by Delta;
            optional duration_ns by Split;
            list grid;
            list workgroup;
            json attributes;
            pairs counters;
        }
    }

    fn listed_name_bytes(&self, catalog: &Catalog) -> usize {
        self.counters.iter().map(|&(id, _)| catalog.counter(id).name.len()).sum()
    }

    fn table_row<'a>(&'a self, _: usize, catalog: &'a Catalog, row: &mut Row<'a>) {
        row.text("name", &catalog.site(self.site).name);
        row.integer("start_ns", self.start_ns);
        row.integer("duration_ns", self.duration_ns);
        row.track(catalog, self.track);
        row.list("grid", &self.grid);
        row.list("workgroup", &self.workgroup);
        let counters = self.counters.iter().map(|&(id, value)| (catalog.counter(id).name.clone(), value.into()));
        row.costly_text("counters", || Some(Value::Object(counters.collect::<Map<_, _>>()).to_string()));
        row.text("attributes", self.attributes.as_json());
    }
}
