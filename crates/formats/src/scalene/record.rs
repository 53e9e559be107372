//! Maps a profile to samples, sites, sources and a counter.
//!
//! Lines, functions and stacks all describe the same time. The metrics of lines come from the lines alone, and each
//! table of stacks has metrics of its own.

use foldhash::HashMap;
use serde_json::{Value, json};
use tracedock_model::{Attributes, Counter, DiagnosticCode, Metric, MetricId, Point, Sample, Site, SiteId, Source};

use super::functions;
use super::profile::{Figures, File, Frame, Profile, Stack, heap_bytes};
use crate::Recorder;

const BYTES_PER_MB: f64 = (1 << 20) as f64;
/// The highest line number that is kept in a source, since the missing lines above it are filled with blank ones.
const MAX_SOURCE_LINES: u32 = 1 << 20;
/// Each metric of time, and the percentage that it comes from.
const TIMES: [(&str, &str); 3] =
    [("cpu_python", "n_cpu_percent_python"), ("cpu_native", "n_cpu_percent_c"), ("cpu_system", "n_sys_percent")];

pub fn record(profile: &Profile, elapsed_ns: i64, recorder: &Recorder) {
    recorder.set_origin(0);
    recorder.set_duration(elapsed_ns);
    if let Some(unix_ns) = profile.start_unix_ns {
        recorder.set_clock_zero(unix_ns);
    }
    for (key, value) in profile.metadata.iter().filter(|(_, value)| !value.is_null()) {
        recorder.set_metadata(key, value.clone());
    }
    if profile.metadata.get("memory") == Some(&Value::Bool(false)) {
        recorder.report(DiagnosticCode::MemoryNotMeasured.info("Scalene did not measure memory in this run"));
    }

    let gpu_device = profile.metadata.get("gpu_device").and_then(Value::as_str);
    let mut mapping = Mapping {
        recorder,
        elapsed_ns,
        has_gpu_utilisation: gpu_device.is_some_and(|name| !name.is_empty()),
        lines: HashMap::default(),
        share_of_lines: 0.0,
    };
    profile.files.iter().for_each(|(name, file)| mapping.file(name, file));
    mapping.python_stacks(&profile.stacks);
    mapping.stacks(&profile.combined_stacks, &Metric::sum("native_stack_samples", "count"), 1.0);
    mapping.stacks(&profile.memory_stacks, &Metric::sum("stack_alloc_bytes", "bytes"), BYTES_PER_MB);
    record_leaks(profile, recorder);
    for &(time_ns, megabytes) in &profile.footprint {
        let counter = recorder.counter(&Counter::new("memory_footprint", "bytes"));
        let value = (megabytes * BYTES_PER_MB).round().clamp(f64::MIN, f64::MAX);
        recorder.push(Point { counter, time_ns, value, builtin: false });
    }
}

fn record_leaks(profile: &Profile, recorder: &Recorder) {
    let mut leaks = Vec::new();
    for (name, file) in &profile.files {
        for (line, figures) in &file.leaks {
            let [likelihood, velocity] = ["leak_likelihood", "leak_velocity_mb_s"].map(|key| figure(figures, key));
            let leak = json!({"file": name, "line": line, "likelihood": likelihood, "velocity_mb_s": velocity});
            if !recorder.retain(heap_bytes(&leak)) {
                return;
            }
            leaks.push(leak);
        }
    }
    if !leaks.is_empty() {
        recorder.set_metadata("leaks", leaks);
    }
}

struct Mapping<'a> {
    recorder: &'a Recorder,
    elapsed_ns: i64,
    /// From 1.5.43 `n_gpu_percent` is how busy the device was during the line. Before, it was a share of all its work.
    has_gpu_utilisation: bool,
    /// By file and number: a line's function, and its site if it has figures.
    lines: HashMap<&'a str, HashMap<u32, (&'a str, Option<SiteId>)>>,
    share_of_lines: f64,
}

impl<'a> Mapping<'a> {
    fn file(&mut self, name: &'a str, file: &'a File) {
        let mut known = HashMap::default();
        for ((&number, line), function) in file.lines.iter().zip(functions::by_line(file).into_values()) {
            let mut attributes = Attributes::new();
            for (key, value) in line.figures.iter().chain(file.leaks.get(&number).into_iter().flatten()) {
                attributes.push(key, value);
            }
            let site = (!attributes.is_empty() && self.recorder.stopped().is_none())
                .then(|| self.recorder.site(&Site { attributes, ..Site::at(function, name, number) }));
            if let Some(site) = site {
                let values = self.line_values(&line.figures);
                self.recorder.push(Sample { stack: vec![site], values, ..Sample::default() });
            }
            known.insert(number, (function, site));
        }
        self.lines.insert(name, known);
        self.source(name, file);
    }

    fn line_values(&mut self, figures: &Figures) -> Vec<(MetricId, i64)> {
        let shares = TIMES.map(|(_, key)| figure(figures, key) / 100.0);
        let times_ns = shares.map(|share| self.time_ns(share));
        let share = shares.iter().sum::<f64>();
        self.share_of_lines += share;

        let total_ns = times_ns.into_iter().fold(0, i64::saturating_add);
        let mut values = vec![(Metric::sum("time", "ns").shown_by_default(), total_ns)];
        values.extend(TIMES.iter().zip(times_ns).map(|((name, _), time_ns)| (Metric::sum(*name, "ns"), time_ns)));

        let gpu_share = if self.has_gpu_utilisation { share * figure(figures, "n_gpu_percent") / 100.0 } else { 0.0 };
        let copied_mb = figure(figures, "n_copy_mb_s") * self.elapsed_ns as f64 / 1e9;
        let measured = [
            (Metric::sum("alloc_bytes", "bytes"), (figure(figures, "n_malloc_mb") * BYTES_PER_MB).round() as i64),
            (Metric::sum("copy_bytes", "bytes"), (copied_mb * BYTES_PER_MB).round() as i64),
            (Metric::sum("gpu_time", "ns"), self.time_ns(gpu_share)),
        ];
        values.extend(measured.into_iter().filter(|(_, value)| *value != 0));
        values.iter().map(|(metric, value)| (self.recorder.metric(metric), *value)).collect()
    }

    /// A share of the elapsed time. It is an estimate, as in Scalene's viewer, since the file has only shares.
    fn time_ns(&self, share: f64) -> i64 {
        (share * self.elapsed_ns as f64).round() as i64
    }

    fn source(&self, name: &str, file: &File) {
        let mut text = String::new();
        let mut written = 0;
        for (&number, line) in file.lines.range(1..=MAX_SOURCE_LINES) {
            let blank_lines = (number - written - 1) as usize;
            if !self.recorder.retain(blank_lines) {
                return;
            }
            text.extend(std::iter::repeat_n('\n', blank_lines));
            text.extend([&line.text, "\n"]);
            written = number;
        }
        if !text.is_empty() {
            self.recorder.push(Source { file: name.to_owned(), text });
        }
    }

    fn python_stacks(&self, stacks: &[Stack]) {
        let share_of_stacks = stacks.iter().filter_map(|stack| stack.share).reduce(|sum, share| sum + share);
        // `--profile-interval` divides the shares again at every write, and without `--stacks` only workers have any.
        let has_times = share_of_stacks.is_some_and(|share| share >= self.share_of_lines / 2.0);
        if share_of_stacks.is_some() && !has_times {
            let message = "the stacks account for less than half of the time of the lines, as happens with \
                           --profile-interval or without --stacks, so they have sample counts and no times";
            self.recorder.report(DiagnosticCode::NoStackTimes.info(message));
        }
        for stack in stacks {
            let mut sample = self.sample(stack, &Metric::sum("stack_samples", "count"), 1.0);
            if let Some(share) = stack.share.filter(|_| has_times) {
                sample.values.push((self.recorder.metric(&Metric::sum("stack_time", "ns")), self.time_ns(share)));
            }
            self.recorder.push(sample);
        }
    }

    fn stacks(&self, stacks: &[Stack], metric: &Metric, scale: f64) {
        stacks.iter().for_each(|stack| self.recorder.push(self.sample(stack, metric, scale)));
    }

    fn sample(&self, stack: &Stack, metric: &Metric, scale: f64) -> Sample {
        Sample {
            stack: stack.frames.iter().rev().map(|frame| self.site(frame)).collect(),
            values: vec![(self.recorder.metric(metric), (stack.weight * scale).round() as i64)],
            ..Sample::default()
        }
    }

    fn site(&self, frame: &Frame) -> SiteId {
        let line = self.lines.get(&*frame.file).and_then(|lines| lines.get(&frame.line));
        let function = frame.function.as_deref().or(line.map(|(function, _)| *function));
        let name = match (function, line) {
            (Some(function), Some(&(known, Some(site)))) if function == known => return site,
            (Some("") | None, _) if frame.file.is_empty() => "[unknown]".to_owned(),
            (Some("") | None, _) => format!("[{}]", frame.file),
            (Some(function), _) => function.to_owned(),
        };
        self.recorder.site(&Site::at(name, &frame.file, frame.line))
    }
}

fn figure(figures: &Figures, key: &str) -> f64 {
    figures.iter().find(|(known, _)| known == key).map_or(0.0, |(_, value)| *value)
}
