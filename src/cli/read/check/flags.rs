//! The gate's flags.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, ValueEnum};

const HEADING: &str = "The gate";

#[derive(Args)]
#[command(next_help_heading = HEADING, mut_args = ignore_empty_variable)]
pub struct GateFlags {
    /// The sessions to compare with, such as '{branch="main",service_name="bench"}'
    #[arg(long, env = "TRACEDOCK_BASELINE", value_name = "SELECTOR")]
    pub baseline: Option<String>,

    /// A fixed bound, such as 'p99(Frame) < 16ms'; it may repeat
    #[arg(long, env = "TRACEDOCK_BUDGET", value_name = "BUDGET")]
    pub budget: Vec<String>,

    /// A file with a budget on each line, and comments after #; it may repeat
    #[arg(long, env = "TRACEDOCK_BUDGETS", value_name = "FILE")]
    pub budgets: Vec<PathBuf>,

    /// How much a figure may grow; where the baselines spread more widely, more is allowed
    #[arg(long, env = "TRACEDOCK_MAX_REGRESSION", default_value = "10%", value_parser = parse_fraction, value_name = "PERCENT")]
    max_regression: f64,

    /// How much of the frame, or of the run, a change must add to count
    #[arg(long, env = "TRACEDOCK_MIN_SHARE", default_value = "1%", value_parser = parse_fraction, value_name = "PERCENT")]
    min_share: f64,

    /// How many of the newest complete baseline sessions to take
    #[arg(long, env = "TRACEDOCK_LAST", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=100), value_name = "N")]
    last: u16,

    /// Judge only this name, however small it is, and insist on it; it may repeat
    #[arg(long, env = "TRACEDOCK_SPAN", value_name = "NAME", value_delimiter = '\n')]
    pub span: Vec<String>,

    /// Leave out this name; it may repeat
    #[arg(long, env = "TRACEDOCK_IGNORE", value_name = "NAME", value_delimiter = '\n')]
    ignore: Vec<String>,

    /// Do not judge a name with fewer spans [default: 5, or 1 with --span or if no name has 5]
    #[arg(long, env = "TRACEDOCK_MIN_COUNT", value_name = "N")]
    min_count: Option<u64>,

    /// Do not judge a name whose medians are both shorter than this, such as 1us
    #[arg(long, env = "TRACEDOCK_MIN_DURATION", value_parser = humantime::parse_duration, value_name = "TIME")]
    min_duration: Option<Duration>,

    /// Judge functions by this metric of the samples [default: the session's own, if it has no spans]
    #[arg(long, env = "TRACEDOCK_CHECK_METRIC")]
    pub metric: Option<String>,

    /// How to print the result
    #[arg(long, env = "TRACEDOCK_CHECK_FORMAT", value_enum, default_value = "table")]
    pub format: Format,

    /// Also append the result to this file as Markdown, such as "$GITHUB_STEP_SUMMARY"
    #[arg(long, env = "TRACEDOCK_SUMMARY", value_name = "FILE")]
    pub summary: Option<PathBuf>,

    /// The most rows of a table; the worst come first
    #[arg(short = 'n', long, env = "TRACEDOCK_LIMIT", default_value_t = 30, value_name = "N")]
    pub limit: usize,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Table,
    Json,
    Markdown,
    /// `run` prints its JSON among the program's output, one value to a line.
    #[value(skip)]
    JsonLine,
}

/// A bare number of 1 or more is refused: `10` is surely not meant as 1000%.
fn parse_fraction(text: &str) -> Result<f64, &'static str> {
    let fraction = match text.strip_suffix('%') {
        Some(percent) => percent.parse().ok().map(|percent: f64| percent / 100.0),
        None => text.parse().ok().filter(|fraction| *fraction < 1.0),
    };
    fraction.filter(|fraction| (0.0..f64::INFINITY).contains(fraction)).ok_or("write it like 10%")
}

impl GateFlags {
    /// The parameters of `/check`, but for the session, the baseline, the budgets, the names and the metric.
    pub fn query(&self) -> Vec<(&str, String)> {
        let mut query = vec![
            ("max_regression", self.max_regression.to_string()),
            ("min_share", self.min_share.to_string()),
            ("last", self.last.to_string()),
        ];
        query.extend(self.ignore.iter().map(|name| ("ignore", name.clone())));
        query.extend(self.min_count.map(|count| ("min_count", count.to_string())));
        query.extend(self.min_duration.map(|duration| ("min_duration_ns", duration.as_nanos().to_string())));
        query
    }
}

/// Whether any gate flag is on the command line. A job often sets their variables for a later `check`, and that alone
/// must not make its `run` judge.
pub fn has_gate_flags(matches: &ArgMatches) -> bool {
    GateFlags::group_id().is_some_and(|group| matches.value_source(group.as_str()) == Some(ValueSource::CommandLine))
}

/// An empty variable counts as unset, since CI systems pass a variable that has no value as an empty one.
fn ignore_empty_variable(flag: Arg) -> Arg {
    let is_empty = flag.get_env().and_then(env::var_os).is_some_and(|value| value.is_empty());
    if is_empty && flag.get_help_heading() == Some(HEADING) { flag.env(None) } else { flag }
}
