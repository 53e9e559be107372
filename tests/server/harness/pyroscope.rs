//! A client of the calls that Grafana's Pyroscope data source makes.

use std::collections::BTreeMap;

use prost::Message;

use super::{Api, Reply};

/// The fields that `SelectSeries` and `SelectMergeStacktraces` share. Encoded messages can be joined.
#[derive(Clone, Message)]
pub struct Select {
    #[prost(string, tag = "1")]
    pub profile_type: String,
    #[prost(string, tag = "2")]
    pub selector: String,
    #[prost(int64, tag = "3")]
    pub start_ms: i64,
    #[prost(int64, tag = "4")]
    pub end_ms: i64,
}

impl Select {
    pub fn new(profile_type: &str, selector: &str, start_ms: i64, end_ms: i64) -> Self {
        Self { profile_type: profile_type.to_owned(), selector: selector.to_owned(), start_ms, end_ms }
    }
}

#[derive(Message)]
struct SeriesOptions {
    #[prost(string, repeated, tag = "5")]
    group_by: Vec<String>,
    #[prost(double, tag = "6")]
    step_seconds: f64,
}

/// Any message of two strings, or of which two strings are wanted.
#[derive(Message)]
struct Pair {
    #[prost(string, tag = "1")]
    first: String,
    #[prost(string, tag = "2")]
    second: String,
}

/// Any message whose field 1 is repeated and has lengths.
#[derive(Message)]
struct List {
    #[prost(bytes, repeated, tag = "1")]
    items: Vec<Vec<u8>>,
}

#[derive(Message)]
struct Series {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Pair>,
    #[prost(message, repeated, tag = "2")]
    points: Vec<Point>,
}

#[derive(Message)]
struct Point {
    #[prost(double, tag = "1")]
    value: f64,
    #[prost(int64, tag = "2")]
    time_ms: i64,
}

#[derive(Message)]
struct FlameGraph {
    #[prost(string, repeated, tag = "1")]
    names: Vec<String>,
    #[prost(message, repeated, tag = "2")]
    levels: Vec<Level>,
}

#[derive(Message)]
struct Level {
    #[prost(int64, repeated, tag = "1")]
    values: Vec<i64>,
}

fn decode<T: Message + Default>(bytes: &[u8]) -> T {
    T::decode(bytes).unwrap()
}

impl Api {
    pub fn call(&self, method: &str, request: Vec<u8>) -> Reply {
        let post = self.request("POST", &format!("/querier.v1.QuerierService/{method}"));
        Reply::from(post.header("content-type", "application/proto").body(request))
    }

    #[track_caller]
    fn call_for_list(&self, method: &str, request: Vec<u8>) -> impl Iterator<Item = Vec<u8>> {
        let reply = self.call(method, request);
        assert_eq!(reply.status, 200, "{}", reply.text());
        assert_eq!(reply.headers["content-type"], "application/proto");
        decode::<List>(&reply.body).items.into_iter()
    }

    pub fn profile_types(&self) -> Vec<String> {
        self.call_for_list("ProfileTypes", Vec::new()).map(|item| decode::<Pair>(&item).first).collect()
    }

    pub fn label_names(&self, selector: &str) -> Vec<String> {
        let request = Pair { first: selector.to_owned(), second: String::new() }.encode_to_vec();
        self.call_for_list("LabelNames", request).map(|name| String::from_utf8(name).unwrap()).collect()
    }

    pub fn label_values(&self, name: &str, selector: &str) -> Vec<String> {
        let request = Pair { first: name.to_owned(), second: selector.to_owned() }.encode_to_vec();
        self.call_for_list("LabelValues", request).map(|name| String::from_utf8(name).unwrap()).collect()
    }

    /// Each series' label values joined by commas, and its times and values.
    #[track_caller]
    pub fn series(&self, select: &Select, step_seconds: f64, group_by: &[&str]) -> Vec<(String, Vec<(i64, i64)>)> {
        let options =
            SeriesOptions { group_by: group_by.iter().map(|name| (*name).to_owned()).collect(), step_seconds };
        let plain = |Series { labels, points }| {
            let values: Vec<_> = labels.into_iter().map(|label| label.second).collect();
            (values.join(","), points.iter().map(|point| (point.time_ms, point.value as i64)).collect())
        };
        let request = [select.encode_to_vec(), options.encode_to_vec()].concat();
        self.call_for_list("SelectSeries", request).map(|series| plain(decode(&series))).collect()
    }

    /// The self values that are not 0, by stacks like `total;main;draw`. Parents are found as Grafana finds them.
    #[track_caller]
    pub fn merged_stacks(&self, select: &Select) -> BTreeMap<String, i64> {
        let mut stacks = BTreeMap::new();
        let Some(graph) = self.call_for_list("SelectMergeStacktraces", select.encode_to_vec()).next() else {
            return stacks;
        };
        let FlameGraph { names, levels } = decode(&graph);
        assert_eq!(levels[0].values.len(), 4);
        let mut parents = vec![(0, i64::MAX, String::new())];
        for level in levels {
            let mut nodes = Vec::new();
            let mut end = 0;
            for &[gap, total, own, name] in level.values.as_chunks().0 {
                let start = end + gap;
                end = start + total;
                let (_, _, above) = parents.iter().find(|(from, to, _)| *from <= start && end <= *to).unwrap();
                let stack = format!("{above}{}", names[name as usize]);
                stacks.extend((own != 0).then(|| (stack.clone(), own)));
                nodes.push((start, end, stack + ";"));
            }
            parents = nodes;
        }
        stacks
    }
}
