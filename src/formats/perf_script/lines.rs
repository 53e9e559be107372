//! The lines that `perf script` prints (`tools/perf/builtin-script.c` in Linux). `-F` can leave out any column.

use crate::formats::decimal;

/// The letters that may follow an event's name (`man perf-list`, "Event modifiers").
const MODIFIERS: &str = "ukhIGHpPSDWebR";
/// Terms that say how an event is sampled, as opposed to which event it is.
const SAMPLING_TERMS: [&str; 10] = [
    "period",
    "freq",
    "time",
    "call-graph",
    "stack-size",
    "max-stack",
    "inherit",
    "no-inherit",
    "overwrite",
    "no-overwrite",
];

/// `comm [pid/]tid [cpu] seconds.fraction: period event: rest`
#[derive(Debug, Default, PartialEq)]
pub struct Header<'a> {
    pub comm: &'a str,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub cpu: Option<u32>,
    pub time_ns: Option<i64>,
    pub period: Option<i64>,
    /// With its modifiers and terms.
    pub event: Option<&'a str>,
    /// The only frame of a sample without a call graph, a tracepoint's fields, or a record that is no sample.
    pub rest: &'a str,
}

impl<'a> Header<'a> {
    /// A command's name may hold spaces, digits and colons, so the line is read outwards from its time.
    pub fn parse(line: &'a str) -> Option<Self> {
        let timed = colons(line).find_map(|(before, after)| {
            let (before, time) = last_word(before);
            Some((before, parse_time(time)?, after))
        });
        let Some((before, time_ns, after)) = timed else { return Self::parse_untimed(line) };
        let mut header = Self { time_ns: Some(time_ns), rest: after.trim(), ..Self::of_task(before) };

        let (word, after_word) = first_word(header.rest);
        // A number that is followed by a symbol is an address.
        if let Ok(period) = word.parse()
            && (after_word.is_empty()
                || first_word(after_word).0.ends_with(':')
                || is_address(first_word(after_word).0))
        {
            (header.period, header.rest) = (Some(period), after_word);
        }
        let (word, after_word) = first_word(header.rest);
        if let Some(event) = word.strip_suffix(':').filter(|event| !event.starts_with("PERF_RECORD_")) {
            (header.event, header.rest) = (Some(event), after_word);
        }
        Some(header)
    }

    fn parse_untimed(line: &'a str) -> Option<Self> {
        colons(line).find_map(|(before, after)| {
            let (before, event) = last_word(before);
            let (before_period, period) = last_word(before);
            let header = match (Self::of_task(before_period), period.parse()) {
                (task, Ok(period)) if task.tid.is_some() => Self { period: Some(period), ..task },
                _ => Self::of_task(before),
            };
            header.tid.map(|_| Self { event: Some(event), rest: after.trim(), ..header })
        })
    }

    fn of_task(mut columns: &'a str) -> Self {
        let mut header = Self::default();
        let (before, word) = last_word(columns);
        if let Some(cpu) = word.strip_prefix('[').and_then(|word| word.strip_suffix(']'))
            && let Ok(cpu) = cpu.parse::<i32>()
        {
            (header.cpu, columns) = (cpu.try_into().ok(), before);
        }
        let (before, word) = last_word(columns);
        let (pid, tid) = word.split_once('/').map_or((None, word), |(pid, tid)| (Some(pid), tid));
        if let (Ok(pid), Ok(tid)) = (pid.map(str::parse).transpose(), tid.parse()) {
            (header.pid, header.tid, columns) = (pid, Some(tid), before);
        }
        Self { comm: columns.trim(), ..header }
    }
}

/// Splits the line at each of the first few colons that end a word.
fn colons(line: &str) -> impl Iterator<Item = (&str, &str)> {
    // A command's name has at most 15 characters.
    const MAX_COLONS: usize = 10;
    let splits = line.match_indices(':').map(|(index, _)| (&line[..index], &line[index + 1..]));
    splits.filter(|(_, after)| after.is_empty() || after.starts_with(' ')).take(MAX_COLONS)
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    text.split_once(' ').map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

fn last_word(text: &str) -> (&str, &str) {
    let text = text.trim_end();
    text.rsplit_once(' ').unwrap_or(("", text))
}

/// Seconds with six decimals, or nine with `--ns`.
fn parse_time(text: &str) -> Option<i64> {
    let (_, fraction) = text.split_once('.')?;
    decimal::scaled(text, decimal::SECONDS).filter(|_| matches!(fraction.len(), 6 | 9))
}

fn is_address(word: &str) -> bool {
    (1..=16).contains(&word.len()) && word.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// `address symbol+offset (binary)`
#[derive(Debug, PartialEq)]
pub struct Frame<'a> {
    pub symbol: &'a str,
    pub binary: Option<&'a str>,
}

impl<'a> Frame<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let (address, rest) = first_word(line.trim_end());
        let (symbol, binary) = is_address(address).then(|| split_binary(rest))?;
        let symbol = symbol.rsplit_once("+0x").filter(|(_, offset)| is_address(offset)).map_or(symbol, |split| split.0);
        Some(Self { symbol: if symbol.is_empty() { address } else { symbol }, binary })
    }
}

/// Symbols hold brackets, and so does `(/tmp/a.out (deleted))`. The binary is the last group, after a space.
fn split_binary(text: &str) -> (&str, Option<&str>) {
    let Some(inside) = text.strip_suffix(')') else { return (text, None) };
    let mut depth = 1usize;
    for (index, bracket) in inside.rmatch_indices(['(', ')']) {
        depth = if bracket == ")" { depth + 1 } else { depth - 1 };
        if depth == 0 {
            let symbol = &inside[..index];
            let stands_apart = symbol.is_empty() || symbol.ends_with(' ');
            return if stands_apart { (symbol.trim_end(), Some(&inside[index + 1..])) } else { (text, None) };
        }
    }
    (text, None)
}

/// What `-F +srcline` prints under a frame: `file:line`, or `binary[address]` where there is no debug information.
pub fn parse_source_line(line: &str) -> Option<(&str, u32)> {
    let place = line.strip_prefix("  ")?.trim_end().trim_end_matches(" (inlined)");
    if place.starts_with(' ') {
        return None;
    }
    if place.ends_with(']') {
        return Some(("", 0));
    }
    let (file, line) = place.rsplit_once(':')?;
    Some((file, line.parse().ok()?))
}

/// An event's name without what only says how it was sampled: `cycles:ppp` and `cycles/period=50/u` are `cycles`.
pub fn event_name(event: &str) -> String {
    fn without_modifiers(name: &str) -> &str {
        let split = name.rsplit_once(':').filter(|(_, letters)| letters.chars().all(|one| MODIFIERS.contains(one)));
        split.map_or(name, |(name, _)| name)
    }
    let Some((name, terms)) = event.rsplit_once('/').and_then(|(event, _modifiers)| event.split_once('/')) else {
        return without_modifiers(event).to_owned();
    };
    let names_event = |term: &&str| !SAMPLING_TERMS.contains(&term.split('=').next().unwrap_or_default());
    match without_modifiers(terms).split(',').filter(names_event).collect::<Vec<_>>().join(",") {
        terms if terms.is_empty() => name.to_owned(),
        terms => format!("{name}/{terms}/"),
    }
}
