//! Call stacks, with a made-up address for each frame and a symbol for each function.

use std::io;

use foldhash::HashMap;
use tracedock_model::{Site, SiteId};

use super::Tables;
use super::out::Out;
use super::tables::{CACHE_BYTES, MAX_INDEX};
use crate::tracy_file::scratch::Tape;

/// A symbol's address is this plus the index of its name. A frame's is its position plus 1.
const FIRST_SYMBOL: u64 = 1 << 32;

#[derive(Default)]
pub struct Stacks {
    entries: Tape,
    count: u32,
    recent: HashMap<Vec<SiteId>, u32>,
    recent_bytes: usize,
    frames: Vec<Frame>,
    addresses: HashMap<SiteId, u64>,
    /// The index of "", for the image that every frame and symbol must name.
    blank: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Frame {
    name: u32,
    file: u32,
    line: u32,
}

impl Tables<'_> {
    /// The stack's number, or 0 for none.
    pub(super) fn stack(&mut self, sites: &[SiteId]) -> io::Result<u32> {
        if sites.is_empty() {
            return Ok(0);
        }
        if let Some(&number) = self.stacks.recent.get(sites) {
            return Ok(number);
        }
        let catalog = self.catalog;
        let mut addresses = Vec::new();
        for id in catalog.frames(sites) {
            let address = match self.stacks.addresses.get(&id) {
                Some(&address) => address,
                None => self.add_frame(catalog.site(id))?,
            };
            self.stacks.addresses.insert(id, address);
            addresses.push(address);
        }
        let number = self.add_stack(&addresses)?;
        let stacks = &mut self.stacks;
        if stacks.recent_bytes > CACHE_BYTES {
            stacks.recent.clear();
            stacks.recent_bytes = 0;
        }
        stacks.recent_bytes += size_of_val(sites) + 64;
        stacks.recent.insert(sites.to_vec(), number);
        Ok(number)
    }

    pub(super) fn stack_of_sites(&mut self, sites: &[Site]) -> io::Result<u32> {
        let addresses = sites.iter().map(|site| self.add_frame(site)).collect::<io::Result<Vec<_>>>()?;
        if addresses.is_empty() { Ok(0) } else { self.add_stack(&addresses) }
    }

    fn add_frame(&mut self, site: &Site) -> io::Result<u64> {
        self.stacks.blank = self.strings.index("")?;
        let name = self.strings.index(&site.name)?;
        let file = self.strings.index(&site.file)?;
        self.stacks.frames.push(Frame { name, file, line: site.line });
        Ok(self.stacks.frames.len() as u64)
    }

    fn add_stack(&mut self, addresses: &[u64]) -> io::Result<u32> {
        let Some(length) = u16::try_from(addresses.len()).ok().filter(|_| self.stacks.count < MAX_INDEX) else {
            self.note("call stacks beyond Tracy's limits left out");
            return Ok(0);
        };
        self.stacks.entries.append(&length.to_le_bytes())?;
        addresses.iter().try_for_each(|address| self.stacks.entries.append(&address.to_le_bytes()))?;
        self.stacks.count += 1;
        Ok(self.stacks.count)
    }
}

impl Stacks {
    pub fn write(&mut self, out: &mut Out) -> io::Result<()> {
        out.u64(self.count.into()).tape(&mut self.entries)?;
        out.count(self.frames.len());
        (1..).zip(&self.frames).try_for_each(|(address, &Frame { name, file, line })| {
            out.u64(address).u8(1).u24(self.blank).u24(name).u24(file).u32(line);
            out.u64(FIRST_SYMBOL + u64::from(name)).send()
        })
    }

    /// The viewer's statistics of samples go by symbol.
    pub fn write_symbols(&self, out: &mut Out) -> io::Result<()> {
        let mut functions = self.frames.clone();
        functions.sort_unstable();
        functions.dedup_by_key(|frame| frame.name);
        out.count(functions.len()).u64(0).count(functions.len());
        functions.into_iter().try_for_each(|Frame { name, file, line }| {
            out.u64(FIRST_SYMBOL + u64::from(name)).u24(name).u24(file).u32(line).u24(self.blank);
            // Where it is called, that it is not inlined, and its size.
            out.u24(file).u32(line).u8(0).u24(0).send()
        })
    }
}
