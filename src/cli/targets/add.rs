//! `tracedock targets add`.

use anyhow::{anyhow, bail};
use clap::Args;
use reqwest::Method;
use serde_json::{Map, Value, json};
use tracedock_model::{Labels, RecordingOptions, ScrapedProfile};

use super::target::{Kind, Target};
use crate::cli::print;
use crate::cli::recording_flags::RecordingFlags;
use crate::cli::remote::Remote;
use crate::cli::send::parse_label;
use crate::ingest::NewSession;
use crate::ingest::sources::scrape::{check_interval, check_label_names};

#[derive(Args)]
pub struct Add {
    /// A Go service's URL, such as http://127.0.0.1:6060, or a Tracy program's HOST:PORT
    target: String,

    /// The name of its sessions [default: the service's host and port, or the program's own name]
    #[arg(long)]
    name: Option<String>,

    /// A label for its sessions; repeat the flag for more
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    label: Vec<(String, String)>,

    /// How often to scrape a Go service [default: 15s]
    #[arg(long, value_parser = parse_interval, value_name = "TIME")]
    interval: Option<u32>,

    /// What to scrape: cpu, heap, goroutine, block or mutex; several may be given [default: all]
    #[arg(long, alias = "profiles", value_delimiter = ',', value_name = "NAME")]
    profile: Vec<ScrapedProfile>,

    #[command(flatten)]
    recording: RecordingFlags,

    #[command(flatten)]
    remote: Remote,
}

/// A flag that only one kind of target has, and the request's field for it.
struct Setting {
    kind: Kind,
    flag: &'static str,
    field: &'static str,
    /// `None` if the flag was not given.
    value: Option<Value>,
}

impl Add {
    pub fn run(self) -> anyhow::Result<()> {
        let kind = Kind::of(&self.target);
        let body = self.body(kind)?;
        let client = self.remote.connect()?;
        let added = client.json(client.request(Method::POST, &kind.route()).json(&body))?;
        let target = Target::read(kind, added)?;
        if self.remote.json {
            return Ok(print::json(&target.json)?);
        }
        print::line(&target.id)?;
        let plan = match kind {
            Kind::Tracy => "captures each Tracy program at",
            Kind::Scrape => "scrapes",
        };
        print::note(format!("the server {plan} {}; `tracedock targets list` says how that goes", target.address));
        Ok(())
    }

    fn body(&self, kind: Kind) -> anyhow::Result<Map<String, Value>> {
        let labels: Labels = self.label.iter().cloned().collect();
        self.check_naming(kind, &labels)?;
        let mut body = Map::new();
        let (address_field, advice) = match kind {
            Kind::Tracy => ("address", "is for scrape targets, which are given as a URL such as http://127.0.0.1:6060"),
            Kind::Scrape => ("url", "is for Tracy targets, which are given as HOST:PORT"),
        };
        body.insert(address_field.to_owned(), json!(self.target));
        body.insert("name".to_owned(), json!(self.name));
        body.insert("labels".to_owned(), json!(labels));
        for setting in self.settings() {
            let Some(value) = setting.value else { continue };
            if setting.kind != kind {
                bail!("{} {advice}", setting.flag);
            }
            body.insert(setting.field.to_owned(), value);
        }
        Ok(body)
    }

    fn settings(&self) -> [Setting; 5] {
        let setting = |kind, flag, field, value| Setting { kind, flag, field, value };
        let profiles = (!self.profile.is_empty()).then(|| json!(self.profile));
        let RecordingOptions { rotate_seconds, keep_seconds, keep_if } = self.recording.options();
        [
            setting(Kind::Scrape, "--interval", "interval_seconds", self.interval.map(Value::from)),
            setting(Kind::Scrape, "--profile", "profiles", profiles),
            setting(Kind::Tracy, "--rotate", "rotate_seconds", rotate_seconds.map(Value::from)),
            setting(Kind::Tracy, "--keep", "keep_seconds", keep_seconds.map(Value::from)),
            setting(Kind::Tracy, "--keep-if", "keep_if", keep_if.map(Value::from)),
        ]
    }

    /// The server's own errors would not name the flags.
    fn check_naming(&self, kind: Kind, labels: &Labels) -> anyhow::Result<()> {
        let named = NewSession { name: self.name.clone().unwrap_or_default(), ..NewSession::default() };
        named.check().map_err(|error| anyhow!("--name: {}", error.detail))?;
        let labelled = NewSession { labels: labels.clone(), ..NewSession::default() };
        let checked = labelled.check().and_then(|()| match kind {
            Kind::Scrape => check_label_names(labels),
            Kind::Tracy => Ok(()),
        });
        checked.map_err(|error| anyhow!("--label: {}", error.detail))
    }
}

fn parse_interval(text: &str) -> Result<u32, String> {
    let time = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    check_interval(time.as_secs_f64()).map_err(|fault| format!("it {fault}"))
}
