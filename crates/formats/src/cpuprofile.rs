//! V8's `.cpuprofile`: `Profiler.Profile` of the Chrome DevTools protocol.

use foldhash::HashMap;
use memchr::memmem;
use serde::Deserialize;
use tracedock_model::{DiagnosticCode, Metric, Sample, Site, Track, TrackId, TrackKind};

use crate::common::events::seen_profiles::{OPENING_SAMPLES, Signature};
use crate::common::events::stack_tree::{self, Node};
use crate::common::json::{self, Json, Kind, Source};
use crate::common::numbers::decimal::MICROSECONDS;
use crate::{Format, Head, Input, ReadError, Recorder};

/// The memory that a node takes in the tables.
const NODE_BYTES: usize = 96;
/// How many objects may lie around a profile.
const MAX_WRAPPERS: u8 = 2;

pub struct CpuProfile;

impl Format for CpuProfile {
    fn name(&self) -> &'static str {
        "cpuprofile"
    }

    fn recognises(&self, head: &Head) -> bool {
        let keys = json::top_level_keys(head);
        let has = |key: &str| keys.iter().any(|known| known == key);
        let mentions = |text: &str| memmem::find(head.bytes, text.as_bytes()).is_some();
        has("timeDeltas") || (has("nodes") || has("profile") && mentions("\"nodes\"")) && mentions("\"callFrame\"")
    }

    fn read(&self, input: &mut Input, recorder: &Recorder) -> Result<(), ReadError> {
        let mut profile = Profile::new(recorder);
        let result = profile.parse(&mut Json::new(input));
        if result.is_ok() && profile.nodes.is_empty() && !profile.samples.is_empty() {
            return Err(ReadError::unreadable("the profile has samples and no nodes"));
        }
        profile.skipped = input.seen_profiles().repeated_samples(&profile.signature());
        let message = "another file of the upload holds the same CPU profile, so its samples count once";
        recorder.report(DiagnosticCode::RepeatedProfile.info(message).times(profile.skipped as u64));
        if profile.skipped > 0 && profile.skipped == profile.samples.len() {
            return result.or_else(|error| error.report_or_refuse(recorder));
        }
        let start_ns = profile.start_ns.unwrap_or(0);
        if !profile.samples.is_empty() || result.is_err() {
            recorder.set_origin(start_ns);
            let duration_ns = profile.end_ns.and_then(|end_ns| end_ns.checked_sub(profile.start_ns?));
            duration_ns.filter(|&ns| ns > 0).into_iter().for_each(|duration_ns| recorder.set_duration(duration_ns));
        }
        let track = recorder.track(&Track::new(input.name().unwrap_or("JavaScript"), TrackKind::Thread));
        if profile.record(input, track, start_ns, result.is_ok()) == 0 && result.is_ok() {
            recorder.report(DiagnosticCode::NoEvents.warning("the profile holds no samples"));
        }
        result.or_else(|error| error.report_or_refuse(recorder))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeRecord {
    id: i64,
    call_frame: CallFrame,
    hit_count: Option<u32>,
    children: Option<Vec<i64>>,
    parent: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CallFrame {
    function_name: Option<String>,
    url: Option<String>,
    /// Lines count from 0, and -1 is unknown.
    line_number: Option<i64>,
}

impl CallFrame {
    /// The name of the node that only holds a tree together.
    pub const ROOT: &str = "(root)";

    pub fn into_site(self) -> Site {
        let name = self.function_name.filter(|name| !name.is_empty()).unwrap_or_else(|| "(anonymous)".to_owned());
        let line = self.line_number.and_then(|line| u32::try_from(line).ok()?.checked_add(1)).unwrap_or(0);
        Site::at(name, self.url.unwrap_or_default(), line)
    }
}

pub struct Profile<'a> {
    recorder: &'a Recorder,
    nodes: Vec<Node>,
    hit_counts: Vec<u32>,
    index_of: HashMap<i64, usize>,
    /// The ids of a parent and a child.
    links: Vec<(i64, i64)>,
    /// The id of each sample's innermost node.
    samples: Vec<i64>,
    /// The gap before each sample.
    deltas_ns: Vec<i64>,
    /// How many of the first samples are left out.
    skipped: usize,
    pub start_ns: Option<i64>,
    end_ns: Option<i64>,
    retained_bytes: usize,
}

impl<'a> Profile<'a> {
    pub fn new(recorder: &'a Recorder) -> Self {
        Self {
            recorder,
            nodes: Vec::new(),
            hit_counts: Vec::new(),
            index_of: HashMap::default(),
            links: Vec::new(),
            samples: Vec::new(),
            deltas_ns: Vec::new(),
            skipped: 0,
            start_ns: None,
            end_ns: None,
            retained_bytes: 0,
        }
    }

    /// Reads a whole profile, or the next chunk of one.
    pub fn parse<S: Source>(&mut self, json: &mut Json<S>) -> json::Result<()> {
        self.parse_within(json, MAX_WRAPPERS)
    }

    fn parse_within<S: Source>(&mut self, json: &mut Json<S>, wrappers: u8) -> json::Result<()> {
        json.begin_object()?;
        while let Some(key) = json.next_key()? {
            match key {
                // The reply to `Profiler.stop` wraps a profile in `profile`, and a trace event in the other two.
                "profile" | "data" | "cpuProfile" if wrappers > 0 => match json.peek()? {
                    Kind::Object => self.parse_within(json, wrappers - 1)?,
                    _ => json.skip()?,
                },
                "nodes" => json.each_element(|json| json.deserialize().map(|node| self.add_node(node)))?,
                "samples" => json.each_element(|json| self.take_number(json, 0).map(|id| self.samples.push(id)))?,
                "timeDeltas" => json.each_element(|json| {
                    self.take_number(json, MICROSECONDS).map(|delta_ns| self.deltas_ns.push(delta_ns))
                })?,
                "startTime" => self.start_ns = json.scaled(MICROSECONDS)?,
                "endTime" => self.end_ns = json.scaled(MICROSECONDS)?,
                _ => json.skip()?,
            }
        }
        Ok(())
    }

    fn add_node(&mut self, node: NodeRecord) {
        let site = node.call_frame.into_site();
        let site = (site.name != CallFrame::ROOT).then(|| self.recorder.site(&site));
        let children = node.children.unwrap_or_default();
        self.retain(NODE_BYTES + 2 * size_of_val(children.as_slice()));
        self.index_of.insert(node.id, self.nodes.len());
        self.nodes.push(Node { parent: None, site });
        self.hit_counts.push(node.hit_count.unwrap_or(0));
        self.links.extend(children.into_iter().map(|child| (node.id, child)));
        self.links.extend(node.parent.map(|parent| (parent, node.id)));
    }

    fn take_number<S: Source>(&mut self, json: &mut Json<S>, scale: u32) -> json::Result<i64> {
        self.retain(size_of::<i64>());
        let offset = json.offset();
        json.scaled(scale)?.ok_or_else(|| json::Error::Invalid { offset, reason: "it is not a number".into() })
    }

    fn retain(&mut self, bytes: usize) {
        self.retained_bytes += bytes;
        self.recorder.retain(bytes);
    }

    /// Yields each sample's time. After a negative delta, time stands still until the sum of deltas has caught up.
    pub fn times_ns(&self, start_ns: i64) -> impl Iterator<Item = i64> {
        self.deltas_ns.iter().scan((start_ns, i64::MIN), |(sum_ns, latest_ns), &delta_ns| {
            *sum_ns = sum_ns.saturating_add(delta_ns);
            *latest_ns = (*latest_ns).max(*sum_ns);
            Some(*latest_ns)
        })
    }

    /// Leaves out the samples up to a time, and says how many they are.
    pub fn skip_through(&mut self, start_ns: i64, last_ns: i64) -> usize {
        self.skipped = self.times_ns(start_ns).take(self.samples.len()).take_while(|&ns| ns <= last_ns).count();
        self.skipped
    }

    fn signature(&self) -> Signature {
        let opening: Vec<_> =
            self.deltas_ns.iter().copied().zip(self.samples.iter().copied()).take(OPENING_SAMPLES).collect();
        // Samples with no times cannot be told from those of another run.
        let samples = if opening.is_empty() { 0 } else { self.samples.len() };
        Signature { start_ns: self.start_ns, opening, samples }
    }

    /// Records the samples and returns their number. `is_whole` says that the profile was parsed without damage.
    pub fn record(mut self, input: &Input, track: TrackId, start_ns: i64, is_whole: bool) -> usize {
        let recorder = self.recorder;
        let signature_bytes = input.seen_profiles().add(self.signature());
        recorder.retain(signature_bytes);
        for (parent, child) in &self.links {
            if let Some(&child) = self.index_of.get(child) {
                self.nodes[child].parent = self.index_of.get(parent).copied();
            }
        }
        let track = Some(track);
        let count = recorder.metric(&Metric::sum("samples", "count"));
        // Hit counts disagree with the samples where a profile has both, so they are used only if it has no samples.
        if self.samples.is_empty() && is_whole {
            let hit_nodes = self.hit_counts.iter().enumerate().filter(|&(_, &hits)| hits > 0);
            for (node, &hits) in hit_nodes.clone() {
                let Some(stack) = stack_tree::stack(&self.nodes, node, input) else { break };
                recorder.push(Sample { track, stack, values: vec![(count, hits.into())], ..Sample::default() });
            }
            return hit_nodes.count();
        }

        let wall = (!self.deltas_ns.is_empty()).then(|| recorder.metric(&Metric::sum("wall", "ns").shown_by_default()));
        let mut times_ns = self.times_ns(start_ns).skip(self.skipped).peekable();
        let mut unknown_nodes = 0;
        for id in &self.samples[self.skipped..] {
            let node = self.index_of.get(id);
            unknown_nodes += u64::from(node.is_none());
            let Some(stack) = node.map_or(Some(Vec::new()), |&node| stack_tree::stack(&self.nodes, node, input)) else {
                break;
            };
            let time_ns = times_ns.next();
            let lasted_ns =
                times_ns.peek().zip(time_ns).map_or(0, |(next_ns, time_ns)| next_ns.saturating_sub(time_ns));
            let values = [(count, 1)].into_iter().chain(wall.map(|wall| (wall, lasted_ns))).collect();
            recorder.push(Sample { time_ns, track, stack, values, ..Sample::default() });
        }
        let message = "samples name nodes that the profile lacks, so they count in no function";
        recorder.report(DiagnosticCode::MissingFrames.loss(message).times(unknown_nodes));
        if is_whole && wall.is_some() && self.deltas_ns.len() != self.samples.len() {
            let message =
                format!("the profile has {} samples and {} time deltas", self.samples.len(), self.deltas_ns.len());
            recorder.report(DiagnosticCode::MissingWeights.loss(message));
        }
        self.samples.len() - self.skipped
    }
}

impl Drop for Profile<'_> {
    fn drop(&mut self) {
        self.recorder.release(self.retained_bytes);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::testing::{fixture, read, read_run};

    fn node(id: i64, name: &str, mut links: Value) -> Value {
        links["id"] = id.into();
        links["callFrame"] = json!({"functionName": name, "url": "a.js", "lineNumber": 0});
        links
    }

    fn nodes() -> Value {
        let root = node(1, "(root)", json!({"children": [9]}));
        json!([node(4, "", json!({"parent": 9, "hitCount": 5})), root, node(9, "main", json!({}))])
    }

    #[test]
    fn node_gives_samples_and_wall_time() {
        let loaded = read(fixture("cpuprofile/node.cpuprofile")).unwrap();
        assert_eq!((loaded.format, loaded.state(), loaded.counts().samples), ("cpuprofile", "complete", 63));
        let wall = loaded.folded("wall");
        assert_eq!(wall.values().sum::<i64>(), 70_498_000);
        assert_eq!(wall.iter().filter(|(stack, _)| stack.ends_with(";fib")).map(|(_, ns)| ns).sum::<i64>(), 45_355_000);
        assert!(loaded.catalog.sites().any(|(_, site)| site.name == "fib" && site.line == 2));
    }

    #[test]
    fn a_sample_lasts_until_the_next_and_time_never_runs_backwards() {
        let profile = json!({"nodes": nodes(), "samples": [9, 4, 9, 1], "timeDeltas": [50, 10, -3, 8], "startTime": 7});
        let loaded = read(json!({"profile": profile}).to_string()).unwrap();
        assert_eq!(json!(loaded.folded("wall")), json!({"": 0, "main": 15_000, "main;(anonymous)": 0}));
        let times: Vec<_> = loaded.events.samples.iter().filter_map(|sample| sample.time_ns).collect();
        assert_eq!(times, [50_000, 60_000, 60_000, 65_000]);
    }

    #[test]
    fn a_profile_that_another_file_of_the_upload_holds_counts_once() {
        let profile = |start: i64, deltas: &[i64]| {
            let samples = vec![9; deltas.len()];
            json!({"nodes": nodes(), "samples": samples, "timeDeltas": deltas, "startTime": start})
        };
        let trace = |deltas: &[i64]| {
            let chunk =
                json!({"cpuProfile": {"nodes": nodes(), "samples": vec![9; deltas.len()]}, "timeDeltas": deltas});
            json!([
                {"ph": "P", "name": "Profile", "id": 1, "pid": 1, "tid": 1, "ts": 18, "args": {"data": {"startTime": 7}}},
                {"ph": "P", "name": "ProfileChunk", "id": 1, "pid": 1, "tid": 2, "ts": 90, "args": {"data": chunk}},
            ])
        };
        let own = profile(7, &[5, 10, 20, 40]).to_string().replace("a.js", "file:///a.js");
        for (other, samples, repeated) in [
            (trace(&[5, 10, 20, 40]), 4, 4),
            (trace(&[5, 10]), 4, 2),
            (trace(&[5, 10, 20, 40, 80]), 5, 4),
            (profile(7, &[5, 10, 20, 40]), 4, 4),
            (trace(&[5, 11, 20, 40]), 8, 0),
            (profile(8, &[5, 10, 20, 40]), 8, 0),
        ] {
            let loaded = read_run(&[("own", own.as_bytes()), ("other", other.to_string().as_bytes())]).unwrap();
            assert_eq!(json!(loaded.folded("samples")), json!({"main": samples}), "{other}");
            assert_eq!((loaded.state(), loaded.reported("repeated_profile")), ("complete", repeated), "{other}");
        }
    }

    #[test]
    fn hit_counts_serve_a_profile_with_no_samples() {
        let loaded = read(json!({"nodes": nodes()}).to_string()).unwrap();
        assert_eq!(json!(loaded.folded("samples")), json!({"main;(anonymous)": 5}));
    }

    #[test]
    fn a_cut_keeps_the_samples_before_it() {
        let loaded = read(format!(r#"{{"nodes": {}, "samples": [9, 77, 9, 4"#, nodes())).unwrap();
        assert_eq!((loaded.state(), json!(loaded.folded("samples"))), ("partial", json!({"": 1, "main": 2})));
        assert_eq!((loaded.reported("truncated"), loaded.reported("missing_frames")), (1, 1));
    }

    #[test]
    fn a_loop_of_parents_is_refused() {
        let profile = json!({"nodes": [node(1, "a", json!({"parent": 1}))], "samples": [1]});
        assert!(read(profile.to_string()).err().unwrap().to_string().contains("--max-depth"));
    }
}
