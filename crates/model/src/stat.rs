//! The statistics that answers give, trends follow and budgets bound.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(into = "String", try_from = "String")]
#[strum(serialize_all = "lowercase")]
pub enum Stat {
    Count,
    Total,
    #[strum(to_string = "self")]
    Own,
    Mean,
    Min,
    Max,
    /// Above 0 and at most 100.
    #[strum(to_string = "p{0}")]
    Percentile(f64),
    Peak,
    Leak,
}

const NAMED: [Stat; 8] =
    [Stat::Count, Stat::Total, Stat::Own, Stat::Mean, Stat::Min, Stat::Max, Stat::Peak, Stat::Leak];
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
        let named = NAMED.into_iter().find(|stat| stat.to_string().eq_ignore_ascii_case(text));
        let synonym = SYNONYMS.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|(_, stat)| *stat);
        let percent = text.strip_prefix(['p', 'P']).and_then(|percent| percent.parse().ok());
        let percentile = percent.filter(|percent| *percent > 0.0 && *percent <= 100.0).map(Self::Percentile);
        named.or(synonym).or(percentile).ok_or_else(|| {
            let names = NAMED.map(String::from).join(", ");
            format!("{text:?} is no statistic; write {names}, or a percentile such as p50 or p99.9")
        })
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

/// Quantiles are within 1% and the rest is exact. All are null where no duration is known.
#[derive(Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Times {
    pub total_ns: Option<i64>,
    pub mean_ns: Option<i64>,
    pub min_ns: Option<i64>,
    pub max_ns: Option<i64>,
    pub p50_ns: Option<i64>,
    pub p90_ns: Option<i64>,
    pub p99_ns: Option<i64>,
}
