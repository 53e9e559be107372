//! How long a project keeps each of its sessions.

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;
use tracedock_client::api::RetentionRule;
use tracedock_model::Selector;

use super::naming::check_text;
use crate::error::{Code, Result};

pub const SIZE_RULE: &str = "retention_bytes";
const AGE_RULE: &str = "retention_age_seconds";
const MAX_RULES: usize = 32;
const MAX_SELECTOR_BYTES: usize = 1024;
/// Settings stay within the integers that JavaScript holds exactly.
const MAX_SETTING: u64 = 1 << 53;

/// A project's retention as it is stored. It may be damaged, or come from a newer server.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Retention {
    /// A JSON list.
    pub rules: Option<String>,
    pub age_seconds: Option<u64>,
    pub bytes: Option<u64>,
}

/// A retention that has been checked.
pub struct Policy {
    pub stored: Retention,
    /// The project's rules, and then one for all other sessions if the project or the server has an age.
    pub rules: Vec<Rule>,
}

pub struct Rule {
    /// What the audit list and a dry run call it.
    pub name: String,
    selector: Selector,
    /// `None` keeps for ever.
    age: Option<Duration>,
}

impl Retention {
    pub fn listed_rules(&self) -> Result<Vec<RetentionRule>> {
        let unreadable = |error| Code::DamagedData.with(format!("the stored retention_rules cannot be read: {error}"));
        self.rules.as_deref().map_or(Ok(Vec::new()), |text| serde_json::from_str(text).map_err(unreadable))
    }
}

impl Policy {
    pub fn new(stored: Retention, server_age: Option<Duration>) -> Result<Self> {
        check_setting(AGE_RULE, stored.age_seconds)?;
        check_setting(SIZE_RULE, stored.bytes)?;
        let mut rules = parse_rules(&stored.listed_rules()?)?;
        let own_age = stored.age_seconds.map(|seconds| (AGE_RULE, Duration::from_secs(seconds)));
        if let Some((name, age)) = own_age.or(server_age.map(|age| ("--retention-age", age))) {
            rules.push(Rule { name: name.to_owned(), selector: Selector::default(), age: Some(age) });
        }
        Ok(Self { stored, rules })
    }

    /// The rule by which a session with these labels is too old at `now_ms`, if it is.
    pub fn expired_by<'a>(&self, label: impl Fn(&str) -> Option<&'a str>, idle_ms: i64, now_ms: i64) -> Option<&Rule> {
        let first = self.rules.iter().find(|rule| rule.selector.matches(&label));
        first.filter(|rule| rule.cutoff_ms(now_ms).is_some_and(|cutoff_ms| idle_ms < cutoff_ms))
    }

    /// Only the sessions that have been idle since before this can be too old.
    pub fn latest_cutoff_ms(&self, now_ms: i64) -> Option<i64> {
        self.rules.iter().filter_map(|rule| rule.cutoff_ms(now_ms)).max()
    }

    /// The labels that the rules look at. No label holds a NUL, and Postgres refuses to be asked for one.
    pub fn label_names(&self) -> BTreeSet<&str> {
        let matchers = self.rules.iter().flat_map(|rule| &rule.selector.matchers);
        matchers.map(|matcher| matcher.name.as_str()).filter(|name| !name.contains('\0')).collect()
    }
}

impl Rule {
    fn cutoff_ms(&self, now_ms: i64) -> Option<i64> {
        Some(now_ms.saturating_sub(self.age?.as_millis().try_into().ok()?))
    }
}

/// Zero is refused, because other programs often take it to mean "no limit".
pub fn check_setting(name: &str, value: Option<u64>) -> Result<()> {
    match value {
        Some(0) => Err(Code::InvalidRequest.with(format!("{name} must be above 0; for no limit, clear it with null"))),
        Some(MAX_SETTING..) => Err(Code::InvalidRequest.with(format!("{name} must be below {MAX_SETTING}"))),
        _ => Ok(()),
    }
}

pub fn parse_rules(listed: &[RetentionRule]) -> Result<Vec<Rule>> {
    let invalid = |fault: String| Code::InvalidRequest.with(format!("bad retention_rules: {fault}"));
    if listed.len() > MAX_RULES {
        return Err(invalid(format!("there are {}, and the limit is {MAX_RULES}", listed.len())));
    }
    let mut rules = Vec::new();
    let mut together = Selector::default();
    for (number, listed) in (1..).zip(listed) {
        let rule = parse_rule(listed).map_err(|error| invalid(format!("in rule {number}, {error}")))?;
        together.matchers.extend_from_slice(&rule.selector.matchers);
        if together.is_too_large() {
            return Err(invalid("they need fewer or simpler regular expressions".to_owned()));
        }
        rules.push(rule);
    }
    if let Some(selector) = listed.iter().map(|rule| &rule.selector).duplicates().next() {
        return Err(invalid(format!("two rules have the selector {selector}, and only the first would apply")));
    }
    Ok(rules)
}

fn parse_rule(RetentionRule { selector, age_seconds, forever }: &RetentionRule) -> Result<Rule> {
    check_text("the selector", selector, MAX_SELECTOR_BYTES)?;
    // An unset variable of a shell would otherwise make a rule for every session.
    if selector.trim().is_empty() {
        return Err(Code::InvalidRequest.with("the selector is empty; write {} for every session"));
    }
    if age_seconds.is_some() == *forever || *age_seconds == Some(0) {
        return Err(Code::InvalidRequest.with(r#"give either an age_seconds above 0 or "forever": true"#));
    }
    check_setting("age_seconds", *age_seconds)?;
    Ok(Rule {
        name: selector.clone(),
        selector: selector.parse().map_err(|fault: String| Code::InvalidRequest.with(fault))?,
        age: age_seconds.map(Duration::from_secs),
    })
}
