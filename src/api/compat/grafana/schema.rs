//! The messages of `querier.v1`, with Pyroscope's numbers for their fields. Times are milliseconds since 1970.

use bytes::Bytes;
use prost::Message;
use tracedock_formats::push::pyroscope::LabelPair;

#[derive(Message)]
pub struct ProfileTypes {
    #[prost(message, repeated, tag = "1")]
    pub types: Vec<ProfileType>,
}

#[derive(Message)]
pub struct ProfileType {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, tag = "4")]
    pub sample_type: String,
    #[prost(string, tag = "5")]
    pub sample_unit: String,
    #[prost(string, tag = "6")]
    pub period_type: String,
    #[prost(string, tag = "7")]
    pub period_unit: String,
}

#[derive(Message)]
pub struct LabelNamesRequest {
    #[prost(string, repeated, tag = "1")]
    pub matchers: Vec<String>,
    #[prost(int64, tag = "2")]
    pub start: i64,
    #[prost(int64, tag = "3")]
    pub end: i64,
}

#[derive(Message)]
pub struct Names {
    #[prost(string, repeated, tag = "1")]
    pub names: Vec<String>,
}

#[derive(Message)]
pub struct LabelValuesRequest {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, repeated, tag = "2")]
    pub matchers: Vec<String>,
    #[prost(int64, tag = "3")]
    pub start: i64,
    #[prost(int64, tag = "4")]
    pub end: i64,
}

#[derive(Message)]
pub struct SeriesRequest {
    #[prost(string, tag = "1")]
    pub profile_type: String,
    #[prost(string, tag = "2")]
    pub label_selector: String,
    #[prost(int64, tag = "3")]
    pub start: i64,
    #[prost(int64, tag = "4")]
    pub end: i64,
    #[prost(string, repeated, tag = "5")]
    pub group_by: Vec<String>,
    #[prost(double, tag = "6")]
    pub step_seconds: f64,
    /// The value 0 asks for the sum.
    #[prost(int32, tag = "7")]
    pub aggregation: i32,
    #[prost(bytes = "bytes", tag = "8")]
    pub stack_trace_selector: Bytes,
    #[prost(int64, tag = "9")]
    pub limit: i64,
}

#[derive(Message)]
pub struct SeriesResponse {
    #[prost(message, repeated, tag = "1")]
    pub series: Vec<Series>,
}

#[derive(Message)]
pub struct Series {
    #[prost(message, repeated, tag = "1")]
    pub labels: Vec<LabelPair>,
    #[prost(message, repeated, tag = "2")]
    pub points: Vec<Point>,
}

#[derive(Message)]
pub struct Point {
    #[prost(double, tag = "1")]
    pub value: f64,
    #[prost(int64, tag = "2")]
    pub timestamp: i64,
}

#[derive(Message)]
pub struct StacktracesRequest {
    #[prost(string, tag = "1")]
    pub profile_type: String,
    #[prost(string, tag = "2")]
    pub label_selector: String,
    #[prost(int64, tag = "3")]
    pub start: i64,
    #[prost(int64, tag = "4")]
    pub end: i64,
    /// A negative number asks for all nodes.
    #[prost(int64, tag = "5")]
    pub max_nodes: i64,
    /// The values 0 and 1 both ask for a flame graph.
    #[prost(int32, tag = "6")]
    pub format: i32,
    #[prost(bytes = "bytes", tag = "7")]
    pub stack_trace_selector: Bytes,
    #[prost(string, repeated, tag = "8")]
    pub profile_id_selector: Vec<String>,
    #[prost(string, repeated, tag = "10")]
    pub trace_id_selector: Vec<String>,
    #[prost(string, repeated, tag = "11")]
    pub span_selector: Vec<String>,
}

#[derive(Message)]
pub struct StacktracesResponse {
    /// Grafana takes an absent flame graph to mean no data, and fails on an empty one.
    #[prost(message, optional, tag = "1")]
    pub flame_graph: Option<FlameGraph>,
}

#[derive(Message)]
pub struct FlameGraph {
    #[prost(string, repeated, tag = "1")]
    pub names: Vec<String>,
    #[prost(message, repeated, tag = "2")]
    pub levels: Vec<Level>,
    #[prost(int64, tag = "3")]
    pub total: i64,
    #[prost(int64, tag = "4")]
    pub max_self: i64,
}

#[derive(Message)]
pub struct Level {
    #[prost(int64, repeated, tag = "1")]
    pub values: Vec<i64>,
}
