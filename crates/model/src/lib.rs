//! The types that every source and reader shares: definitions, events, batches and sessions.

mod csv_text;
mod definitions;
mod diagnostics;
mod error;
mod events;
pub mod limits;
mod parts;
mod session;
mod sink;
mod stat;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
mod time_range;
pub mod wire;

pub use csv_text::write_csv_text;
pub use definitions::catalog::{Catalog, SourceIds};
pub use definitions::frame_text::FrameText;
pub use definitions::function::{Function, FunctionId, shared_names};
pub use definitions::go_profiles::Contention;
pub use definitions::scraped_profile::ScrapedProfile;
pub use definitions::{
    Counter, CounterId, Definition, Metric, MetricId, MetricKind, Site, SiteId, Track, TrackId, TrackKind,
};
pub use diagnostics::{Diagnostic, DiagnosticCode, Diagnostics, Severity};
pub use error::InputError;
pub use events::attributes::Attributes;
pub use events::batch::{Batch, Kind, Metadata};
pub use events::block_columns::{Columns, Encoding, Number, NumberColumns, TextColumns};
pub use events::event::{Event, Order, Visitor};
pub use events::kinds::*;
pub use events::table_row::{Cell, Row, Table};
pub use parts::Parts;
pub use session::clocks::FileClock;
pub use session::project::{Project, Projects};
pub use session::recording::{DEFAULT_KEEP_SECONDS, Part, RECORDING_ID, RECORDING_OFFSET, RUN_ID, RecordingOptions};
pub use session::run_clock::RunClock;
pub use session::sample_index::SampleIndex;
pub use session::selector::{Matcher, Selector};
pub use session::timer::Timer;
pub use session::{Ending, FINISHED, Labels, Lease, SERVICE_NAME, Session, SessionId, State, Tail, Totals, keeping};
pub use sink::{Sink, Stopped};
pub use stat::{Stat, Times};
pub use time_range::TimeRange;
