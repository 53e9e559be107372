//! `tracedock project`: projects, with their retention, quotas and usage.

use std::time::Duration;

use anyhow::{Context, bail};
use clap::{Args, Subcommand};
use itertools::Itertools;
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::json;
use tracedock_client::Client;
use tracedock_client::api::{DryRun, Page, ProjectBody, ProjectPatch, RetentionRule, Usage, UsageItem};
use tracedock_model::Project;
use tracedock_model::limits::parse_size_with_unit;

use super::print::{self, Table, UNKNOWN};
use super::read::SHORT_ID_CHARS;
use super::remote::Remote;

const DAY_SECONDS: u64 = 86_400;

#[derive(Args)]
pub struct ProjectCommand {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// List your projects, with their usage, quotas and retention
    #[command(visible_alias = "ls")]
    List {
        #[command(flatten)]
        remote: Remote,
    },
    /// Make a project
    Create {
        name: Project,
        #[command(flatten)]
        settings: Settings,
        #[command(flatten)]
        remote: Remote,
    },
    /// Change a project's retention or quotas. `none` clears a setting
    Set {
        name: Project,
        #[command(flatten)]
        settings: Settings,
        /// Change nothing, and say what retention would delete now
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        remote: Remote,
    },
    /// Say what takes a project's room
    Usage {
        name: Project,
        #[arg(long, default_value = "service", value_parser = ["service", "sender"])]
        by: String,
        #[command(flatten)]
        remote: Remote,
    },
}

#[derive(Args)]
struct Settings {
    /// Keep the sessions that match for this long, such as 7d or forever. It may repeat: the first match wins, and the
    /// rules replace all earlier ones
    #[arg(long, num_args = 2, value_names = ["TIME", "SELECTOR"])]
    retention_rule: Vec<String>,

    /// Remove all rules
    #[arg(long, conflicts_with = "retention_rule")]
    no_retention_rules: bool,

    /// Delete a session that no rule matches this long after it ended, such as 30d
    #[arg(long, value_parser = or_none(parse_seconds), value_name = "TIME")]
    retention_age: Option<Setting>,

    /// Delete the oldest sessions while the project is larger than this, such as 80GiB
    #[arg(long, value_parser = or_none(parse_bytes), value_name = "SIZE")]
    retention_size: Option<Setting>,

    /// Refuse new data while the project is this large, such as 100GiB
    #[arg(long, value_parser = or_none(parse_bytes), value_name = "SIZE")]
    quota_size: Option<Setting>,

    /// Refuse a new session while this many are live
    #[arg(long, value_parser = or_none(|text| Ok(text.parse()?)), value_name = "N")]
    quota_live_sessions: Option<Setting>,
}

/// A flag's number, or `None` for the word `none`.
#[derive(Clone)]
struct Setting(Option<u64>);

fn or_none(parse: fn(&str) -> anyhow::Result<u64>) -> impl Fn(&str) -> anyhow::Result<Setting> + Clone {
    move |text| match (text != "none").then(|| parse(text)).transpose()? {
        Some(0) => bail!("it must be above 0; `none` clears the setting"),
        value => Ok(Setting(value)),
    }
}

fn parse_seconds(text: &str) -> anyhow::Result<u64> {
    let time = humantime::parse_duration(text)?;
    if time.subsec_nanos() > 0 {
        bail!("it must be a whole number of seconds");
    }
    Ok(time.as_secs())
}

fn parse_bytes(text: &str) -> anyhow::Result<u64> {
    parse_size_with_unit(text).map_err(anyhow::Error::msg)
}

impl Settings {
    fn into_patch(self) -> anyhow::Result<ProjectPatch> {
        let mut rules = Vec::new();
        for (time, selector) in self.retention_rule.into_iter().tuples() {
            let forever = time == "forever";
            let age_seconds = (!forever).then(|| parse_seconds(&time)).transpose();
            let age_seconds = age_seconds
                .with_context(|| format!("--retention-rule takes a time such as 7d or forever first, not {time:?}"))?;
            rules.push(RetentionRule { selector, age_seconds, forever });
        }
        let value = |flag: Option<Setting>| flag.map(|Setting(value)| value);
        Ok(ProjectPatch {
            retention_rules: (self.no_retention_rules || !rules.is_empty()).then_some(Some(rules)),
            retention_age_seconds: value(self.retention_age),
            retention_bytes: value(self.retention_size),
            quota_bytes: value(self.quota_size),
            quota_live_sessions: value(self.quota_live_sessions),
        })
    }
}

impl ProjectCommand {
    pub fn run(self) -> anyhow::Result<()> {
        match self.action {
            Action::List { remote } => {
                let page = fetch_all(&remote.connect()?.in_project(None), "projects", &[])?;
                Ok(if remote.json { print::json(&page) } else { print::line(projects_table(&page.items)) }?)
            }
            Action::Create { name, settings, remote } => {
                let mut body = json!(settings.into_patch()?);
                body["name"] = json!(name);
                send(&remote, Method::POST, "projects", body)
            }
            Action::Set { name, settings, dry_run, remote } => {
                let body = json!(settings.into_patch()?);
                if body == json!({}) && !dry_run {
                    bail!("give a setting to change; `tracedock project set --help` lists them");
                }
                send(&remote, Method::PATCH, &format!("projects/{name}?dry_run={dry_run}"), body)
            }
            Action::Usage { name, by, remote } => {
                let page =
                    fetch_all(&remote.connect()?.in_project(None), &format!("projects/{name}/usage"), &[("by", &by)])?;
                Ok(if remote.json { print::json(&page) } else { print::line(usage_table(&by, &page.items)) }?)
            }
        }
    }
}

fn fetch_all<T: DeserializeOwned>(client: &Client, path: &str, query: &[(&str, &str)]) -> anyhow::Result<Page<T>> {
    let mut all = Page::empty();
    loop {
        let cursor = all.next_cursor.as_deref().map(|cursor| ("cursor", cursor));
        let query = Vec::from_iter(query.iter().copied().chain([("limit", "1000")]).chain(cursor));
        let page: Page<T> = client.get(path, &query)?;
        all.items.extend(page.items);
        all.next_cursor = page.next_cursor;
        if all.next_cursor.is_none() {
            return Ok(all);
        }
    }
}

fn send(remote: &Remote, method: Method, path: &str, body: serde_json::Value) -> anyhow::Result<()> {
    let client = remote.connect()?.in_project(None);
    let project: ProjectBody = client.json(client.request(method, path).body(body.to_string()))?;
    match &project.would_delete {
        _ if remote.json => print::json(&project)?,
        Some(dry_run) => print::line(describe_dry_run(dry_run))?,
        None => print::line(projects_table(&[project]))?,
    }
    Ok(())
}

fn usage_cells(usage: Usage) -> [String; 4] {
    let Usage { sessions, live_sessions, stored_bytes, pinned_bytes } = usage;
    [print::count(sessions), print::count(live_sessions), print::size(stored_bytes), print::size(pinned_bytes)]
}

fn projects_table(projects: &[ProjectBody]) -> Table {
    let mut table = Table::new(&["NAME", ">SESSIONS", ">LIVE", ">STORED", ">PINNED", "QUOTA", "RETENTION"]);
    for project in projects {
        let live = project.quota_live_sessions.map(|count| format!("{count} live"));
        let quota = project.quota_bytes.map(print::size).into_iter().chain(live).join(", ");
        let settings =
            [quota, describe_retention(project)].map(|cell| if cell.is_empty() { UNKNOWN.into() } else { cell });
        table.row([project.name.to_string()].into_iter().chain(usage_cells(project.usage)).chain(settings));
    }
    table
}

fn describe_retention(project: &ProjectBody) -> String {
    if let Some(fault) = &project.retention_fault {
        return format!("off: {fault}");
    }
    let time = |seconds: u64| match seconds % DAY_SECONDS {
        0 => format!("{}d", seconds / DAY_SECONDS),
        _ => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    };
    let rule = |rule: &RetentionRule| format!("{} {}", rule.age_seconds.map_or("forever".into(), time), rule.selector);
    let size = project.retention_bytes.map(|bytes| format!("at most {}", print::size(bytes)));
    project.retention_rules.iter().map(rule).chain(project.retention_age_seconds.map(time)).chain(size).join(", ")
}

fn usage_table(by: &str, items: &[UsageItem]) -> Table {
    let mut table = Table::new(&[">SESSIONS", ">LIVE", ">STORED", ">PINNED", &by.to_uppercase()]);
    for UsageItem { name, usage } in items {
        let name = match name.as_deref() {
            None => "(all others)",
            Some("") => UNKNOWN,
            Some(name) => name,
        };
        table.row(usage_cells(*usage).into_iter().chain([name.to_owned()]));
    }
    table
}

fn describe_dry_run(dry_run: &DryRun) -> String {
    let mut rules = Table::new(&[">SESSIONS", ">STORED", "RULE"]);
    for total in &dry_run.rules {
        rules.row([print::count(total.sessions), print::size(total.stored_bytes), total.rule.clone()]);
    }
    let mut sessions = Table::new(&["ID", "IDLE SINCE", ">STORED", "NAME", "RULE"]);
    for session in &dry_run.first_sessions {
        let id = session.id.chars().take(SHORT_ID_CHARS).collect();
        let time = format!("{:.0}", session.idle_since);
        sessions.row([id, time, print::size(session.stored_bytes), session.name.clone(), session.rule.clone()]);
    }
    let total = format!(
        "Nothing was changed. Retention would delete {} of the project's sessions ({}) now.",
        print::count(dry_run.sessions),
        print::size(dry_run.stored_bytes)
    );
    [rules, sessions].iter().filter(|table| !table.is_empty()).map(Table::to_string).chain([total]).join("\n\n")
}
