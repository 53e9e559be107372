//! Skips the sections that a session has no place for, and reports how much they held.

use tracedock_model::DiagnosticCode;

use super::payload::Result;
use super::state::Reader;

impl Reader<'_> {
    pub(super) fn report_not_stored(&self, what: &str, count: u64) {
        let message = format!("{what} are not stored; the original file still has them");
        self.recorder.report(DiagnosticCode::NotStored.info(message).times(count));
    }

    /// Skips the nested lists of packages, dies (from 0.11.2), cores and threads.
    pub(super) fn skip_topology(&mut self) -> Result {
        self.skip_cpu_groups(if self.header.version < [0, 11, 2] { 2 } else { 3 })
    }

    fn skip_cpu_groups(&mut self, levels: u8) -> Result {
        if levels == 0 {
            return self.payload.skip_list(4).map(drop);
        }
        for _ in 0..self.payload.u64()? {
            let _id = self.payload.u32()?;
            self.skip_cpu_groups(levels - 1)?;
        }
        Ok(())
    }

    pub(super) fn skip_gpu_notes(&mut self) -> Result {
        let mut notes = 0;
        for _ in 0..self.payload.u64()? {
            let _query = self.payload.u16()?;
            notes += self.payload.skip_list(16)?;
        }
        self.report_not_stored("annotations of GPU zones", notes);
        Ok(())
    }

    pub(super) fn skip_frame_images(&mut self) -> Result {
        let dictionary_bytes = self.payload.u32()?;
        self.payload.skip(dictionary_bytes.into())?;
        let images = self.payload.u64()?;
        for _ in 0..images {
            let width = self.payload.u16()?;
            let height = self.payload.u16()?;
            let _is_flipped = self.payload.u8()?;
            self.payload.skip(u64::from(width) * u64::from(height) / 2)?;
        }
        self.report_not_stored("frame images", images);
        Ok(())
    }

    pub(super) fn skip_symbols(&mut self) -> Result {
        let _plain = self.payload.u64()?;
        let _inlined = self.payload.u64()?;
        self.payload.skip_list(32)?;
        let functions = self.payload.u64()?;
        for _ in 0..functions {
            let _address = self.payload.u64()?;
            let length = self.payload.u32()?;
            self.payload.skip(length.into())?;
        }
        self.report_not_stored("copies of the machine code of functions", functions);
        // The symbol of each address.
        self.payload.skip_list(16)?;
        let mut hardware_samples = 0;
        for _ in 0..self.payload.u64()? {
            let _address = self.payload.u64()?;
            for _ in 0..6 {
                hardware_samples += self.payload.skip_list(8)?;
            }
        }
        self.report_not_stored("hardware samples", hardware_samples);
        Ok(())
    }
}
