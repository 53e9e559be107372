//! Log lines, instants and a program's output.

use serde::{Deserialize, Serialize};

use crate::*;

/// A log line or an instant.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    pub time_ns: Option<i64>,
    pub track: Option<TrackId>,
    pub text: String,
    pub level: Option<Level>,
    /// The program printed it, as opposed to the profiler recording it. Output alone leaves a session `empty`.
    pub is_output: bool,
    pub attributes: Attributes,
    pub stack: Vec<SiteId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Trace,
    Debug,
    Info,
    Warning,
    Error,
    Fatal,
}

impl Level {
    /// In the order of their numbers on the wire and on disk.
    pub const ALL: [Self; 6] = [Self::Trace, Self::Debug, Self::Info, Self::Warning, Self::Error, Self::Fatal];
}

impl Event for Message {
    in_batch!(Message, messages);
    /// A count of messages is then a position, from which a client that follows a live session can resume.
    const ORDER: Order<Self> = Order::Arrival;
    const TABLE: Option<Table> = Some(Table { name: "messages", rank: 9 });
    accessors! { message:
        time_ns -> Option<i64> = message.time_ns;
        track_id -> Option<TrackId> = message.track;
        stack -> &[SiteId] = &message.stack;
        heap_bytes -> usize = message.text.len() + message.attributes.as_json().len() + size_of_val(&*message.stack);
        is_content -> bool = !message.is_output;
    }

    fn visit(&mut self, visitor: &mut impl Visitor) {
        visitor.track_and_time(self.track.as_mut(), self.time_ns.as_mut());
        visitor.stack(&mut self.stack);
    }

    fn block_columns(columns: &mut impl Columns<Self>) {
        columns! { columns:
            optional time_ns by Delta;
            optional track by Split;
            text text;
            flag is_output;
            json attributes;
            list stack;
        }
        let set_level = |row: &mut Self, level: u32| row.level = Level::ALL.get(level as usize).copied();
        columns.value("level", Encoding::Split, |row| row.level.map(|level| level as u32), set_level);
    }

    fn table_row<'a>(&'a self, _: usize, catalog: &'a Catalog, row: &mut Row<'a>) {
        row.text("text", &self.text);
        row.integer("time_ns", self.time_ns);
        row.variant("level", self.level);
        row.flag("is_output", self.is_output);
        row.track(catalog, self.track);
        row.text("attributes", self.attributes.as_json());
        row.stack(catalog, &self.stack);
    }
}
