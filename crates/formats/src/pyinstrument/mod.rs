//! pyinstrument 4 and 5: the session file, which has every sample, and the call trees of its JSON and its HTML page.

mod frames;
mod run;
mod samples;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use memchr::memmem;
use regex::bytes::Regex;
use tracedock_model::{DiagnosticCode, Metric};

use crate::common::json::call_tree::CallTree;
use crate::common::json::{self, Json, Kind};
use crate::common::numbers::decimal::SECONDS;
use crate::common::upload;
use crate::{Format, Head, Input, ReadError, Recorder, UploadedFile};

pub struct Pyinstrument;

impl Format for Pyinstrument {
    fn name(&self) -> &'static str {
        "pyinstrument"
    }

    fn recognises(&self, head: &Head) -> bool {
        let mentions = |text: &str| memmem::find(head.bytes, text.as_bytes()).is_some();
        if is_page(head.bytes) {
            return mentions("var pyinstrumentHTMLRenderer") || mentions("window.profileSession = {");
        }
        let keys = json::top_level_keys(head);
        let has = |key: &str| keys.iter().any(|known| known == key);
        has("frame_records") && (has("sample_count") || mentions("\\u0000"))
            || has("root_frame") && (has("sample_count") || mentions("\"file_path_short\""))
    }

    fn read(&self, input: &mut Input, recorder: &Recorder) -> Result<(), ReadError> {
        skip_to_profile(input)?;
        // Samples are recorded as they come, and version 4 gives the start only after them. Times count from it.
        recorder.set_origin(0);
        let metric = recorder.metric(&Metric::sum("time", "ns"));
        let mut tree = CallTree::new(&frames::TREE, recorder);
        let mut has_profile = false;
        let mut start_unix_ns = None;
        let mut duration_ns = None;
        let mut sample_count = None;
        let mut samples = 0;
        let parsed = each_part(&mut Json::new(input), |json, key| {
            has_profile |= matches!(key, "frame_records" | "root_frame" | "frame_tree");
            match key {
                "frame_records" => samples += samples::read(json, metric, recorder)?,
                "root_frame" | "frame_tree" if json.peek()? != Kind::Null => tree.parse(json)?,
                "start_time" => start_unix_ns = json.scaled(SECONDS)?,
                "duration" => duration_ns = json.scaled(SECONDS)?,
                "sample_count" => sample_count = json.integer()?,
                "cpu_time" => json.scaled(SECONDS)?.into_iter().for_each(|ns| recorder.set_metadata("cpu_time_ns", ns)),
                _ => json.skip()?,
            }
            Ok(())
        });
        if parsed.is_ok() && !has_profile {
            return Err(ReadError::unreadable("the file has neither pyinstrument's frame_records nor its root_frame"));
        }
        start_unix_ns.into_iter().for_each(|unix_ns| recorder.set_clock_zero(unix_ns));
        duration_ns.filter(|&ns| ns > 0).into_iter().for_each(|ns| recorder.set_duration(ns));
        recorder.set_mean_period("ns", duration_ns.unwrap_or(0), sample_count.unwrap_or(0));
        if samples + tree.record(input, None, metric) == 0 && parsed.is_ok() {
            let message = "pyinstrument took no samples; make the program run longer, or lower --interval";
            recorder.report(DiagnosticCode::NoEvents.warning(message));
        }
        parsed.or_else(|error| error.report_or_refuse(recorder))
    }

    fn read_run(&self, files: &[UploadedFile], recorder: &Recorder) -> Result<(), ReadError> {
        upload::read_each(&run::fullest_of_each_session(files, recorder)?, recorder, |input| self.read(input, recorder))
    }
}

fn is_page(head: &[u8]) -> bool {
    head.trim_ascii_start().starts_with(b"<")
}

/// Moves to the JSON within a page. Any other file is there already.
fn skip_to_profile(input: &mut Input) -> Result<(), ReadError> {
    static EMBEDDED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?-u)(?:const sessionData|window\.profileSession) = (\{)\s{0,64}""#)
            .expect("the pattern is valid")
    });
    if is_page(input.head(|_| true).bytes) && !json::skip_to(&EMBEDDED, input) {
        return Err(ReadError::unreadable(
            "this HTML page has no pyinstrument profile inside, or is cut short before it",
        ));
    }
    Ok(())
}

/// Calls `take` at each member of the profile. The page of version 5 has all but the tree under `session`.
fn each_part(json: &mut Json, mut take: impl FnMut(&mut Json, &str) -> json::Result<()>) -> json::Result<()> {
    json.each_member(|json, key| if key == "session" { json.each_member(&mut take) } else { take(json, key) })
}
