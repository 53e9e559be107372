//! A target of either kind, as the server describes it.

use anyhow::Context;
use jiff::Timestamp;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Map, Value};
use tracedock_client::Client;
use tracedock_client::api::Page;
use tracedock_model::Labels;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Tracy,
    Scrape,
}

impl Kind {
    /// Only a URL has a slash.
    pub fn of(address: &str) -> Self {
        if address.contains('/') { Self::Scrape } else { Self::Tracy }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Tracy => "tracy",
            Self::Scrape => "scrape",
        }
    }

    pub fn route(self) -> String {
        format!("{}/targets", self.name())
    }
}

#[derive(Deserialize)]
pub struct Target {
    /// All that the server sent, and the kind. `--json` prints this.
    #[serde(skip)]
    pub json: Value,
    pub kind: Kind,
    pub id: String,
    #[serde(alias = "url")]
    pub address: String,
    pub name: Option<String>,
    pub labels: Labels,
    #[serde(rename = "capturing", alias = "scraping")]
    pub is_active: bool,
    pub detail: Option<String>,
    pub last_success_at: Option<Timestamp>,
    pub interval_seconds: Option<f64>,
    pub profiles: Option<Vec<String>>,
    pub rotate_seconds: Option<f64>,
    pub keep_seconds: Option<f64>,
    pub keep_if: Option<String>,
}

impl Target {
    pub fn read(kind: Kind, mut fields: Map<String, Value>) -> anyhow::Result<Self> {
        fields.insert("kind".to_owned(), kind.name().into());
        let json = Value::Object(fields);
        let target = Self::deserialize(&json).context("cannot read the server's answer")?;
        Ok(Self { json, ..target })
    }

    /// Tracy's targets and then the scrape targets, each oldest first.
    pub fn fetch_all(client: &Client) -> anyhow::Result<Vec<Self>> {
        let mut targets = Vec::new();
        for kind in [Kind::Tracy, Kind::Scrape] {
            let mut cursor = None;
            loop {
                let request = client.request(Method::GET, &kind.route()).query(&[("cursor", &cursor)]);
                let page: Page<Map<String, Value>> = client.json(request)?;
                for fields in page.items {
                    targets.push(Self::read(kind, fields)?);
                }
                cursor = page.next_cursor;
                if cursor.is_none() {
                    break;
                }
            }
        }
        Ok(targets)
    }
}
