//! The allocation events of an uploaded recording, taken together.
//!
//! A `jdk.ObjectAllocationSample` weighs what its thread allocated since its previous one. So a thread's first weighs all
//! that the thread ever allocated, which in a recording of a running JVM can be most of the total.

use std::collections::BTreeMap;

use tracedock_model::{Attributes, Event, Sample, Site, TrackId};

use crate::Recorder;

const EARLIER: &str = "[before the recording]";
/// A first sample that weighs this many times the heaviest later one is not about its own stack.
const OUTLIER_RATIO: i64 = 10;

#[derive(Default)]
pub struct Allocations {
    first_samples: BTreeMap<Option<TrackId>, Sample>,
    heaviest_bytes: i64,
    count: i64,
    bytes: i64,
}

impl Allocations {
    pub fn record(&mut self, mut sample: Sample, is_since_previous: bool, recorder: &Recorder) {
        // Events are not in the order of time.
        let is_first = |first: &Sample| sample.time_ns < first.time_ns;
        if is_since_previous && self.first_samples.get(&sample.track).is_none_or(is_first) {
            recorder.retain(held_bytes(&sample));
            let Some(later) = self.first_samples.insert(sample.track, sample) else { return };
            recorder.release(held_bytes(&later));
            sample = later;
        }
        self.heaviest_bytes = self.heaviest_bytes.max(weight(&sample));
        self.count += 1;
        self.bytes = self.bytes.saturating_add(weight(&sample));
        recorder.push(sample);
    }

    pub fn finish(self, recorder: &Recorder) {
        for mut sample in self.first_samples.into_values() {
            recorder.release(held_bytes(&sample));
            if self.count > 0 && weight(&sample) / OUTLIER_RATIO > self.heaviest_bytes {
                sample.stack = vec![recorder.site(&Site::named(EARLIER))];
                sample.labels = Attributes::new();
            }
            recorder.push(sample);
        }
        recorder.set_mean_period("bytes", self.bytes, self.count);
    }
}

fn weight(sample: &Sample) -> i64 {
    sample.values.first().map_or(0, |(_, bytes)| *bytes)
}

fn held_bytes(sample: &Sample) -> usize {
    2 * size_of::<Sample>() + sample.heap_bytes()
}
