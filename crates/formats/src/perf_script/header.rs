//! The line that starts a sample (`tools/perf/builtin-script.c` in Linux). `-F` can leave out any column.

use itertools::Itertools;

use super::frame::{Frame, first_word, is_surely_address, without_trailing_fields};
use crate::common::numbers::decimal;

/// How the name of a record that is no sample starts.
const RECORD: &str = "PERF_RECORD_";
/// The letters that may follow an event's name (`man perf-list`, "Event modifiers").
const MODIFIERS: &str = "ukhIGHpPSDWebR";
/// Terms that say how an event is sampled, as opposed to which event it is. A switch may have `no-` before it.
const SAMPLING_TERMS: [&str; 8] =
    ["period", "freq", "time", "call-graph", "stack-size", "max-stack", "inherit", "overwrite"];

/// `comm [pid/]tid [cpu] seconds.fraction: period event: rest`
#[derive(Debug, Default, PartialEq)]
pub struct Header<'a> {
    pub comm: &'a str,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub cpu: Option<u32>,
    pub time_ns: Option<i64>,
    pub period: Option<i64>,
    /// The event's name with its modifiers and terms.
    pub event: Option<&'a str>,
    /// The only frame of a sample without a call graph, or a tracepoint's fields.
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
        let (next_word, _) = first_word(after_word);
        // A number that is followed by a symbol is an address.
        if let Ok(period) = word.parse()
            && (next_word.is_empty() || next_word.ends_with(':') || is_surely_address(next_word))
        {
            header.period = Some(period);
            header.rest = after_word;
        }
        let (word, after_word) = first_word(header.rest);
        if let Some(event) = word.strip_suffix(':') {
            header.event = Some(event);
            header.rest = after_word;
        }
        Some(header)
    }

    fn parse_untimed(line: &'a str) -> Option<Self> {
        colons(without_trailing_fields(line)).find_map(|(before, after)| {
            let (before, event) = last_word(before);
            let header = Self::of_task_and_period(before);
            header.tid.map(|_| Self { event: Some(event), rest: after.trim(), ..header })
        })
    }

    /// Parses a header that has no time, and no thread id before an event. Any line parses in this way, so the caller
    /// must check that frames come with it.
    pub fn parse_bare(line: &'a str) -> Self {
        let (columns, rest) = line.split_at(Frame::position_in(line).unwrap_or(line.len()));
        let event = colons(columns).last().map(|(before, _)| last_word(before));
        let columns = event.map_or(columns, |(columns, _)| columns);
        Self { event: event.map(|(_, event)| event), rest, ..Self::of_task_and_period(columns) }
    }

    /// A command's name may end in a number, so the last number is a period only where something shows it to be.
    fn of_task_and_period(columns: &'a str) -> Self {
        /// The width that a period is padded to. A thread id is padded to less.
        const PERIOD_WIDTH: usize = 10;
        let columns = columns.trim_end();
        let (before, word) = last_word(columns);
        let task = Self::of_task(before);
        let is_padded = columns.len() - before.trim_end().len() >= PERIOD_WIDTH;
        let follows_task = task.cpu.is_some() || task.pid.is_some() || task.tid.is_some_and(|tid| tid >= 100);
        match word.parse() {
            Ok(period) if is_padded || follows_task => Self { period: Some(period), ..task },
            _ => Self::of_task(columns),
        }
    }

    fn of_task(columns: &'a str) -> Self {
        let mut header = Self::default();
        let mut columns = without_mode(without_time_of_day(columns));
        let (before, word) = last_word(columns);
        if let Some(cpu) = word.strip_prefix('[').and_then(|word| word.strip_suffix(']'))
            && let Ok(cpu) = cpu.parse::<i32>()
        {
            header.cpu = cpu.try_into().ok();
            columns = before;
        }
        let (before, word) = last_word(columns);
        let (pid, tid) = word.split_once('/').map_or((None, word), |(pid, tid)| (Some(pid), tid));
        if let (Ok(pid), Ok(tid)) = (pid.map(str::parse).transpose(), tid.parse()) {
            header.pid = pid;
            header.tid = Some(tid);
            columns = before;
        }
        Self { comm: columns.trim(), ..header }
    }
}

/// The text before the last word, and that word.
fn last_word(text: &str) -> (&str, &str) {
    let text = text.trim_end();
    text.rsplit_once(' ').unwrap_or(("", text))
}

/// Strips what `-F +tod` prints: `2026-12-31 10:36:23.359662`.
fn without_time_of_day(columns: &str) -> &str {
    let (before, time) = last_word(columns);
    let (before, date) = last_word(before);
    if time.contains(':') && date.parse::<jiff::civil::Date>().is_ok() { before } else { columns }
}

/// Strips what `-F +misc` prints after the thread or the CPU: letters such as `U` for user mode.
fn without_mode(columns: &str) -> &str {
    let (before, word) = last_word(columns);
    let follows_number = before.trim_end().ends_with(|last: char| last.is_ascii_digit() || last == ']');
    if follows_number && word.chars().all(|letter| "KUHGgMESp".contains(letter)) { before } else { columns }
}

/// Splits the line at each of the first few colons that end a word.
fn colons(line: &str) -> impl Iterator<Item = (&str, &str)> {
    // A command's name has at most 15 characters.
    const MAX_COLONS: usize = 10;
    let splits = line.match_indices(':').map(|(index, _)| (&line[..index], &line[index + 1..]));
    splits.filter(|(_, after)| after.is_empty() || after.starts_with(' ')).take(MAX_COLONS)
}

/// Parses seconds with six decimals, or nine with `--ns`. A locale may have made the point a comma.
fn parse_time(text: &str) -> Option<i64> {
    let (seconds, fraction) = text.split_once(['.', ',']).filter(|(_, fraction)| matches!(fraction.len(), 6 | 9))?;
    match text.contains(',') {
        true => decimal::scaled(format!("{seconds}.{fraction}"), decimal::SECONDS),
        false => decimal::scaled(text, decimal::SECONDS),
    }
}

/// The line from its record's name on, if it is a record that is no sample. Such a name stands where a sample has its
/// event. Anywhere else it is part of a symbol, a command or a tracepoint's fields.
pub fn record_in(line: &str) -> Option<&str> {
    line.match_indices(RECORD).take(2).map(|(index, _)| line.split_at(index)).find_map(|(before, record)| {
        let starts_word = before.is_empty() || before.ends_with([' ', '\t']);
        let is_in_place = match Header::parse(before) {
            Some(header) => header.period.is_none() && header.event.is_none() && header.rest.is_empty(),
            None => {
                let is_command = Header::parse(record).is_some_and(|header| header.time_ns.is_some());
                let (_, previous) = last_word(before);
                // A short decimal number is a thread's id.
                let follows_address =
                    is_surely_address(previous) && (previous.len() >= 8 || previous.parse::<u32>().is_err());
                let (name, after) = first_word(record);
                let is_symbol = follows_address || name.contains("+0x") || after.starts_with('(');
                !is_command && !is_symbol
            }
        };
        (starts_word && is_in_place).then_some(record)
    })
}

/// The wall-clock time at which the samples' clock read 0, from the line that `--header` prints after `perf record -k`:
/// `# reference time: 2026-12-31 10:36:23.294335 = 1798713383.294335 (TOD) = 355.785930085 (monotonic)`.
pub fn clock_zero(line: &str) -> Option<i64> {
    let mut readings = line.strip_prefix("# reference time: ")?.split(" = ").skip(1);
    let mut next_ns = || parse_time(first_word(readings.next()?).0);
    next_ns()?.checked_sub(next_ns()?)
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
    let is_sampling = |key: &str| SAMPLING_TERMS.contains(&key.trim_start_matches("no-"));
    let names_event = |term: &&str| !term.split('=').next().is_some_and(is_sampling);
    match without_modifiers(terms).split(',').filter(names_event).join(",") {
        terms if terms.is_empty() => name.to_owned(),
        terms => format!("{name}/{terms}/"),
    }
}
