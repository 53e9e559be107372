//! Small pprof profiles, and Pyroscope's `Push` call.

use prost::encoding::{bytes, int64, string};

use super::{Api, Reply};

/// A name and a unit.
pub type ValueType = (&'static str, &'static str);
pub const ALLOCATIONS: ValueType = ("alloc_space", "bytes");
pub const WAITS: ValueType = ("delay", "nanoseconds");

/// A profile of one sample type, whose functions are in `main.go`.
#[derive(Clone)]
pub struct Profile {
    pub sample_type: ValueType,
    pub period: Option<ValueType>,
    pub time_seconds: i64,
    pub duration_ns: i64,
    /// Stacks like `main;load`, and their values.
    pub samples: Vec<(String, i64)>,
}

/// A message of numbers alone.
fn numbers(fields: &[(u32, i64)]) -> Vec<u8> {
    let mut message = Vec::new();
    fields.iter().for_each(|(field, value)| int64::encode(*field, value, &mut message));
    message
}

impl Profile {
    pub fn new(sample_type: ValueType, time_seconds: i64, samples: &[(&str, i64)]) -> Self {
        let samples = samples.iter().map(|(stack, value)| ((*stack).to_owned(), *value)).collect();
        Self { sample_type, period: None, time_seconds, duration_ns: 0, samples }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut profile = numbers(&[(9, self.time_seconds * 1_000_000_000), (10, self.duration_ns)]);
        let (name, unit) = self.sample_type;
        let (period_name, period_unit) = self.period.unwrap_or(("period", "count"));
        let mut strings = vec!["", "main.go", name, unit, period_name, period_unit];
        bytes::encode(1, &numbers(&[(1, 2), (2, 3)]), &mut profile);
        bytes::encode(11, &numbers(&[(1, 4), (2, 5)]), &mut profile);
        for (stack, value) in &self.samples {
            let mut sample = vec![(2, *value)];
            for function in stack.rsplit(';') {
                // The index of a frame's name is also the id of its function and of its location.
                let id = strings.len() as i64;
                strings.push(function);
                bytes::encode(5, &numbers(&[(1, id), (2, id), (4, 1)]), &mut profile);
                let mut location = numbers(&[(1, id)]);
                bytes::encode(4, &numbers(&[(1, id)]), &mut location);
                bytes::encode(4, &location, &mut profile);
                sample.push((1, id));
            }
            bytes::encode(2, &numbers(&sample), &mut profile);
        }
        strings.into_iter().for_each(|text| string::encode(6, &text.to_owned(), &mut profile));
        profile
    }
}

impl Api {
    #[track_caller]
    pub fn push(&self, labels: &[(&str, &str)], profile: &Profile) {
        let mut series = Vec::new();
        for (name, value) in labels {
            let mut pair = Vec::new();
            string::encode(1, &(*name).to_owned(), &mut pair);
            string::encode(2, &(*value).to_owned(), &mut pair);
            bytes::encode(1, &pair, &mut series);
        }
        let mut sample = Vec::new();
        bytes::encode(1, &profile.encode(), &mut sample);
        bytes::encode(2, &sample, &mut series);
        let mut body = Vec::new();
        bytes::encode(1, &series, &mut body);
        let request = self.request("POST", "/push.v1.PusherService/Push").header("content-type", "application/proto");
        let reply = Reply::from(request.body(body));
        assert_eq!(reply.status, 200, "{}", reply.text());
    }
}
