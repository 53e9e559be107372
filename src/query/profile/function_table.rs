//! The names and the functions of several sessions, numbered so that each has one number in all of them.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use tracedock_analysis::pair_moved_files;
use tracedock_model::{Function, FunctionId};

use crate::error::Result;
use crate::query::engine::{Account, Held, View};

/// About what a function takes: its entry, its place in the index, and the spare room of both.
const FUNCTION_BYTES: usize = 48;
/// About what a name takes beside its text: its entry, its place in the index, and the allocator's share.
const NAME_BYTES: usize = 56;

pub struct FunctionTable {
    names: NameTable,
    files: NameTable,
    /// The indexes of each function's name and file.
    functions: IndexSet<(u32, u32), RandomState>,
    held: Held,
}

impl FunctionTable {
    pub fn new(memory: &Arc<Account>) -> Result<Self> {
        let names = NameTable::new(memory)?;
        Ok(Self { names, files: NameTable::new(memory)?, functions: IndexSet::default(), held: memory.hold(0)? })
    }

    /// The function's file has the path that it had in the first session.
    pub fn get(&self, id: FunctionId) -> Function<'_> {
        let (name, file) = self.functions[id.0 as usize];
        Function { name: self.names.name(name as usize), file: self.files.name(file as usize) }
    }

    /// The function of each site, as `adjust` makes it. The list is indexed by site id.
    pub fn number_sites<'a>(
        &mut self,
        view: &'a View,
        adjust: fn(Function<'a>) -> Function<'a>,
    ) -> Result<Vec<FunctionId>> {
        let _list = view.memory.hold(view.catalog().sites().len() * size_of::<Function>())?;
        self.number(&view.catalog().sites().map(|(_, site)| adjust(Function::at(site))).collect::<Vec<_>>())
    }

    /// Numbers all the functions of one session, which may have been built in another folder than those before it.
    pub fn number(&mut self, functions: &[Function]) -> Result<Vec<FunctionId>> {
        let own_files: BTreeSet<_> = functions.iter().map(|function| function.file).collect();
        let moves = pair_moved_files(&own_files, &self.files.names.iter().map(|file| &**file).collect()).into_iter();
        let moved: HashMap<_, _> = moves
            .filter_map(|(new, known)| Some((*own_files.get(new)?, self.files.names.get_index_of(known)?)))
            .collect();
        let number = |function: &Function| {
            let name = self.names.insert(function.name)?;
            let file = moved.get(function.file).map_or_else(|| self.files.insert(function.file), |file| Ok(*file))?;
            let (index, is_new) = self.functions.insert_full((name as u32, file as u32));
            if is_new {
                self.held.add(FUNCTION_BYTES)?;
            }
            Ok(FunctionId(index as u32))
        };
        functions.iter().map(number).collect()
    }
}

/// Names that outlive the sessions they came from, numbered in the order that they were met.
pub struct NameTable {
    names: IndexSet<Box<str>, RandomState>,
    held: Held,
}

impl NameTable {
    pub fn new(memory: &Arc<Account>) -> Result<Self> {
        Ok(Self { names: IndexSet::default(), held: memory.hold(0)? })
    }

    pub fn name(&self, index: usize) -> &str {
        &self.names[index]
    }

    /// Returns the name's index. A new name is charged to the query.
    pub fn insert(&mut self, name: &str) -> Result<usize> {
        if let Some(index) = self.names.get_index_of(name) {
            return Ok(index);
        }
        self.held.add(NAME_BYTES + name.len())?;
        Ok(self.names.insert_full(name.into()).0)
    }
}
