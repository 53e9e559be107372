//! `tracedock check`, the regression gate.

use std::fmt::Write;
use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, ValueEnum};
use reqwest::Method;
use serde_json::{Value, json};

use super::analysis::signed_percent;
use super::print::{self, Table};
use super::read::{Target, duration, items, text};

const HEADINGS: [&str; 7] = ["Verdict", ">Baseline", ">Median", ">Change", ">Allowed", ">Spans", "Name"];

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    target: Target,

    /// The sessions to compare with, such as '{branch="main",service_name="bench"}'
    #[arg(long, env = "TRACEDOCK_BASELINE", value_name = "SELECTOR")]
    baseline: String,

    /// How much a median may grow; where the baselines spread more widely, more is allowed
    #[arg(long, env = "TRACEDOCK_MAX_REGRESSION", default_value = "10%", value_parser = parse_fraction, value_name = "PERCENT")]
    max_regression: f64,

    /// How many of the newest complete baseline sessions to take
    #[arg(long, env = "TRACEDOCK_LAST", default_value_t = 10, value_name = "N")]
    last: usize,

    /// Judge only the spans with this name, and insist on them; it may repeat
    #[arg(long, env = "TRACEDOCK_SPAN", value_name = "NAME", value_delimiter = '\n')]
    span: Vec<String>,

    /// Leave out the spans with this name; it may repeat
    #[arg(long, env = "TRACEDOCK_IGNORE", value_name = "NAME", value_delimiter = '\n')]
    ignore: Vec<String>,

    /// Do not judge a name with fewer spans [default: 5, or 1 with --span or if no name has 5]
    #[arg(long, env = "TRACEDOCK_MIN_COUNT", value_name = "N")]
    min_count: Option<u64>,

    /// Do not judge a name whose medians are both shorter than this, such as 1us
    #[arg(long, env = "TRACEDOCK_MIN_DURATION", value_parser = humantime::parse_duration, value_name = "TIME")]
    min_duration: Option<Duration>,

    /// How to print the result
    #[arg(long, env = "TRACEDOCK_CHECK_FORMAT", value_enum, default_value = "table")]
    format: Format,

    /// The most rows of a table; the worst come first
    #[arg(short = 'n', long, env = "TRACEDOCK_LIMIT", default_value_t = 30, value_name = "N")]
    limit: usize,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Json,
    Markdown,
}

/// A bare number of 1 or more is refused: `10` is surely not meant as 1000%.
fn parse_fraction(text: &str) -> Result<f64, &'static str> {
    let fraction = match text.strip_suffix('%') {
        Some(percent) => percent.parse().ok().map(|percent: f64| percent / 100.0),
        None => text.parse().ok().filter(|fraction| *fraction < 1.0),
    };
    fraction.filter(|fraction| (0.0..f64::INFINITY).contains(fraction)).ok_or("write it like 10%")
}

impl Check {
    /// Trouble of any kind is "cannot tell", so that status 1 always means a regression.
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (gate, page) = self.ask().unwrap_or_else(|error| {
            // Standard output often goes to a file, and the job's log should say what went wrong.
            if !io::stdout().is_terminal() {
                print::note(format!("{error:#}"));
            }
            (json!({"verdict": "cannot_tell", "reason": format!("{error:#}"), "baselines": [], "items": []}), None)
        });
        let (verdict, status) = match gate["verdict"].as_str() {
            Some("pass") => ("Pass", 0),
            Some("regression") => ("Regression", 1),
            _ => ("Cannot tell", 2),
        };
        let printed = match if self.target.remote.json { Format::Json } else { self.format } {
            Format::Json => print::json(&gate),
            Format::Table => print::line(self.table(&gate, verdict)),
            Format::Markdown => print::line(self.markdown(&gate, verdict, page)),
        };
        if let Err(error) = printed {
            print::note(format!("cannot print the result: {error}"));
            return Ok(ExitCode::from(2));
        }
        Ok(ExitCode::from(status))
    }

    /// Also gives the URL of the session's page.
    fn ask(&self) -> anyhow::Result<(Value, Option<String>)> {
        let (client, id) = self.target.open()?;
        let mut query = vec![
            ("session", id.clone()),
            ("baseline", self.baseline.clone()),
            ("max_regression", self.max_regression.to_string()),
            ("last", self.last.to_string()),
        ];
        query.extend(self.span.iter().map(|name| ("name", name.clone())));
        query.extend(self.ignore.iter().map(|name| ("ignore", name.clone())));
        query.extend(self.min_count.map(|count| ("min_count", count.to_string())));
        query.extend(self.min_duration.map(|duration| ("min_duration_ns", duration.as_nanos().to_string())));
        let gate = client.json(client.request(Method::GET, "check").query(&query))?;
        Ok((gate, Some(client.page_url(&id))))
    }

    /// The cells under [`HEADINGS`], and a line about the rows that are left out.
    fn rows(&self, gate: &Value) -> (Vec<[String; 7]>, String) {
        let row = |item: &Value| {
            [
                text(&item["verdict"]),
                duration(&item["base_p50_ns"]),
                duration(&item["head_p50_ns"]),
                signed_percent(&item["change"]),
                signed_percent(&item["allowed"]),
                print::count(item["count"].as_u64().unwrap_or(0)),
                text(&item["name"]),
            ]
        };
        let more = match items(gate).len().saturating_sub(self.limit) {
            more if gate["next_cursor"].is_string() => {
                format!("\nand over {more} more, too many for one reply; choose among them with --span\n")
            }
            0 => String::new(),
            more => format!("\nand {more} more; raise --limit to see them\n"),
        };
        (items(gate).iter().take(self.limit).map(row).collect(), more)
    }

    fn table(&self, gate: &Value, verdict: &str) -> String {
        let conclusion = print::plain(&format!("{verdict}: {}", text(&gate["reason"])));
        let (rows, more) = self.rows(gate);
        if rows.is_empty() {
            return conclusion;
        }
        let mut table = Table::new(&HEADINGS.map(str::to_uppercase).each_ref().map(String::as_str));
        rows.into_iter().for_each(|row| table.row(row));
        format!("{table}\n{more}\n{conclusion}")
    }

    fn markdown(&self, gate: &Value, verdict: &str, page: Option<String>) -> String {
        let line = |cells: [String; 7]| format!("| {} |\n", cells.join(" | "));
        let mut out = format!("**{verdict}:** {}\n", escaped(&text(&gate["reason"])));
        let (rows, more) = self.rows(gate);
        if !rows.is_empty() {
            out += "\n";
            out += &line(HEADINGS.map(|heading| heading.trim_start_matches('>').to_owned()));
            out += &line(HEADINGS.map(|heading| if heading.starts_with('>') { "--:" } else { "---" }.to_owned()));
            for mut row in rows {
                if row[0] == "regressed" {
                    row[0] = "**regressed**".to_owned();
                }
                row[6] = code(&row[6]);
                out += &line(row);
            }
            out += &more;
        }
        out.extend(page.map(|url| format!("\n[The session in Tracedock](<{url}>)")));
        out
    }
}

/// Markdown's and HTML's special characters as references, which are only ever text.
fn escaped(text: &str) -> String {
    print::plain(text).chars().fold(String::new(), |mut out, c| {
        if r"\`*_~[]<>&|$".contains(c) {
            write!(out, "&#{};", u32::from(c)).expect("a string takes anything");
        } else {
            out.push(c);
        }
        out
    })
}

/// As code, where `@name` and `#1` notify nobody. Backticks read best unrendered, and cannot hold every name.
fn code(name: &str) -> String {
    let plain = print::plain(name);
    if plain.is_empty() || plain.contains(['`', '|', '\\', '<']) {
        format!("<code>{}</code>", escaped(name))
    } else {
        format!("`{plain}`")
    }
}
