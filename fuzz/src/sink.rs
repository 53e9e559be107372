//! Does with a source's batches what the server does, short of storing them.

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::rc::Rc;

use tracedock_analysis::{Overview, Summary};
use tracedock_formats::testing::Loaded;
use tracedock_formats::{EXPORTS, ExportOptions};
use tracedock_model::{Batch, Sink, Stopped};

#[derive(Clone, Default)]
pub struct Session(Rc<RefCell<Loaded>>);

impl Sink for Session {
    fn write(&mut self, batch: &mut Batch) -> Result<(), Stopped> {
        batch.repair();
        self.0.borrow_mut().write(batch)
    }

    fn commit(&mut self) -> Result<(), Stopped> {
        Ok(())
    }

    /// Batches are small, so that a short input fills several.
    fn batch_bytes(&self) -> usize {
        4 << 10
    }
}

impl Session {
    pub fn summarise(&self) {
        let events = &self.0.borrow().events;
        Summary::default().add(events);
        let mut overview = Overview::for_session();
        overview.add_spans(&events.spans);
        overview.compact();
    }

    pub fn export(&self) {
        let recording = &*self.0.borrow();
        for export in EXPORTS.iter().filter(|export| (export.suits)(recording)) {
            // These two kinds say that the format cannot carry the session. Any other is the server's own failure.
            if let Err(error) = (export.write)(recording, &ExportOptions::default(), &mut io::sink()) {
                let is_refusal = matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported);
                assert!(is_refusal, "{}: {error}", export.name);
            }
        }
    }
}
