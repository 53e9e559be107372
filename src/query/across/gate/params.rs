//! What a request to the gate may set.

use serde::Deserialize;
use tracedock_model::Function;
use utoipa::IntoParams;

use crate::error::{Code, Result};
use crate::query::across::choice::is_same_but_for_line;
use crate::query::engine::within;

const DEFAULT_BASELINES: usize = 10;
const MAX_BASELINES: usize = 100;
const DEFAULT_MAX_REGRESSION: f64 = 0.1;
const DEFAULT_MIN_SHARE: f64 = 0.01;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct GateParams {
    /// How many of the newest complete baseline sessions to take.
    #[param(default = 10, minimum = 1, maximum = 100)]
    pub last: Option<usize>,
    /// The fraction by which a figure may grow. Where the baselines spread more widely, more is allowed.
    #[param(default = 0.1, minimum = 0)]
    pub max_regression: Option<f64>,
    /// The fraction of the frame, or of the run, that a change must add to count.
    #[param(default = 0.01, minimum = 0)]
    pub min_share: Option<f64>,
    /// Judge only these names, however small they are, and cannot tell unless every one can be judged. It may repeat.
    #[serde(default)]
    #[param(required = false)]
    pub name: Vec<String>,
    /// Leave out this name. It may repeat.
    #[serde(default)]
    #[param(required = false)]
    pub ignore: Vec<String>,
    /// Do not judge a name that has fewer spans in the session. The default is 5, or 1 if `name` is given or no name
    /// in common has 5.
    pub min_count: Option<u64>,
    /// Do not judge a name whose medians are both shorter.
    pub min_duration_ns: Option<i64>,
    /// Judge functions by this metric of the samples. Without it, a session with no spans is judged by its default metric.
    pub metric: Option<String>,
    /// The `next_cursor` of the answer before.
    pub cursor: Option<String>,
}

/// The parameters, checked and with their defaults.
pub struct Rules<'a> {
    pub params: &'a GateParams,
    pub last: usize,
    pub max_regression: f64,
    /// This is 0 if the request chose names, since those are judged however small they are.
    pub min_share: f64,
}

impl<'a> Rules<'a> {
    pub fn new(params: &'a GateParams) -> Result<Self> {
        let fraction = |name: &str, given: Option<f64>, default: f64| match given.unwrap_or(default) {
            fraction if (0.0..f64::INFINITY).contains(&fraction) => Ok(fraction),
            other => {
                Err(Code::InvalidRequest.with(format!("{name} is {other}, and must be a fraction such as {default}")))
            }
        };
        let min_share = fraction("min_share", params.min_share, DEFAULT_MIN_SHARE)?;
        Ok(Self {
            params,
            last: within("last", params.last.unwrap_or(DEFAULT_BASELINES), 1..=MAX_BASELINES)?,
            max_regression: fraction("max_regression", params.max_regression, DEFAULT_MAX_REGRESSION)?,
            min_share: if params.name.is_empty() { min_share } else { 0.0 },
        })
    }

    pub fn admits(&self, name: &str) -> bool {
        let chosen = &self.params.name;
        (chosen.is_empty() || chosen.iter().any(|listed| refers_to(listed, name))) && !self.ignores(name)
    }

    pub fn ignores(&self, name: &str) -> bool {
        self.params.ignore.iter().any(|listed| refers_to(listed, name))
    }
}

/// Whether a name in a request stands for this span or function.
pub fn refers_to(listed: &str, name: &str) -> bool {
    is_same_but_for_line(listed, name) || Function::named(listed).name == name
}
