//! The lines that a tracing debugger saw a program run.

use crate::*;

/// One line of a program that is about to run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Step {
    /// Its position in the run, from 0. Steps are ordered by this, since their times may tie.
    pub index: i64,
    pub time_ns: Option<i64>,
    pub track: TrackId,
    /// Gives the function's name, the file and the line.
    pub site: SiteId,
    /// How many calls enclose it.
    pub depth: u16,
    pub variables: Attributes,
}

impl Event for Step {
    in_batch!(Step, steps);
    const ORDER: Order<Self> = Order::Index(|step| step.index);
    const TABLE: Option<Table> = Some(Table { name: "steps", rank: 3 });
    accessors! { step:
        time_ns -> Option<i64> = step.time_ns;
        track_id -> Option<TrackId> = Some(step.track);
        heap_bytes -> usize = step.variables.as_json().len();
    }

    fn visit(&mut self, visitor: &mut impl Visitor) {
        visitor.track_and_time(Some(&mut self.track), self.time_ns.as_mut());
        visitor.site(&mut self.site);
    }

    fn block_columns(columns: &mut impl Columns<Self>) {
        columns! { columns:
            required index by Delta;
            optional time_ns by Delta;
            required track by Delta;
            required site by Split;
            required depth by Split;
            json variables;
        }
    }

    fn table_row<'a>(&'a self, _: usize, catalog: &'a Catalog, row: &mut Row<'a>) {
        row.integer("index", self.index);
        row.integer("time_ns", self.time_ns);
        row.text("name", &catalog.site(self.site).name);
        row.file_and_line(Some(catalog.site(self.site)));
        row.integer("depth", i64::from(self.depth));
        row.track(catalog, Some(self.track));
        row.text("variables", self.variables.as_json());
    }
}
