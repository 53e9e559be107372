//! The numbered frames of a session's main frame set: the table `frames`, and the column `frame` of spans.

use std::io;

use datafusion::arrow::datatypes::Field;
use tracedock_analysis::main_frame_set;
use tracedock_model::{Interval, IntervalKind, Kind, Row};

use super::SESSION_ID;
use super::rows::{Output, fields_of};
use crate::source::{Memory, OpenSession};

pub const FRAME: &str = "frame";

pub fn fields() -> Vec<Field> {
    let mut row = Row::default();
    fill("", "", 0, Frame::default(), &mut row);
    fields_of(&row)
}

fn fill<'a>(session_id: &'a str, name: &'a str, number: i64, frame: Frame, row: &mut Row<'a>) {
    row.text(SESSION_ID, session_id);
    row.integer(FRAME, number);
    row.text("name", name);
    row.integer("start_ns", frame.start_ns);
    row.integer("duration_ns", frame.duration_ns);
}

#[derive(Clone, Copy, Default)]
struct Frame {
    start_ns: i64,
    duration_ns: Option<i64>,
}

pub struct Frames {
    name: String,
    /// In order of start, then end. A frame's index is its number.
    frames: Vec<Frame>,
    _memory: Box<dyn Memory>,
}

impl Frames {
    pub fn read(session: &dyn OpenSession, mut memory: Box<dyn Memory>) -> io::Result<Self> {
        let contents = session.contents();
        let mut frames = Vec::new();
        let Some((name, _)) = main_frame_set(contents.intervals_by_name(IntervalKind::Frame, |_| true)) else {
            return Ok(Self { name: String::new(), frames, _memory: memory });
        };
        let is_wanted = |it: &Interval| it.kind == IntervalKind::Frame && contents.catalog.site(it.site).name == name;
        for block in session.blocks(Kind::Interval) {
            let wanted = session.read(&block)?.intervals.into_iter().filter(is_wanted);
            frames.extend(wanted.map(|Interval { start_ns, duration_ns, .. }| Frame { start_ns, duration_ns }));
            memory.resize(frames.capacity() * size_of::<Frame>())?;
        }
        frames.sort_unstable_by_key(|frame| (frame.start_ns, frame.duration_ns.unwrap_or(i64::MAX)));
        Ok(Self { name: name.to_owned(), frames, _memory: memory })
    }

    pub fn add_rows(&self, session_id: &str, out: &mut Output) -> io::Result<()> {
        let mut row = out.new_row();
        (0..).zip(&self.frames).try_for_each(|(number, frame)| {
            fill(session_id, &self.name, number, *frame, &mut row);
            out.add(&mut row)
        })
    }

    /// A function from a time to the number of its frame. It is fastest for times that come in order.
    pub fn numbering(&self) -> impl FnMut(i64) -> Option<i64> {
        // How many frames start at or before the latest time.
        let mut started = 0usize;
        move |time_ns| {
            let has_started = |frame: &Frame| frame.start_ns <= time_ns;
            let (before, after) = self.frames.split_at(started);
            if !before.last().is_none_or(has_started) || after.first().is_some_and(has_started) {
                started = self.frames.partition_point(has_started);
            }
            let number = started.checked_sub(1)?;
            let Frame { start_ns, duration_ns } = self.frames[number];
            duration_ns
                .is_none_or(|duration_ns| time_ns < start_ns.saturating_add(duration_ns))
                .then_some(number as i64)
        }
    }
}
