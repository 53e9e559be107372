//! Call stacks: lists of addresses, and the functions that each address resolved to.

use tracedock_model::{Site, SiteId};
use tracedock_tracy::naming::{frame_name, known};

use super::payload::Result;
use super::state::{ENTRY_BYTES, Function, Reader};

const MAX_CRASH_FRAMES: usize = 256;

impl Reader<'_> {
    pub(super) fn read_stacks(&mut self) -> Result {
        for _ in 0..self.payload.u64()? {
            let frames = u64::from(self.payload.u16()?);
            self.stacks.lists.push(&self.payload.bytes(frames * 8)?)?;
        }
        for _ in 0..self.payload.u64()? {
            let id = self.payload.u64()?;
            let count = self.payload.u8()?;
            let mut image = self.payload.u24()?;
            self.payload.retain(ENTRY_BYTES + usize::from(count) * size_of::<Function>())?;
            let mut functions = Vec::with_capacity(count.into());
            for _ in 0..count {
                let name = self.payload.u24()?;
                let file = self.payload.u24()?;
                let line = self.payload.u32()?;
                let _symbol = self.payload.u64()?;
                functions.push(Function { name, file, line, image: std::mem::take(&mut image) });
            }
            self.stacks.functions.insert(id, functions);
        }
        Ok(())
    }

    /// Stacks are numbered from 1. Stack 0 is empty, and so is one that is missing from a truncated file.
    fn frame_ids(&mut self, number: u32) -> Result<Vec<u64>> {
        let Some(position) = number.checked_sub(1) else { return Ok(Vec::new()) };
        let bytes = self.stacks.lists.get(position.into())?.unwrap_or_default();
        self.payload.count_inflated(bytes.len())?;
        Ok(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
    }

    pub(super) fn stack(&mut self, number: u32) -> Result<Vec<SiteId>> {
        self.frame_ids(number)?.into_iter().map(|id| self.frame_site(id)).collect()
    }

    /// The innermost frames of a stack, with every inlined function spelled out.
    pub(super) fn crash_frames(&mut self, number: u32) -> Result<Vec<Site>> {
        let mut frames = Vec::new();
        for id in self.frame_ids(number)?.into_iter().take(MAX_CRASH_FRAMES) {
            frames.extend(self.describe_frame(id)?);
            frames.truncate(MAX_CRASH_FRAMES);
        }
        Ok(frames)
    }

    fn frame_site(&mut self, id: u64) -> Result<SiteId> {
        if let Some(&site) = self.stacks.sites.get(&id) {
            return Ok(site);
        }
        self.payload.retain(ENTRY_BYTES)?;
        let recorder = self.recorder;
        let link = |inlined_into, site| Some(recorder.site(&Site { inlined_into, ..site }));
        let site = self.describe_frame(id)?.into_iter().rev().fold(None, link).expect("a frame has a function");
        self.stacks.sites.insert(id, site);
        Ok(site)
    }

    /// Returns a frame's functions, inlined ones first. An unresolved frame is one function, named by its address.
    fn describe_frame(&mut self, id: u64) -> Result<Vec<Site>> {
        let functions = self.stacks.functions.get(&id).filter(|functions| !functions.is_empty());
        let mut sites = Vec::new();
        for Function { name, file, line, image } in functions.cloned().unwrap_or_else(|| vec![Function::default()]) {
            let [name, file, image] =
                [name, file, image].map(|index| self.text_by_index(index).map(Option::unwrap_or_default));
            // An id is the low 62 bits of an address, whose top bits repeat the ones below.
            let name = frame_name(&name?, ((id << 2) as i64 >> 2) as u64);
            let mut site = Site::at(name, known(&file?).unwrap_or_default(), line);
            if let Some(image) = known(&image?) {
                site.attributes.push("image", image);
            }
            sites.push(site);
        }
        Ok(sites)
    }
}
