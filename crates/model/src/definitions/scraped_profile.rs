//! The profiles that can be scraped from a Go service's `/debug/pprof`.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ScrapedProfile {
    Cpu,
    Heap,
    Goroutine,
    Block,
    Mutex,
}

impl ScrapedProfile {
    pub const ALL: [Self; 5] = [Self::Cpu, Self::Heap, Self::Goroutine, Self::Block, Self::Mutex];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Heap => "heap",
            Self::Goroutine => "goroutine",
            Self::Block => "block",
            Self::Mutex => "mutex",
        }
    }

    /// What follows `/debug/pprof/` in its URL.
    pub fn path(self) -> &'static str {
        if self == Self::Cpu { "profile" } else { self.name() }
    }

    /// Pyroscope's name for it, which begins the ids of its profile types.
    pub fn family(self) -> &'static str {
        match self {
            Self::Cpu => "process_cpu",
            Self::Heap => "memory",
            _ => self.name(),
        }
    }

    pub fn sample_types(self) -> &'static [&'static str] {
        match self {
            Self::Cpu => &["samples", "cpu"],
            Self::Heap => &["alloc_objects", "alloc_space", "inuse_objects", "inuse_space"],
            Self::Goroutine => &["goroutine"],
            Self::Block | Self::Mutex => &["contentions", "delay"],
        }
    }
}

/// Takes Go's names and Pyroscope's too, in any letter case.
impl FromStr for ScrapedProfile {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match &*text.trim().to_ascii_lowercase() {
            "cpu" | "profile" | "process_cpu" => Ok(Self::Cpu),
            // Go's `allocs` has the samples of `heap`, and differs only in its default sample type.
            "heap" | "allocs" | "alloc" | "memory" | "mem" => Ok(Self::Heap),
            "goroutine" | "goroutines" => Ok(Self::Goroutine),
            "block" => Ok(Self::Block),
            "mutex" => Ok(Self::Mutex),
            _ => Err(format!("\"{text:.40}\" is not one of {}", Self::ALL.map(Self::name).join(", "))),
        }
    }
}
