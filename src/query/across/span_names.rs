//! Which span names of several sessions mean the same thing.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::Reader;
use crate::error::Result;
use crate::model::{Function, FunctionId, Span};
use crate::query::View;
use crate::query::function_table::FunctionTable;

/// The wanted names among those of the session's ended spans and of `open`.
pub fn span_names<'a>(view: &'a View, open: &[Span], is_wanted: impl Fn(&str) -> bool) -> BTreeSet<&'a str> {
    let catalog = view.catalog();
    let ended = catalog.sites().zip(&view.summary().sites).filter(|(_, stats)| stats.count > 0);
    let sites = ended.map(|((_, site), _)| site).chain(open.iter().map(|span| catalog.site(span.site)));
    sites.map(|site| site.name.as_str()).filter(|name| is_wanted(name)).collect()
}

/// A name that holds a line, as VizTracer's do, is matched without it, unless only the line tells it from another.
pub struct SpanNames {
    functions: FunctionTable,
    /// The names that hold a line, as the first session spells them.
    spellings: HashMap<FunctionId, String>,
}

impl SpanNames {
    pub fn new(reader: &Reader) -> Result<Self> {
        Ok(Self { functions: FunctionTable::new(&reader.memory)?, spellings: HashMap::default() })
    }

    pub fn name(&self, id: FunctionId) -> &str {
        self.spellings.get(&id).map_or(self.functions.get(id).name, String::as_str)
    }

    /// Numbers the names of one session, which are all different.
    pub fn number(&mut self, view: &View, names: &[&str]) -> Result<Vec<FunctionId>> {
        let _lists = view.memory.hold(names.len() * 2 * size_of::<Function>())?;
        let mut uses = HashMap::<_, usize>::default();
        for function in names.iter().map(|name| Function::named(name)).filter(|function| !function.file.is_empty()) {
            *uses.entry(function).or_default() += 1;
        }
        let is_unique = |function: &Function| uses.get(function) == Some(&1);
        let key = |name| Some(Function::named(name)).filter(is_unique).unwrap_or(Function { name, file: "" });
        let ids = self.functions.number(&names.iter().copied().map(key).collect::<Vec<_>>())?;
        for (&id, name) in ids.iter().zip(names) {
            if self.name(id) != *name && !self.spellings.contains_key(&id) {
                self.spellings.insert(id, view.copy(name)?);
            }
        }
        Ok(ids)
    }
}
