//! The values of counters over time.

use crate::*;

/// One value of a counter.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Point {
    pub counter: CounterId,
    pub time_ns: Option<i64>,
    pub value: f64,
    /// The profiler made it (CPU usage, a memory pool's size), so it is not counted as one of the program's events.
    pub builtin: bool,
}

impl Point {
    pub fn new(counter: CounterId, time_ns: i64, value: f64) -> Self {
        Self { counter, time_ns: Some(time_ns), value, builtin: false }
    }
}

impl Event for Point {
    in_batch!(Point, points);
    const TABLE: Option<Table> = Some(Table { name: "counters", rank: 5 });
    accessors! { point:
        time_ns -> Option<i64> = point.time_ns;
        is_content -> bool = !point.builtin;
    }

    fn visit(&mut self, visitor: &mut impl Visitor) {
        visitor.track_and_time(None, self.time_ns.as_mut());
        visitor.counter(&mut self.counter);
    }

    fn block_columns(columns: &mut impl Columns<Self>) {
        columns! { columns:
            required counter by Split;
            optional time_ns by Delta;
            required value by Split;
            flag builtin;
        }
    }

    fn table_row<'a>(&'a self, _: usize, catalog: &'a Catalog, row: &mut Row<'a>) {
        let counter = catalog.counter(self.counter);
        row.text("name", &counter.name);
        row.integer("time_ns", self.time_ns);
        row.float("value", self.value);
        row.text("unit", &counter.unit);
        row.flag("builtin", self.builtin);
    }
}
