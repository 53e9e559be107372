//! Call stacks, with a made-up address for each frame and a symbol for each function.

use std::io;

use foldhash::HashMap;
use tracedock_model::{Catalog, Site, SiteId};

use super::out::Out;
use super::strings::{CACHE_BYTES, MAX_INDEX, Strings};
use crate::tracy_file::scratch::ScratchBuffer;

/// A symbol's address is this plus the index of its name. A frame's is its position plus 1.
const FIRST_SYMBOL: u64 = 1 << 32;

#[derive(Default)]
pub struct Stacks {
    entries: ScratchBuffer,
    count: u32,
    /// How many stacks were too deep, or came when the table was full.
    pub left_out: u64,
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

impl Stacks {
    /// The number of a stack that is not empty, or 0 if the file cannot hold it.
    pub fn number(&mut self, sites: &[SiteId], catalog: &Catalog, strings: &mut Strings) -> io::Result<u32> {
        if let Some(&number) = self.recent.get(sites) {
            return Ok(number);
        }
        let mut addresses = Vec::new();
        for id in catalog.frames(sites) {
            let address =
                self.addresses.get(&id).copied().map_or_else(|| self.add_frame(catalog.site(id), strings), Ok)?;
            self.addresses.insert(id, address);
            addresses.push(address);
        }
        let number = self.add_stack(&addresses)?;
        if self.recent_bytes > CACHE_BYTES {
            self.recent.clear();
            self.recent_bytes = 0;
        }
        self.recent_bytes += size_of_val(sites) + 64;
        self.recent.insert(sites.to_vec(), number);
        Ok(number)
    }

    /// Numbers a stack whose frames are not in the catalog, as those of a crash are not.
    pub fn add_sites(&mut self, sites: &[Site], strings: &mut Strings) -> io::Result<u32> {
        let addresses = sites.iter().map(|site| self.add_frame(site, strings)).collect::<io::Result<Vec<_>>>()?;
        if addresses.is_empty() { Ok(0) } else { self.add_stack(&addresses) }
    }

    fn add_frame(&mut self, site: &Site, strings: &mut Strings) -> io::Result<u64> {
        self.blank = strings.index("")?;
        self.frames.push(Frame { name: strings.index(&site.name)?, file: strings.index(&site.file)?, line: site.line });
        Ok(self.frames.len() as u64)
    }

    fn add_stack(&mut self, addresses: &[u64]) -> io::Result<u32> {
        let Some(length) = u16::try_from(addresses.len()).ok().filter(|_| self.count < MAX_INDEX) else {
            self.left_out += 1;
            return Ok(0);
        };
        self.entries.append(&length.to_le_bytes())?;
        addresses.iter().try_for_each(|address| self.entries.append(&address.to_le_bytes()))?;
        self.count += 1;
        Ok(self.count)
    }

    pub fn write(&mut self, out: &mut Out) -> io::Result<()> {
        out.u64(self.count.into()).copy_from(&mut self.entries)?;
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
