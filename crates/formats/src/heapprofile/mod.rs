//! V8's `.heapprofile`: `HeapProfiler.SamplingHeapProfile` of the Chrome DevTools protocol.

mod run;
#[cfg(test)]
mod tests;

use memchr::memmem;
use tracedock_model::{DiagnosticCode, Metric, Site, Track, TrackKind};

use crate::common::json::call_tree::{Call, CallTree, Layout};
use crate::common::json::{self, Json, Kind};
use crate::common::upload;
use crate::cpuprofile::CallFrame;
use crate::{Format, Head, Input, ReadError, Recorder, UploadedFile};

const METRIC: &str = "inuse_space";
const LAYOUT: Layout = Layout { take_member, is_function: |name, _| name != CallFrame::ROOT, is_inclusive: false };

pub struct HeapProfile;

impl Format for HeapProfile {
    fn name(&self) -> &'static str {
        "heapprofile"
    }

    fn recognises(&self, head: &Head) -> bool {
        let keys = json::top_level_keys(head);
        let has = |key: &str| keys.iter().any(|known| known == key);
        let mentions = |text: &str| memmem::find(head.bytes, text.as_bytes()).is_some();
        // Either part can fill the head.
        (has("head") || has("samples") || has("profile"))
            && (mentions("\"selfSize\"") && mentions("\"callFrame\"")
                || mentions("\"nodeId\"") && mentions("\"ordinal\""))
    }

    fn read(&self, input: &mut Input, recorder: &Recorder) -> Result<(), ReadError> {
        read_file(input, recorder, METRIC)
    }

    fn read_run(&self, files: &[UploadedFile], recorder: &Recorder) -> Result<(), ReadError> {
        // A heap profile has no time, so another format's snapshot in the same metric would replace it.
        let metric = if recorder.has_metric(METRIC) { "js_inuse_space" } else { METRIC };
        let files = run::latest_of_each_heap(files, recorder)?;
        upload::read_each(&files, recorder, |input| read_file(input, recorder, metric))
    }
}

fn read_file(input: &mut Input, recorder: &Recorder, metric: &str) -> Result<(), ReadError> {
    let mut tree = CallTree::new(&LAYOUT, recorder);
    let mut has_tree = false;
    let mut samples = 0;
    let mut sampled_bytes = 0i64;
    let parsed = each_part(&mut Json::new(input), |json, key| {
        has_tree |= key == "head";
        match key {
            "head" => tree.parse(json),
            // Their sizes are rounded one by one, and some are of nodes that the tree lacks, so only their mean is used.
            "samples" if json.peek()? == Kind::Array => json.each_element(|json| {
                samples += 1;
                json.each_member(|json, key| match key {
                    "size" => {
                        json.integer().map(|size| sampled_bytes = sampled_bytes.saturating_add(size.unwrap_or(0)))
                    }
                    _ => json.skip(),
                })
            }),
            _ => json.skip(),
        }
    });
    recorder.set_mean_period("bytes", sampled_bytes, samples);
    if parsed.is_ok() && !has_tree {
        return Err(ReadError::unreadable("the heap profile has no call tree, which would be under the key head"));
    }
    let track = recorder.track(&Track::new(input.name().unwrap_or("JavaScript"), TrackKind::Thread));
    let metric = recorder.metric(&Metric::snapshot(metric, "bytes"));
    if tree.record(input, Some(track), metric) == 0 && parsed.is_ok() {
        let message = "no sampled object was still alive; lower the interval with --heap-prof-interval";
        recorder.report(DiagnosticCode::NoEvents.warning(message));
    }
    parsed.or_else(|error| error.report_or_refuse(recorder))
}

/// Calls `take` at each member of the profile. The reply to `HeapProfiler.stopSampling` wraps them in `profile`.
fn each_part(json: &mut Json, mut take: impl FnMut(&mut Json, &str) -> json::Result<()>) -> json::Result<()> {
    json.each_member(|json, key| if key == "profile" { json.each_member(&mut take) } else { take(json, key) })
}

fn take_member(json: &mut Json, key: &str, call: &mut Call) -> json::Result<()> {
    match key {
        "callFrame" => {
            let Site { name, file, line, .. } = json.deserialize::<CallFrame>()?.into_site();
            *call = Call { name: Some(name), file, line, value: call.value };
        }
        "selfSize" => call.value = json.integer()?,
        _ => json.skip()?,
    }
    Ok(())
}
