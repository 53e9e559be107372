//! The gate's answer for people: as text for a terminal, and as Markdown for a pull request.

use reqwest::Url;
use tracedock_client::Client;
use tracedock_client::api::{BudgetItem, BudgetVerdict, Cause, Gate, GateItem, NameVerdict, Subject, Verdict};
use tracedock_model::Stat;

use super::question::Question;
use crate::cli::print::{self, Table, UNKNOWN};
use crate::cli::read::answer::{amount, signed_percent, text};

const BUDGET_HEADINGS: &[&str] = &["Verdict", ">Session", "Budget"];
const ITEM_HEADINGS: &[&str] = &["Verdict", "Figure", ">Baseline", ">Session", ">Change", ">Allowed", ">Count", "Name"];

pub struct Report {
    pub gate: Gate,
    /// Set where there is a report for each of several sessions.
    pub session_name: Option<String>,
    /// The most rows of names.
    limit: usize,
    session_url: Option<String>,
    comparison_url: Option<Url>,
}

/// A table row. The first cell is the verdict, and the last is the user's own text, which Markdown must quote.
struct Row {
    cells: Vec<String>,
    has_failed: bool,
}

impl Report {
    pub fn new(gate: Gate, client: &Client, question: &Question) -> Self {
        let flags = question.flags;
        let comparison = |selector: &String| {
            let metric = question.metric.map(|metric| ("metric", metric));
            let project = client.project().map(|project| ("project", project.as_str()));
            let query = [("base", selector), ("head", &gate.session)].into_iter().chain(metric);
            let query = query.map(|(name, value)| (name, value.as_str())).chain(project);
            Url::parse_with_params(&format!("{}/compare", client.url()), query).ok()
        };
        let comparison_url = flags.baseline.as_ref().filter(|_| !gate.baselines.is_empty()).and_then(comparison);
        let session_url = Some(client.page_url(&gate.session));
        Self { session_name: None, session_url, comparison_url, limit: flags.limit, gate }
    }

    pub fn of_error(reason: String) -> Self {
        let gate = Gate { verdict: Verdict::CannotTell, reason, ..Gate::default() };
        Self { gate, session_name: None, limit: 0, session_url: None, comparison_url: None }
    }

    pub fn table(&self) -> String {
        let mut parts = Vec::from_iter(self.session_name.iter().map(|name| format!("Session: {}", print::plain(name))));
        if let Some(cause) = &self.gate.cause {
            let link = self.comparison_url.iter().map(|url| format!("\nCompare: {url}")).collect::<String>();
            parts.push(format!("Cause: {}{link}", explain(cause, &print::plain)));
        }
        for (headings, rows) in self.tables() {
            let headings: Vec<_> = headings.iter().map(|heading| heading.to_uppercase()).collect();
            let mut table = Table::new(&headings.iter().map(String::as_str).collect::<Vec<_>>());
            rows.into_iter().for_each(|row| table.row(row.cells));
            parts.push(table.to_string());
        }
        parts.extend(self.remarks().iter().map(|remark| print::plain(remark)));
        parts.push(print::plain(&format!("{}: {}", self.verdict(), self.gate.reason)));
        parts.join("\n\n")
    }

    pub fn markdown(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
        let mut parts = Vec::from_iter(self.session_name.iter().map(|name| format!("**Session:** {}", code(name))));
        parts.extend(self.gate.cause.iter().map(|cause| format!("**Cause:** {}", explain(cause, &code))));
        parts.push(format!("**{}:** {}", self.verdict(), prose(&self.gate.reason)));
        for (headings, rows) in self.tables() {
            let titles = headings.iter().map(|heading| heading.trim_start_matches('>').to_owned());
            let alignments =
                headings.iter().map(|heading| if heading.starts_with('>') { "--:" } else { "---" }.to_owned());
            let mut lines = vec![line(titles.collect()), line(alignments.collect())];
            for Row { mut cells, has_failed } in rows {
                if has_failed {
                    cells[0] = format!("**{}**", cells[0]);
                }
                let last = cells.len() - 1;
                cells[last] = code(&cells[last]);
                lines.push(line(cells));
            }
            parts.push(lines.join("\n"));
        }
        parts.extend(self.remarks().iter().map(|remark| prose(remark)));
        let comparison = self.comparison_url.iter().map(|url| format!("[The comparison](<{url}>)"));
        let session = self.session_url.iter().map(|url| format!("[The session in Tracedock](<{url}>)"));
        parts.extend(comparison.chain(session).reduce(|first, second| format!("{first} · {second}")));
        parts.join("\n\n")
    }

    fn verdict(&self) -> &str {
        match self.gate.verdict {
            Verdict::Pass => "Pass",
            Verdict::Regression => "Regression",
            Verdict::CannotTell => "Cannot tell",
        }
    }

    /// The tables that have rows, each with its headings.
    fn tables(&self) -> impl Iterator<Item = (&[&str], Vec<Row>)> {
        let budgets: Vec<_> = self.gate.budgets.iter().map(budget_row).collect();
        let items = self.gate.items.iter().take(self.limit).map(item_row).collect();
        [(BUDGET_HEADINGS, budgets), (ITEM_HEADINGS, items)].into_iter().filter(|(_, rows)| !rows.is_empty())
    }

    /// Notes on the rows that are left out, and on why budgets were not judged unless the verdict's reason says so.
    fn remarks(&self) -> Vec<String> {
        let Gate { items, budgets, next_cursor, reason: conclusion, .. } = &self.gate;
        let more = match items.len().saturating_sub(self.limit) {
            more if next_cursor.is_some() => {
                Some(format!("and over {more} more, too many for one reply; choose among them with --span"))
            }
            0 => None,
            more => Some(format!("and {more} more; raise --limit to see them")),
        };
        let unjudged = budgets.iter().filter_map(|item| Some((&item.budget, item.reason.as_ref()?)));
        let unsaid = unjudged.filter(|(_, reason)| !conclusion.contains(*reason));
        more.into_iter()
            .chain(unsaid.map(|(budget, reason)| format!("The budget {budget:?} cannot be judged: {reason}")))
            .collect()
    }
}

fn budget_row(item: &BudgetItem) -> Row {
    let value = match (item.value, item.unit.as_deref().unwrap_or_default()) {
        (None, _) => UNKNOWN.to_owned(),
        (Some(value), "percent") => format!("{value:.1}%"),
        (Some(value), unit @ ("ns" | "bytes" | "count")) => print::quantity(value, unit),
        // A counter's limit may have any size, so the digits that decide must show.
        (Some(value), unit) => format!("{} {}", value as f32, print::plain(unit)).trim_end().to_owned(),
    };
    Row {
        cells: vec![text(item.verdict), value, item.budget.clone()],
        has_failed: item.verdict == BudgetVerdict::Broken,
    }
}

fn item_row(item: &GateItem) -> Row {
    let is_counted = !matches!(item.kind, Subject::Pool | Subject::Counter | Subject::Session);
    let cells = vec![
        text(item.verdict),
        item.stat.to_string(),
        amount(item.base, &item.unit),
        amount(item.head, &item.unit),
        signed_percent(item.change),
        signed_percent(item.allowed),
        if is_counted { print::count(item.count) } else { UNKNOWN.to_owned() },
        item.name.clone(),
    ];
    Row { cells, has_failed: item.verdict.fails() }
}

/// Describes the cause in a sentence. `quote` makes the user's text safe for the output format.
fn explain(Cause { item, added, is_per_frame, is_own }: &Cause, quote: &dyn Fn(&str) -> String) -> String {
    let name = quote(&item.name) + &item.file.iter().map(|file| format!(" in {}", quote(file))).collect::<String>();
    let [base, head, added] = [item.base, item.head, Some(*added)].map(|value| amount(value, &item.unit));
    let name = if item.kind == Subject::Session { "The work".to_owned() } else { name };
    let what = match (item.stat, item.kind) {
        _ if item.verdict == NameVerdict::Unfinished => return format!("{name} never ended. It had run for {head}."),
        (Stat::Peak, _) if item.base.is_none() => return format!("{name} is new, and peaks at {head}."),
        (Stat::Peak, _) => return format!("{name} peaks at {head}, up from {base}."),
        (Stat::Leak, _) => return format!("{name} leaks {head}, up from {base}."),
        _ if item.base.is_none() => "is new".to_owned(),
        (Stat::MEDIAN, _) => format!("typically takes {head}, up from {base}"),
        (Stat::Percentile(percent), _) => {
            format!("has hitches: {:.1}% take {head} or more, up from {base}", 100.0 - percent)
        }
        (Stat::Own, _) => format!("itself costs {head}, up from {base}"),
        _ => format!("costs {head} in all, up from {base}"),
    };
    let whole = if *is_per_frame { "each frame" } else { "the run" };
    let place = match (is_own, item.kind) {
        (true, Subject::Frame) => ", outside every span",
        (true, _) => "",
        (false, Subject::Session) => ", spread over many names",
        (false, _) => ", spread over what runs within it",
    };
    format!("{name} {what}. That adds about {added} to {whole}{place}.")
}

/// Replaces Markdown's and HTML's special characters with character references, which always render as text.
fn escaped(text: &str) -> String {
    let escape = |c: char| if r"\`*_~[]<>&|$".contains(c) { format!("&#{};", u32::from(c)) } else { c.to_string() };
    print::plain(text).chars().map(escape).collect()
}

/// Makes a sentence that may quote the user's text safe for Markdown.
fn prose(text: &str) -> String {
    if text.contains(['@', '#']) { code(text) } else { escaped(text) }
}

/// Formats a name as code, where `@name` and `#1` notify nobody. Backticks read best unrendered, but cannot hold every
/// name.
fn code(name: &str) -> String {
    let plain = print::plain(name);
    if plain.is_empty() || plain.contains(['`', '|', '\\', '<']) {
        format!("<code>{}</code>", escaped(name))
    } else {
        format!("`{plain}`")
    }
}
