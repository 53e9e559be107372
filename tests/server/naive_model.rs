//! Statistics, `top`, flame graphs and comparisons against a model that looks at one nanosecond at a time.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::across::id;
use crate::harness::{Api, Database, Random, Server};

const END_NS: i64 = 120;

/// A name and a file.
type Function = (&'static str, &'static str);

struct Span {
    track: usize,
    /// Root first, with itself.
    stack: Vec<Function>,
    /// The indexes of the spans that it lies in.
    ancestors: Vec<usize>,
    start_ns: i64,
    end_ns: i64,
    is_open: bool,
}

impl Span {
    fn name(&self) -> &'static str {
        self.stack.last().unwrap().0
    }
}

struct Run {
    spans: Vec<Span>,
    path: String,
    is_live: bool,
}

/// Fills a stretch of a track with spans. Only the last of them, within open ones, may be open.
fn fill(random: &mut Random, spans: &mut Vec<Span>, track: usize, parent: Option<usize>) {
    let (mut time_ns, limit_ns) = parent.map_or((0, END_NS), |parent| (spans[parent].start_ns, spans[parent].end_ns));
    let may_stay_open = parent.is_none_or(|parent| spans[parent].is_open);
    let ancestors: Vec<_> =
        parent.iter().flat_map(|&parent| [&spans[parent].ancestors[..], &[parent]].concat()).collect();
    while ancestors.len() < 5 {
        let start_ns = time_ns + 1 + random.below(6) as i64;
        if start_ns >= limit_ns {
            break;
        }
        let is_open = may_stay_open && random.below(7) == 0;
        time_ns =
            if is_open { END_NS } else { limit_ns.min(start_ns + 1 + random.below(60 >> ancestors.len()) as i64) };
        let mut stack = parent.map(|parent| spans[parent].stack.clone()).unwrap_or_default();
        stack.push((["a", "b", "c"][random.below(3)], ["x.py", "y.py"][random.below(2)]));
        spans.push(Span { track, stack, ancestors: ancestors.clone(), start_ns, end_ns: time_ns, is_open });
        if random.below(4) > 0 {
            fill(random, spans, track, Some(spans.len() - 1));
        }
    }
}

impl Run {
    fn record(random: &mut Random, api: &Api) -> Self {
        let mut spans = Vec::new();
        (0..1 + random.below(2)).for_each(|track| fill(random, &mut spans, track, None));
        let knows_nesting = random.below(2) == 0;
        let is_live = random.below(3) == 0;
        let run = Self { spans, path: api.create(json!({})), is_live };
        let describe = |index: usize| {
            let span = &run.spans[index];
            let (name, file) = span.stack.last().unwrap();
            let mut row = json!({"name": name, "file": file, "line": 1 + index % 2, "track": span.track.to_string(), "start_ns": span.start_ns});
            row[if span.is_open { "open" } else { "duration_ns" }] =
                if span.is_open { json!(true) } else { json!(span.end_ns - span.start_ns) };
            if knows_nesting {
                row["depth"] = json!(span.ancestors.len());
                row["self_ns"] = json!((!span.is_open).then(|| run.self_ns(index)));
            }
            row
        };
        let mut rows: Vec<_> = (0..run.spans.len()).map(describe).collect();
        random.shuffle(&mut rows);
        let later = rows.split_off(rows.len() / 2);
        api.put_batch(
            &run.path,
            0,
            json!({"spans": rows, "messages": [{"text": "end", "time_ns": END_NS}]}).to_string(),
        );
        api.put_batch(&run.path, 1, json!({"spans": later}).to_string());
        if !is_live {
            api.finish(&run.path, 2);
        }
        run
    }

    fn self_ns(&self, index: usize) -> i64 {
        let children = self.spans.iter().filter(|child| child.ancestors.last() == Some(&index));
        self.spans[index].end_ns
            - self.spans[index].start_ns
            - children.map(|child| child.end_ns - child.start_ns).sum::<i64>()
    }

    /// What each track was doing in each nanosecond of the range.
    fn stacks(&self, (from_ns, to_ns): (i64, i64)) -> Vec<Vec<Function>> {
        let at = |(track, time_ns)| {
            let running =
                self.spans.iter().filter(|span| span.track == track && (span.start_ns..span.end_ns).contains(&time_ns));
            running.max_by_key(|span| span.stack.len()).map(|span| span.stack.clone())
        };
        (0..2).flat_map(|track| (from_ns..to_ns).map(move |time_ns| (track, time_ns))).filter_map(at).collect()
    }

    /// For each name the count of ended spans, the total, the inclusive time, and whether a span is open.
    fn sums(&self, (from_ns, to_ns): (i64, i64), with_open: bool) -> BTreeMap<&'static str, (i64, i64, i64, bool)> {
        let counts = |span: &Span| (from_ns..to_ns).contains(&span.start_ns) && (with_open || !span.is_open);
        let mut sums = BTreeMap::<_, (i64, i64, i64, bool)>::new();
        for span in self.spans.iter().filter(|span| counts(span)) {
            let mut ancestors = span.ancestors.iter().map(|&index| &self.spans[index]);
            let is_outermost = !ancestors.any(|outer| counts(outer) && outer.name() == span.name());
            let sum = sums.entry(span.name()).or_default();
            sum.0 += i64::from(!span.is_open);
            sum.1 += span.end_ns - span.start_ns;
            sum.2 += if is_outermost { span.end_ns - span.start_ns } else { 0 };
            sum.3 |= span.is_open;
        }
        sums
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Each function's self and total.
fn top(stacks: &[Vec<Function>]) -> BTreeMap<(&str, &str), [i64; 2]> {
    let mut costs = BTreeMap::<_, [i64; 2]>::new();
    for stack in stacks {
        costs.entry(*stack.last().unwrap()).or_default()[0] += 1;
        stack
            .iter()
            .collect::<BTreeSet<_>>()
            .into_iter()
            .for_each(|function| costs.entry(*function).or_default()[1] += 1);
    }
    costs
}

/// Each call's self and total.
fn tree(stacks: &[Vec<Function>], is_inverted: bool) -> BTreeMap<Vec<(&str, &str)>, [i64; 2]> {
    let mut calls = BTreeMap::<_, [i64; 2]>::new();
    for mut stack in stacks.iter().cloned() {
        if is_inverted {
            stack.reverse();
        }
        calls.entry(stack[..if is_inverted { 1 } else { stack.len() }].to_vec()).or_default()[0] += 1;
        (1..=stack.len()).for_each(|depth| calls.entry(stack[..depth].to_vec()).or_default()[1] += 1);
    }
    calls
}

/// The calls of a flame graph that have these two fields, but for those with no cost.
fn calls<'a>(graph: &'a Value, fields: [&str; 2]) -> BTreeMap<Vec<(&'a str, &'a str)>, [i64; 2]> {
    let mut calls = BTreeMap::new();
    let mut stack = Vec::new();
    for item in graph["items"].as_array().unwrap()[1..].iter().filter(|item| item["folded"] == false) {
        stack.truncate(item["depth"].as_u64().unwrap() as usize - 1);
        stack.push((text(&item["name"]), text(&item["file"])));
        assert!(calls.insert(stack.clone(), fields.map(|field| item[field].as_i64().unwrap())).is_none());
    }
    calls.retain(|_, costs| *costs != [0, 0]);
    calls
}

fn costs<'a>(items: &'a [Value], fields: [&str; 2]) -> BTreeMap<(&'a str, &'a str), [i64; 2]> {
    let cost = |item: &'a Value| {
        ((text(&item["name"]), text(&item["file"])), fields.map(|field| item[field].as_i64().unwrap_or(0)))
    };
    items.iter().map(cost).filter(|(_, costs)| *costs != [0, 0]).collect()
}

fn check_session(api: &Api, run: &Run, range: (i64, i64), query: &str, max_nodes: usize) {
    let context = format!("{} {query}", run.path);
    let stats = api.items(&format!("{}/stats?{query}", run.path));
    let row = |item: &Value| ["count", "total_ns", "inclusive_ns"].map(|field| item[field].as_i64().unwrap());
    let got: BTreeMap<_, _> = stats.iter().map(|item| (text(&item["name"]), row(item))).collect();
    let expected = run.sums(range, false).into_iter().map(|(name, sum)| (name, [sum.0, sum.1, sum.2]));
    assert_eq!(got, expected.collect(), "{context}");

    let stacks = run.stacks(range);
    assert_eq!(costs(&api.items(&format!("{}/top?{query}", run.path)), ["self", "total"]), top(&stacks), "{context}");
    for is_inverted in [false, true] {
        let path = format!("{}/flamegraph?{query}&invert={is_inverted}", run.path);
        let mut expected = tree(&stacks, is_inverted);
        assert_eq!(calls(&api.get(&path), ["self", "total"]), expected, "{context}");

        let folded = api.get(&format!("{path}&max_nodes={max_nodes}"));
        assert_eq!(folded["total"], stacks.len());
        let shown = calls(&folded, ["self", "total"]);
        shown.iter().for_each(|(stack, costs)| assert_eq!(expected.remove(stack), Some(*costs), "{context}"));
        assert!(shown.values().all(|shown| expected.values().all(|hidden| hidden[1] <= shown[1])), "{context}");
    }
}

fn check_parents(api: &Api, run: &Run, (from_ns, to_ns): (i64, i64)) {
    let condition = format!("session_id = '{}' AND start_ns >= {from_ns} AND start_ns < {to_ns}", id(&run.path));
    let rows = api.sql(&format!("SELECT track, start_ns, name, parent FROM spans WHERE {condition} ORDER BY 1, 2"));
    let spans = run.spans.iter().filter(|span| (from_ns..to_ns).contains(&span.start_ns));
    let parent = |span: &Span| span.ancestors.last().map(|&index| run.spans[index].name());
    let expected = spans.map(|span| json!([span.track.to_string(), span.start_ns, span.name(), parent(span)]));
    assert_eq!(rows, json!(expected.collect::<Vec<_>>()), "{condition}");
}

fn check_comparison(api: &Api, base: &Run, head: &Run, range: (i64, i64), query: &str) {
    let query = format!("base={}&head={}&{query}", id(&base.path), id(&head.path));
    let [base_sums, head_sums] = [base, head].map(|run| run.sums(range, true));
    let [base_open, head_open] = [base, head].map(|run| run.spans.iter().filter(|span| span.is_open).count());
    let is_cut_short = range.1 >= END_NS && head_open > if head.is_live { 0 } else { base_open };
    let items = api.items(&format!("compare?{query}"));
    assert_eq!(items.len(), base_sums.keys().chain(head_sums.keys()).collect::<BTreeSet<_>>().len(), "{query}");
    for item in &items {
        let [before, after] = [&base_sums, &head_sums].map(|sums| sums.get(text(&item["name"])));
        let status = match (before, after) {
            _ if before.iter().chain(&after).any(|sum| sum.3) => "unfinished",
            _ if is_cut_short && after.map(|sum| sum.0) < before.map(|sum| sum.0) => "unfinished",
            (None, _) => "appeared",
            (_, None) => "vanished",
            _ => "both",
        };
        let totals = [before, after].map(|sum| sum.map(|sum| sum.2));
        assert_eq!(
            json!([item["status"], item["base_total"], item["head_total"]]),
            json!([status, totals[0], totals[1]]),
            "{query}"
        );
        match (status, totals) {
            ("both", [Some(before), Some(after)]) => {
                assert_eq!(item["total_change"], (after - before) as f64 / before as f64)
            }
            _ => assert!(item["total_change"].as_f64().is_none_or(|change| change > 0.0), "{item}"),
        }
    }

    let functions = api.items(&format!("compare?{query}&metric=time"));
    let graph = api.get(&format!("compare/flamegraph?{query}"));
    for (run, fields) in [(base, ["base_self", "base_total"]), (head, ["head_self", "head_total"])] {
        let stacks = run.stacks(range);
        assert_eq!(costs(&functions, fields), top(&stacks), "{query}");
        assert_eq!(calls(&graph, fields), tree(&stacks, false), "{query}");
    }
}

/// On SQLite alone, since the database has no part in the arithmetic.
#[test]
fn answers_agree_with_a_naive_model_over_ranges_recursion_open_spans_and_equal_names() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let random = &mut Random(14);
    let mut base = Run::record(random, &server);
    for _ in 0..40 {
        let head = Run::record(random, &server);
        for round in 0..3 {
            let from_ns = random.below(END_NS as usize) as i64;
            let to_ns = from_ns + 1 + random.below(70) as i64;
            let (range, query) = if round == 0 {
                ((0, END_NS), String::new())
            } else {
                ((from_ns, to_ns), format!("from_ns={from_ns}&to_ns={to_ns}"))
            };
            check_session(&server, &head, range, &query, 2 + random.below(20));
            check_parents(&server, &head, range);
            check_comparison(&server, &base, &head, range, &query);
        }
        base = head;
    }
}
