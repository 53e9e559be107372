//! From the tables of stacks, frames, functions and strings to stacks of sites.

use tracedock_model::{Definition, Site, SiteId};

use super::locations::Locations;
use super::meta::{Library, Meta};
use super::symbols::Symbols;
use super::table::Table;
use super::trouble::{Fault, Trouble};
use crate::common::events::stack_tree::{self, Node};
use crate::common::json::{self, Json, Retained};
use crate::{Input, Recorder};

// The bits of the `flags` columns.
const FRAME_HAS_ADDRESS: usize = 2;
const FRAME_HAS_CATEGORY: usize = 4;
const FRAME_HAS_LINE: usize = 16;
const FUNCTION_HAS_RESOURCE: usize = 4;
const FUNCTION_HAS_SOURCE: usize = 8;
const FUNCTION_HAS_LINE: usize = 16;

/// The tables of one thread, or those that all share.
pub struct Tables {
    strings: Option<Vec<String>>,
    stacks: Table,
    frames: Table,
    functions: Table,
    resources: Table,
    sources: Table,
    retained: Retained,
}

impl Tables {
    pub fn new(recorder: &Recorder) -> Self {
        Self {
            strings: None,
            stacks: Table::new(recorder),
            frames: Table::new(recorder),
            functions: Table::new(recorder),
            resources: Table::new(recorder),
            sources: Table::new(recorder),
            retained: Retained::new(recorder),
        }
    }

    /// Takes the value of any key, and keeps it if it is one of the tables.
    pub fn parse_member(&mut self, json: &mut Json, key: &str) -> json::Result<()> {
        match key {
            "stringArray" | "stringTable" => {
                let strings = self.strings.insert(Vec::new());
                json.each_element(|json| json.scalar().map(|text| strings.push(self.retained.copy(text.unwrap_or("")))))
            }
            "stackTable" => self.stacks.parse(json),
            "frameTable" => self.frames.parse(json),
            "funcTable" => self.functions.parse(json),
            "resourceTable" => self.resources.parse(json),
            "sources" => self.sources.parse(json),
            _ => json.skip(),
        }
    }

    pub fn has_strings(&self) -> bool {
        self.strings.is_some()
    }

    pub fn has_stacks(&self) -> bool {
        self.stacks.rows > 0
    }
}

/// What a thread's events are read against.
pub struct Context<'a> {
    pub input: &'a Input,
    pub recorder: &'a Recorder,
    pub meta: &'a Meta,
    pub libraries: &'a [Library],
    pub shared: Option<&'a Tables>,
    pub symbols: &'a Symbols,
    pub trouble: &'a Trouble,
}

impl<'a> Context<'a> {
    /// A small file can name a long string many times, so each use counts as inflated bytes.
    pub fn string(&self, tables: &'a Tables, index: usize) -> Option<&'a str> {
        let text = tables.strings.as_ref().or_else(|| self.shared?.strings.as_ref())?.get(index)?;
        self.input.count_inflated(text.len() as u64).then_some(text)
    }

    fn processed_site(&self, tables: &'a Tables, frame: usize) -> Option<Site> {
        let Tables { frames, functions, resources, .. } = tables;
        let function = frames.column("func").index(frame)?;
        let name = self.string(tables, functions.column("name").index(function)?)?;
        let resource = functions.optional_index("resource", FUNCTION_HAS_RESOURCE, function);
        let category = self.meta.category(frames.optional_index("category", FRAME_HAS_CATEGORY, frame));

        // Version 70 moved the library from the resource to the frame.
        let library = frames.optional_index("lib", FRAME_HAS_ADDRESS, frame);
        let library = library.or_else(|| resources.column("lib").index(resource?));
        let library = library.and_then(|index| self.libraries.get(index));
        let address = frames.optional_index("address", FRAME_HAS_ADDRESS, frame).filter(|_| is_address(name));
        let symbol = library.zip(address).and_then(|(library, address)| self.symbols.find(library, address));
        let resource_name = || self.string(tables, resources.column("name").index(resource?)?);
        if let Some((name, file)) = symbol {
            return Some(Site { category, ..Site::at(name, file.or_else(resource_name).unwrap_or_default(), 0) });
        }

        // Version 58 moved the file's name to a table of sources.
        let source = functions.optional_index("source", FUNCTION_HAS_SOURCE, function);
        let file = source.zip(self.shared).and_then(|(source, shared)| shared.sources.column("filename").index(source));
        let file = file.or_else(|| functions.column("fileName").index(function));
        let file = file.and_then(|index| self.string(tables, index)).or_else(resource_name);
        let line = frames.optional_index("line", FRAME_HAS_LINE, frame);
        let line = line.or_else(|| functions.optional_index("lineNumber", FUNCTION_HAS_LINE, function));
        Some(Site { category, ..Site::at(name, file.unwrap_or_default(), line_number(line)) })
    }

    fn gecko_site(&self, tables: &'a Tables, frame: usize, locations: &mut Locations) -> Option<Site> {
        let index = tables.frames.column("location").index(frame)?;
        let location = self.string(tables, index)?;
        let mut site = match is_address(location) {
            true => Site::at(location, self.library_at(location).unwrap_or_default(), 0),
            false => locations.site(index, location),
        };
        site.line = tables.frames.column("line").index(frame).map_or(site.line, |line| line_number(Some(line)));
        site.category = self.meta.category(tables.frames.column("category").index(frame));
        Some(site)
    }

    fn library_at(&self, address: &str) -> Option<&str> {
        let address = Some(u64::from_str_radix(address.strip_prefix("0x")?, 16).ok()?);
        let before = self.libraries.partition_point(|library| library.start <= address);
        self.libraries[..before].last().filter(|library| address < library.end)?.name.as_deref()
    }

    fn frame_site(&self, tables: &'a Tables, frame: usize, locations: &mut Locations) -> Option<SiteId> {
        let site = match self.meta.is_gecko() {
            true => self.gecko_site(tables, frame, locations)?,
            false => self.processed_site(tables, frame)?,
        };
        if is_address(&site.name) && !self.meta.is_symbolicated {
            self.trouble.note(Fault::Address);
        }
        Some(self.site(&site))
    }

    /// Its texts count as inflated bytes, for the same reason as [`Self::string`].
    pub fn site(&self, site: &Site) -> SiteId {
        self.input.count_inflated(site.name_bytes() as u64);
        self.recorder.site(site)
    }
}

fn is_address(name: &str) -> bool {
    name.strip_prefix("0x").is_some_and(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

fn line_number(line: Option<usize>) -> u32 {
    line.and_then(|line| line.try_into().ok()).unwrap_or(0)
}

/// The tree of a stack table. Inlined calls are frames of their own in it.
pub struct Stacks {
    nodes: Vec<Node>,
    _retained: Retained,
}

impl Stacks {
    pub fn new(tables: &Tables, context: &Context) -> Self {
        let Context { recorder, trouble, .. } = context;
        let mut retained = Retained::new(recorder);
        if !retained.add(size_of::<Node>() * tables.stacks.rows + size_of::<Option<SiteId>>() * tables.frames.rows) {
            return Self { nodes: Vec::new(), _retained: retained };
        }
        let mut locations = Locations::new(recorder);
        let running = (0..tables.frames.rows).take_while(|_| recorder.stopped().is_none());
        let sites: Vec<_> = running.map(|frame| context.frame_site(tables, frame, &mut locations)).collect();
        let frames = tables.stacks.column("frame");
        let prefixes = tables.stacks.column("prefix");
        // Version 66 replaced the parent's index by the distance back to it, which is 0 for a root.
        let offsets = tables.stacks.column("prefixOffset");
        let node = |row: usize| {
            let parent = match offsets.index(row) {
                Some(0) => None,
                Some(offset) => trouble.need(row.checked_sub(offset), Fault::MissingFrame),
                None if prefixes.reaches(row) && prefixes.index(row).is_none() => None,
                // A parent comes before its children, so there can be no loop.
                None => trouble.need(prefixes.index(row).filter(|&parent| parent < row), Fault::MissingFrame),
            };
            let site = trouble.need(frames.index(row).and_then(|frame| *sites.get(frame)?), Fault::MissingFrame);
            Node { parent, site: site.or_else(|| Some(recorder.site(&Site::named(stack_tree::UNKNOWN)))) }
        };
        Self { nodes: (0..tables.stacks.rows).map(node).collect(), _retained: retained }
    }

    /// Leaf first. It is empty for no stack, for one that the table lacks, and once a limit has stopped the recording.
    pub fn stack(&self, index: Option<usize>, context: &Context) -> Vec<SiteId> {
        let Some(index) = index.filter(|_| context.recorder.stopped().is_none()) else { return Vec::new() };
        let node = context.trouble.need((index < self.nodes.len()).then_some(index), Fault::MissingFrame);
        node.and_then(|node| stack_tree::stack(&self.nodes, node, context.input)).unwrap_or_default()
    }
}
