//! A project's settings, and what it holds.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};
use tracedock_model::{Labels, Project};
use utoipa::ToSchema;

/// A setting that is null does not apply.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Project)]
pub struct ProjectBody {
    pub name: Project,
    #[serde(flatten)]
    pub usage: Usage,
    pub quota_bytes: Option<u64>,
    pub quota_live_sessions: Option<u64>,
    pub retention_rules: Vec<RetentionRule>,
    pub retention_age_seconds: Option<u64>,
    pub retention_bytes: Option<u64>,
    /// Why the stored retention cannot be used. Retention deletes nothing of the project until it is set again.
    pub retention_fault: Option<String>,
    /// Only in the answer to a dry run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub would_delete: Option<DryRun>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    pub sessions: u64,
    pub live_sessions: u64,
    /// That of all its sessions, also the live and the pinned.
    pub stored_bytes: u64,
    pub pinned_bytes: u64,
}

/// What the sessions of one service or one sender hold.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct UsageItem {
    /// Empty for sessions that were sent with no token. Null for all the names that are not listed.
    pub name: Option<String>,
    #[serde(flatten)]
    pub usage: Usage,
}

/// It has either `age_seconds` or `forever`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RetentionRule {
    /// Such as `{branch="main"}`. `{}` matches every session.
    pub selector: String,
    /// A session is deleted this long after it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(minimum = 1)]
    pub age_seconds: Option<u64>,
    /// No age deletes the session.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forever: bool,
}

/// A field that is left out stays as it is, and null clears it.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ProjectPatch {
    /// The first that matches a session gives its age.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<RetentionRule>>)]
    pub retention_rules: Option<Option<Vec<RetentionRule>>>,
    /// The age of the sessions that no rule matches. It takes the place of `--retention-age`.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u64>, minimum = 1)]
    pub retention_age_seconds: Option<Option<u64>>,
    /// The oldest sessions are deleted while the project holds more, whatever the rules say.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u64>, minimum = 1)]
    pub retention_bytes: Option<Option<u64>>,
    /// New data is refused while the project holds this much.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u64>, minimum = 1)]
    pub quota_bytes: Option<Option<u64>>,
    /// A new session is refused while the project has this many that are live.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u64>, minimum = 1)]
    pub quota_live_sessions: Option<Option<u64>>,
}

/// Tells a field that is null from one that is left out.
fn given<'de, T: Deserialize<'de>, D: Deserializer<'de>>(field: D) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}

/// What a project's retention would delete now.
#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct DryRun {
    pub sessions: u64,
    pub stored_bytes: u64,
    /// In the order in which they apply.
    pub rules: Vec<RuleTotal>,
    /// The first 100 sessions that would go.
    pub first_sessions: Vec<ExpiredSession>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct RuleTotal {
    /// A rule's selector, `retention_age_seconds`, `--retention-age` or `retention_bytes`.
    pub rule: String,
    pub sessions: u64,
    pub stored_bytes: u64,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ExpiredSession {
    pub id: String,
    pub name: String,
    pub labels: Labels,
    /// When it ended, or got its last late batch.
    #[schema(value_type = String, format = DateTime)]
    pub idle_since: Timestamp,
    pub stored_bytes: u64,
    pub rule: String,
}
