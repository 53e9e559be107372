//! What a recording says about how it was made.

use std::rc::Rc;

use tracedock_model::DiagnosticCode;

use super::chunk::Chunk;
use super::cursor::Result;
use super::kinds::Kind;
use super::record::Record;
use super::types::Key;
use crate::Recorder;

/// async-profiler's intervals where its setting is 0.
const DEFAULT_CPU_INTERVAL_NS: i64 = 10_000_000;
const DEFAULT_WALL_INTERVAL_NS: i64 = 50_000_000;

/// async-profiler's options. It writes them only in its first chunk, and the JDK has no settings of these names.
#[derive(Clone, Default)]
pub struct Settings {
    /// What its execution samples count, such as `cpu`, `wall` or `cache-misses`.
    pub event: Option<Rc<str>>,
    pub tracks_live_objects: bool,
    pub stack_depth: Option<usize>,
    interval: Option<i64>,
    /// The interval of wall-clock samples that are taken beside those of `event`.
    wall_interval: Option<i64>,
}

impl Settings {
    /// Takes in the chunk's settings, and reports what its recorder says that it dropped.
    pub fn update(&mut self, chunk: &mut Chunk, recorder: &Recorder) -> Result<()> {
        let is_wanted = |kind| matches!(kind, Kind::ActiveSetting | Kind::DataLoss | Kind::CpuTimeSamplesLost);
        chunk.each_event(is_wanted, |chunk, kind, event| {
            let count = |key| event.number(key).unwrap_or(0).max(0) as u64;
            match kind {
                Kind::DataLoss => {
                    let message = format!(
                        "the JVM dropped {} bytes of events; raise -XX:FlightRecorderOptions:memorysize",
                        count(Key::Amount)
                    );
                    recorder.report(DiagnosticCode::ProducerLostData.loss(message));
                }
                Kind::CpuTimeSamplesLost => {
                    let loss = DiagnosticCode::ProducerLostData.loss("the JVM dropped CPU time samples");
                    recorder.report(loss.times(count(Key::LostSamples)));
                }
                _ => self.set(chunk, event)?,
            }
            Ok(())
        })
    }

    fn set(&mut self, chunk: &mut Chunk, event: &Record) -> Result<()> {
        let name = chunk.text(event.get(Key::Name))?.unwrap_or_default();
        let value = chunk.text(event.get(Key::Value))?.unwrap_or_default();
        match &*name {
            // This comes first, so a file that joins several recordings starts afresh with each.
            "version" => *self = Self::default(),
            "event" => self.event = Some(value).filter(|event| !event.is_empty()),
            "interval" => self.interval = value.parse().ok().filter(|interval| *interval >= 0),
            "wall" => self.wall_interval = value.parse().ok().filter(|interval| *interval >= 0),
            "live" => self.tracks_live_objects = &*value == "true",
            "jstackdepth" => self.stack_depth = value.parse().ok().filter(|depth| *depth > 0),
            _ => {}
        }
        Ok(())
    }

    pub fn samples_only_wall_clock(&self) -> bool {
        self.event.as_deref() == Some("wall")
    }

    /// Whether an execution sample is one of wall-clock time. Beside those of another event, only they have a state
    /// other than the one with the id 0.
    pub fn is_wall_clock(&self, sample: &Record) -> bool {
        self.samples_only_wall_clock() || (self.wall_interval.is_some() && !sample.get(Key::State).is_null())
    }

    /// The CPU time that one execution sample stands for. The JDK's stand for none: it samples a few threads at a time.
    pub fn cpu_interval_ns(&self) -> Option<i64> {
        let counts_cpu_time = matches!(self.event.as_deref()?, "cpu" | "cpu-clock" | "itimer" | "ctimer");
        self.interval.filter(|_| counts_cpu_time).map(|ns| if ns == 0 { DEFAULT_CPU_INTERVAL_NS } else { ns })
    }

    pub fn wall_interval_ns(&self) -> Option<i64> {
        let interval_ns = self.wall_interval.or(self.interval.filter(|_| self.samples_only_wall_clock()))?;
        Some(if interval_ns == 0 { DEFAULT_WALL_INTERVAL_NS } else { interval_ns })
    }
}
