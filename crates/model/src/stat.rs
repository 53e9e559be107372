//! The statistics that a trend follows and a budget bounds.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Stat {
    Count,
    Total,
    Own,
    Mean,
    Min,
    Max,
    /// Above 0 and at most 100.
    Percentile(f64),
    Peak,
    Leak,
}

const NAMED: [(&str, Stat); 8] = [
    ("count", Stat::Count),
    ("total", Stat::Total),
    ("self", Stat::Own),
    ("mean", Stat::Mean),
    ("min", Stat::Min),
    ("max", Stat::Max),
    ("peak", Stat::Peak),
    ("leak", Stat::Leak),
];
const SYNONYMS: [(&str, Stat); 3] = [("median", Stat::MEDIAN), ("avg", Stat::Mean), ("sum", Stat::Total)];

impl Stat {
    pub const MEDIAN: Self = Self::Percentile(50.0);

    /// Whether the statistic can only grow as a run goes on.
    pub fn is_sum(self) -> bool {
        matches!(self, Self::Count | Self::Total | Self::Own)
    }
}

impl FromStr for Stat {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let named = NAMED.iter().chain(&SYNONYMS).find(|(name, _)| name.eq_ignore_ascii_case(text));
        let percent = text.strip_prefix(['p', 'P']).and_then(|percent| percent.parse().ok());
        let percentile = percent.filter(|percent| *percent > 0.0 && *percent <= 100.0).map(Self::Percentile);
        named.map(|(_, stat)| *stat).or(percentile).ok_or_else(|| {
            let names = NAMED.map(|(name, _)| name).join(", ");
            format!("{text:?} is no statistic; write {names}, or a percentile such as p50 or p99.9")
        })
    }
}

impl fmt::Display for Stat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Percentile(percent) => write!(f, "p{percent}"),
            _ => f.write_str(NAMED.iter().find(|(_, stat)| stat == self).expect("the others have names").0),
        }
    }
}

impl From<Stat> for String {
    fn from(stat: Stat) -> Self {
        stat.to_string()
    }
}

impl TryFrom<String> for Stat {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
