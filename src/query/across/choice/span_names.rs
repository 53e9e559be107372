//! Which span names of several sessions mean the same thing.

use foldhash::HashMap;
use itertools::Itertools;
use tracedock_model::{FrameText, Function, FunctionId, Span};

use crate::error::Result;
use crate::query::engine::{Reader, View};
use crate::query::profile::{FunctionTable, NameTable};

/// The wanted names among those of the session's ended spans and of `open`, sorted and each once.
pub fn span_names<'a>(view: &'a View, open: &[Span], is_wanted: impl Fn(&str) -> bool) -> Vec<&'a str> {
    let catalog = view.catalog();
    let ended = catalog.sites().zip(&view.summary().sites).filter(|(_, stats)| stats.count > 0);
    let sites = ended.map(|((_, site), _)| site).chain(open.iter().map(|span| catalog.site(span.site)));
    sites.map(|site| site.name.as_str()).filter(|name| is_wanted(name)).sorted_unstable().dedup().collect()
}

/// Splits a span's name that holds a Python file and a line, as VizTracer's do. Other names of that shape, such as
/// `connect (db:5432)`, give `None`.
fn split(name: &str) -> Option<(Function<'_>, u32)> {
    let FrameText { name, file, line } = FrameText::split(name)?;
    (file.ends_with(".py") || file.starts_with('<')).then_some((Function { name, file }, line))
}

/// Whether two span names may mean the same thing, which they do not if they differ in more than a file and a line.
pub fn may_match(left: &str, right: &str) -> bool {
    left == right || split(left).zip(split(right)).is_some_and(|((left, _), (right, _))| left.name == right.name)
}

/// Whether two span names differ at most in their lines.
pub fn is_same_but_for_line(left: &str, right: &str) -> bool {
    left == right || split(left).zip(split(right)).is_some_and(|((left, _), (right, _))| left == right)
}

/// Numbers span names, so that one whose line has moved keeps its number.
pub struct SpanNames {
    names: NameTable,
    /// The functions of the names that hold a file and a line.
    functions: FunctionTable,
    /// For each of those functions, its lines in the first session that had it, in order, each with its name's number.
    lines: HashMap<FunctionId, Vec<(u32, FunctionId)>>,
}

impl SpanNames {
    pub fn new(reader: &Reader) -> Result<Self> {
        let names = NameTable::new(&reader.memory)?;
        Ok(Self { names, functions: FunctionTable::new(&reader.memory)?, lines: HashMap::default() })
    }

    /// The name as the first session spells it.
    pub fn name(&self, id: FunctionId) -> &str {
        self.names.name(id.0 as usize)
    }

    /// Numbers the names of one session. They must all be different.
    pub fn number(&mut self, names: &[&str]) -> Result<Vec<FunctionId>> {
        let place = |(index, name)| split(name).map(|(function, line)| ((line, index), function));
        let (places, functions): (Vec<_>, Vec<_>) = names.iter().copied().enumerate().filter_map(place).unzip();
        let mut by_function = self.functions.number(&functions)?.into_iter().zip(places).into_group_map();
        let mut matched = HashMap::default();
        for (function, places) in &mut by_function {
            places.sort_unstable();
            matched.extend(self.lines.get(function).into_iter().flat_map(|known| match_lines(places, known)));
        }
        let mut ids = Vec::with_capacity(names.len());
        for (index, name) in names.iter().enumerate() {
            let as_spelt = || self.names.insert(name).map(|index| FunctionId(index as u32));
            ids.push(matched.get(&index).copied().map_or_else(as_spelt, Ok)?);
        }
        for (function, places) in by_function {
            let lines = places.iter().map(|&(line, index)| (line, ids[index]));
            self.lines.entry(function).or_insert_with(|| lines.collect());
        }
        Ok(ids)
    }
}

/// A file may have several functions of one name, such as `__init__`. An edit keeps their order, so if there are as many as
/// before they match in that order. Otherwise only those on the same line do.
fn match_lines(places: &[(u32, usize)], known: &[(u32, FunctionId)]) -> Vec<(usize, FunctionId)> {
    let on_same_line = |line: u32| known.binary_search_by_key(&line, |(line, _)| *line).ok();
    let partner = |(order, &(line, index)): (usize, &(u32, usize))| {
        let order = if places.len() == known.len() { order } else { on_same_line(line)? };
        Some((index, known[order].1))
    };
    places.iter().enumerate().filter_map(partner).collect()
}
