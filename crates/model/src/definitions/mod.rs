//! The things that events refer to by id. A source may define an id before or after it uses it, or again.

pub mod catalog;
pub mod frame_text;
pub mod function;
pub mod go_profiles;
pub mod scraped_profile;

use std::hash::Hash;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::{Attributes, Number};

macro_rules! ids {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u32);

        impl Number for $name {
            type Stored = i32;

            #[inline]
            fn store(self) -> i32 {
                self.0.store()
            }

            #[inline]
            fn load(stored: i32) -> Self {
                Self(u32::load(stored))
            }
        }
    )*};
}
ids!(TrackId, SiteId, CounterId, MetricId);

/// One line of a timeline. Spans nest within a track and never across tracks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Track {
    pub name: String,
    pub kind: TrackKind,
    /// The name of the process or device that the track belongs to, or `""`.
    pub process: String,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
}

// The order of the variants gives their numbers on the wire.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema, VariantArray)]
#[serde(rename_all = "snake_case")]
pub enum TrackKind {
    #[default]
    Thread,
    Fiber,
    /// A GPU queue or copy engine.
    Gpu,
    /// Work that belongs to no thread, such as Chrome's async events.
    Async,
    /// Distributed traces. Spans nest by parent id and not by time, among those with the same `trace_id` attribute.
    Linked,
}

impl Track {
    pub fn new(name: impl Into<String>, kind: TrackKind) -> Self {
        Self { name: name.into(), kind, ..Self::default() }
    }
}

/// A place in a program: what a span is an instance of, or one frame of a stack.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Site {
    /// What statistics and profiles group by. For a stack frame it is the function's name.
    pub name: String,
    /// The enclosing function where that differs from the name, or `""`.
    pub function: String,
    /// A label. It is never opened, resolved or normalised.
    pub file: String,
    /// From 1; 0 is unknown.
    pub line: u32,
    pub category: String,
    /// The caller that this frame was inlined into, which follows it in every stack. An address that was sent as one frame
    /// can thus resolve to several afterwards.
    pub inlined_into: Option<SiteId>,
    pub attributes: Attributes,
}

impl Site {
    /// The name of the root of every stack that was not measured, but estimated from a call graph.
    pub const ESTIMATED: &str = "(estimated from callers)";

    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn at(name: impl Into<String>, file: impl Into<String>, line: u32) -> Self {
        Self { file: file.into(), line, ..Self::named(name) }
    }
}

/// A series of values over time, or a hardware counter of GPU dispatches. Queries merge counters of one name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Counter {
    pub name: String,
    /// `bytes`, `percent`, `ns`, another word, or `""`.
    pub unit: String,
}

impl Counter {
    pub fn new(name: impl Into<String>, unit: impl Into<String>) -> Self {
        Self { name: name.into(), unit: unit.into() }
    }
}

/// What the values of samples measure. Queries merge metrics of one name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Metric {
    pub name: String,
    /// `ns`, `bytes`, `count` or another word.
    pub unit: String,
    pub kind: MetricKind,
    /// Shown when a query names no metric.
    pub is_default: bool,
    /// The id of the Pyroscope profile type that it was pushed as, where its name and unit do not imply that, or `""`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub profile_type: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MetricKind {
    /// Values add up over time.
    #[default]
    Sum,
    /// The samples that share one time are one picture, such as a heap or a running total. Pictures are never added
    /// together.
    Snapshot,
    /// What the callees of a function cost, for a profiler that knows callers and not stacks. A stack of two frames is
    /// the calls from one to the other. One frame is a correction, so that recursion counts once. Both add to the caller's
    /// total in another metric, and never to the profile's.
    Callees,
}

impl Metric {
    pub fn sum(name: impl Into<String>, unit: impl Into<String>) -> Self {
        Self { name: name.into(), unit: unit.into(), ..Self::default() }
    }

    pub fn snapshot(name: impl Into<String>, unit: impl Into<String>) -> Self {
        Self { kind: MetricKind::Snapshot, ..Self::sum(name, unit) }
    }

    /// The metric that holds what callees cost in this one.
    pub fn of_callees(&self) -> Self {
        Self { kind: MetricKind::Callees, ..Self::sum(format!("{}_callees", self.name), &self.unit) }
    }

    /// Whether a query can choose it.
    pub fn is_profile(&self) -> bool {
        self.kind != MetricKind::Callees
    }

    /// Whether values of the two may be added or compared.
    pub fn is_comparable_with(&self, other: &Self) -> bool {
        (&self.name, &self.unit, self.kind) == (&other.name, &other.unit, other.kind)
    }

    pub fn shown_by_default(self) -> Self {
        Self { is_default: true, ..self }
    }
}

/// What tracks, sites, counters and metrics have in common.
pub trait Definition: Clone + Default + Eq + Hash {
    /// Stands in for an id that events used and nothing has defined.
    fn unnamed(id: u32) -> Self;

    /// Its texts, each of which may be as long as `--max-name-length`.
    fn names(&self) -> impl Iterator<Item = &String>;

    /// The bytes that count against `--max-session-names`.
    fn name_bytes(&self) -> usize {
        self.names().map(String::len).sum()
    }
}

impl Definition for Track {
    fn unnamed(id: u32) -> Self {
        Self { name: format!("(track {id})"), ..Self::default() }
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        [&self.name, &self.process].into_iter()
    }
}

impl Definition for Site {
    fn unnamed(id: u32) -> Self {
        Self::named(format!("(site {id})"))
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        [&self.name, &self.function, &self.file, &self.category].into_iter()
    }

    fn name_bytes(&self) -> usize {
        self.names().map(String::len).sum::<usize>() + self.attributes.as_json().len()
    }
}

impl Definition for Counter {
    fn unnamed(id: u32) -> Self {
        Self::new(format!("(counter {id})"), "")
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        [&self.name, &self.unit].into_iter()
    }
}

impl Definition for Metric {
    fn unnamed(id: u32) -> Self {
        Self::sum(format!("(metric {id})"), "count")
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        [&self.name, &self.unit, &self.profile_type].into_iter()
    }
}
