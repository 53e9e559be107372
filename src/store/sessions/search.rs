//! Searching for sessions. SQL narrows the search by the index of labels, and each candidate is then checked against
//! the whole filter.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use futures_util::TryStreamExt;
use jiff::Timestamp;
use sqlx::QueryBuilder;
use tracedock_model::{Matcher, Project, Projects, Selector, Session, State};

use super::{from_record, words};
use crate::error::Result;
use crate::store::{Store, push_in, push_projects};

/// A pattern is tried against each value of its label. With more values than this, it is tried against sessions.
const MAX_VALUES: usize = 1000;
/// A statement has at most so many conditions, with so many values in all. SQLite takes 32,766 parameters and an
/// expression 1,000 deep. The matchers that are left out are tried against sessions.
const MAX_CONDITIONS: usize = 16;
const MAX_PARAMETERS: usize = 8 * MAX_VALUES;
/// If this many sessions meet a condition, any query plan finds a page of them quickly.
const COMMON: i64 = 4000;
/// Up to so many projects are each searched through their own part of an index, so that other projects' sessions cost
/// nothing. More are searched together, from the newest of their sessions on.
const MAX_SEARCHES: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct SessionFilter {
    pub selector: Selector,
    pub state: Option<State>,
    pub format: Option<String>,
    /// Whether the session takes agents' pushes.
    pub is_rolling: Option<bool>,
    /// Words that each describe the session.
    pub search: Option<String>,
    pub id_prefix: Option<String>,
    /// Created at or after this.
    pub created_from: Option<Timestamp>,
    /// Created before this.
    pub created_to: Option<Timestamp>,
    /// Has events between these wall-clock times, in milliseconds since 1970 with both included.
    pub active_between_ms: Option<(i64, i64)>,
}

impl SessionFilter {
    /// Checks the parts of the filter that SQL may have left out.
    fn admits(&self, session: &Session) -> bool {
        self.format.as_ref().is_none_or(|format| *format == session.format)
            && self.is_rolling.is_none_or(|is_rolling| is_rolling == session.series.is_some())
            && self.selector.matches(|name| session.label(name))
            && self.search.as_ref().is_none_or(|text| words::describe(text, session))
    }
}

/// The label must have one of these values, or with `is_excluded` none of them.
struct Condition<'a> {
    name: &'a str,
    values: Vec<String>,
    is_excluded: bool,
}

impl Condition<'_> {
    /// The index entries of one value are in the order of the sessions' keys. Those of several have to be sorted.
    fn is_in_key_order(&self) -> bool {
        self.values.len() == 1
    }
}

/// How many sessions meet a condition. The rarer of two is the lesser.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Frequency {
    /// At most `COMMON`.
    count: i64,
    /// Of the newest `count` sessions. Of two common conditions, the rarer one reaches further back.
    oldest_key: i64,
}

/// Adds the index entries that meet a condition, as the table `l`.
macro_rules! push_entries {
    ($sql:expr, $condition:expr) => {{
        $sql.push(" FROM labels l WHERE l.name = ").push_bind($condition.name).push(" AND l.value");
        push_in(&mut $sql, $condition.values.iter());
    }};
}

/// `driver` is the condition whose index entries are scanned. It is `None` where scanning the sessions is no worse.
struct Plan<'a> {
    /// Each is searched by itself, and the results are merged.
    searches: Vec<Projects>,
    driver: Option<Condition<'a>>,
    others: Vec<Condition<'a>>,
}

/// Drops the conditions with the most values, which narrow the least, until one statement can hold the rest.
fn keep_what_fits(conditions: &mut Vec<Condition>, searches: usize) {
    let parameters = |conditions: &[Condition]| conditions.iter().map(|it| it.values.len()).sum::<usize>();
    while conditions.len() > MAX_CONDITIONS || parameters(conditions) * searches > MAX_PARAMETERS {
        conditions.sort_by_key(|condition| (condition.values.len(), condition.is_excluded));
        conditions.pop();
    }
}

impl Store {
    /// Calls `visit` with up to `limit` sessions whose keys are below `before`, newest first and without their
    /// metadata, until it breaks. Each comes with the length of its record.
    pub async fn each_session(
        &self,
        projects: &Projects,
        filter: &SessionFilter,
        before: Option<i64>,
        limit: usize,
        mut visit: impl FnMut(Session, usize) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let Some(plan) = self.plan(projects, &filter.selector).await? else { return Ok(()) };
        let mut before = before.unwrap_or(i64::MAX);
        if let [many] = &plan.searches[..]
            && let Some(names) = many.names().filter(|names| names.len() > 1)
        {
            before = before.min(self.newest_key_among(names).await? + 1);
        }
        let mut page = limit.clamp(1, 1000);
        let mut found = 0;
        loop {
            let mut rows = 0;
            let page_start = before;
            let take = |key, record: String| {
                rows += 1;
                before = key;
                let record_bytes = record.len();
                let session = from_record(key, record)?;
                if !filter.admits(&session) {
                    return Ok(ControlFlow::Continue(()));
                }
                found += 1;
                let is_done = visit(session, record_bytes)?.is_break() || found >= limit;
                Ok(if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            };
            if self.each_candidate(filter, &plan, page_start, page, take).await?.is_break() || rows < page {
                return Ok(());
            }
            page = 1000;
        }
    }

    /// `None` if no session can match.
    async fn plan<'a>(&self, projects: &Projects, selector: &'a Selector) -> Result<Option<Plan<'a>>> {
        let searches = match projects.names().filter(|names| (1..=MAX_SEARCHES).contains(&names.len())) {
            Some(names) => names.iter().cloned().map(Projects::from).collect(),
            None => vec![projects.clone()],
        };
        let mut others = Vec::new();
        for matcher in &selector.matchers {
            match self.condition(matcher).await? {
                Some(Condition { values, is_excluded: false, .. }) if values.is_empty() => return Ok(None),
                condition => others.extend(condition.filter(|condition| !condition.values.is_empty())),
            }
            keep_what_fits(&mut others, searches.len());
        }
        let mut best = None;
        for (index, condition) in others.iter().enumerate().filter(|(_, condition)| !condition.is_excluded) {
            let is_ordered = condition.is_in_key_order();
            let has_no_rival = is_ordered && others.len() == 1;
            let frequency = if has_no_rival { Frequency::default() } else { self.frequency(condition).await? };
            // Entries that have to be sorted must be few.
            if is_ordered || frequency.count < COMMON {
                best = best.into_iter().chain([(frequency, index)]).min();
            }
        }
        Ok(Some(Plan { searches, driver: best.map(|(_, index)| others.remove(index)), others }))
    }

    /// `None` for a matcher that SQL cannot help with.
    async fn condition<'a>(&self, matcher: &'a Matcher) -> Result<Option<Condition<'a>>> {
        let name = &*matcher.name;
        let is_excluded = matcher.accepts("");
        let mut values = match matcher.only_value().filter(|value| !value.is_empty()) {
            // No label holds a NUL, and Postgres refuses to be asked for one.
            value if name.contains('\0') || value.is_some_and(|value| value.contains('\0')) => Vec::new(),
            Some(value) => vec![value.to_owned()],
            None => self.values_of_label(name, MAX_VALUES + 1).await?,
        };
        if values.len() > MAX_VALUES {
            return Ok(None);
        }
        values.retain(|value| matcher.accepts(value) != is_excluded);
        Ok(Some(Condition { name, values, is_excluded }))
    }

    /// The label's distinct values, in order. The query skips through the index from one value to the next, however
    /// many sessions each has.
    async fn values_of_label(&self, name: &str, limit: usize) -> Result<Vec<String>> {
        let sql = "WITH RECURSIVE found (value) AS (SELECT min(value) FROM labels WHERE name = $1 UNION ALL \
                   SELECT (SELECT min(value) FROM labels WHERE name = $1 AND value > found.value) \
                   FROM found WHERE found.value IS NOT NULL) SELECT value FROM found WHERE value IS NOT NULL LIMIT $2";
        let rows: Vec<(String,)> = fetch_all!(self.reader, sql, name, limit as i64).await?;
        Ok(rows.into_iter().map(|(value,)| value).collect())
    }

    async fn frequency(&self, condition: &Condition<'_>) -> Result<Frequency> {
        with_pool!(self.reader, |pool| {
            let mut sql = QueryBuilder::<Db>::new("SELECT count(*), coalesce(min(session), 0) FROM (SELECT l.session");
            push_entries!(sql, condition);
            // Unless it is asked for the index's order, Postgres collects every entry before it counts the first.
            sql.push(if condition.is_in_key_order() { " ORDER BY l.session DESC" } else { "" });
            sql.push(" LIMIT ").push_bind(COMMON).push(") AS few");
            let (count, oldest_key) = sql.build_query_as().fetch_one(pool).await?;
            Ok(Frequency { count, oldest_key })
        })
    }

    /// No session of these projects has a higher key. Each costs one look into an index.
    async fn newest_key_among(&self, projects: &BTreeSet<Project>) -> Result<i64> {
        with_pool!(self.reader, |pool| {
            let mut sql = QueryBuilder::<Db>::new(
                "SELECT coalesce(max((SELECT key FROM sessions WHERE project <= given.column1 \
                 ORDER BY project DESC, key DESC LIMIT 1)), 0) FROM (",
            );
            sql.push_values(projects, |mut row, project| {
                row.push_bind(project.as_str());
            });
            sql.push(") AS given");
            Ok(sql.build_query_scalar().fetch_one(pool).await?)
        })
    }

    /// Rows are taken as they come, since a thousand large records would be hundreds of megabytes.
    async fn each_candidate(
        &self,
        filter: &SessionFilter,
        plan: &Plan<'_>,
        before: i64,
        limit: usize,
        mut visit: impl FnMut(i64, String) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        let (first_ms, last_ms) = filter.active_between_ms.unzip();
        let [from_ms, to_ms] = [filter.created_from, filter.created_to].map(|time| time.map(Timestamp::as_millisecond));
        let times =
            [("created_ms >=", from_ms), ("created_ms <", to_ms), ("last_ms >=", first_ms), ("first_ms <=", last_ms)];
        let texts = [
            ("state =", filter.state.map(|state| state.as_str().to_owned())),
            ("id >=", filter.id_prefix.clone()),
            ("id <", filter.id_prefix.as_ref().map(|prefix| format!("{prefix}~"))),
        ];
        let has_tests = times.iter().any(|(_, time)| time.is_some()) || texts.iter().any(|(_, text)| text.is_some());
        with_pool!(self.reader, |pool| {
            // The keys are chosen first, so that no record is read only to be sorted out of the page.
            let mut sql = QueryBuilder::<Db>::new("SELECT key, record FROM sessions WHERE key IN (SELECT key FROM (");
            for (index, projects) in plan.searches.iter().enumerate() {
                sql.push(if index == 0 { "" } else { " UNION ALL " }).push("SELECT key FROM (SELECT ");
                let (key, project) = if let Some(driver) = &plan.driver {
                    sql.push("l.session AS key");
                    push_entries!(sql, driver);
                    ("l.session", "l.project")
                } else {
                    sql.push("k.key FROM sessions k WHERE TRUE");
                    ("k.key", "k.project")
                };
                let order = if let Some(only) = projects.only().filter(|_| plan.driver.is_none()) {
                    // Told that the project is equal, Postgres may walk back through all sessions by their key.
                    sql.push(" AND k.project >= ").push_bind(only.as_str());
                    sql.push(" AND (k.project, k.key) < (")
                        .push_bind(only.as_str())
                        .push(", ")
                        .push_bind(before)
                        .push(")");
                    "k.project DESC, k.key"
                } else {
                    sql.push(" AND ").push(key).push(" < ").push_bind(before);
                    push_projects(&mut sql, project, projects);
                    key
                };
                for condition in &plan.others {
                    // With `EXISTS`, Postgres may scan the label of every session and not only of the candidates.
                    // A missing label becomes '', which is never among a condition's values.
                    sql.push(" AND coalesce((SELECT m.value FROM labels m WHERE m.session = ").push(key);
                    sql.push(" AND m.name = ").push_bind(condition.name).push("), '')");
                    push_in(sql.push(if condition.is_excluded { " NOT" } else { "" }), condition.values.iter());
                }

                let is_nested = has_tests && plan.driver.is_some();
                if is_nested {
                    sql.push(" AND EXISTS (SELECT 1 FROM sessions k WHERE k.key = l.session");
                }
                for (test, time) in times.iter().filter(|(_, time)| time.is_some()) {
                    sql.push(format_args!(" AND k.{test} ")).push_bind(time);
                }
                for (test, text) in texts.iter().filter(|(_, text)| text.is_some()) {
                    sql.push(format_args!(" AND k.{test} ")).push_bind(text);
                }
                sql.push(if is_nested { ")" } else { "" });
                // Postgres underestimates how many sessions have a label. If it could see the limit, it would expect to
                // need them all, and would sort them instead of stopping after a page.
                sql.push(" ORDER BY ")
                    .push(order)
                    .push(" DESC LIMIT (SELECT ")
                    .push_bind(limit as i64)
                    .push(")) AS newest");
            }
            sql.push(") AS found ORDER BY key DESC LIMIT ").push_bind(limit as i64).push(") ORDER BY key DESC");
            let mut rows = sql.build_query_as().fetch(pool);
            while let Some((key, record)) = rows.try_next().await? {
                if visit(key, record)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok(ControlFlow::Continue(()))
        })
    }
}
