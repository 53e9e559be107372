//! The files that operators move their rows to. Unlike DataFusion's own, they have no name, so a killed server leaves
//! none behind, and they stop short of filling the disk that captures need.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::Result;
use datafusion::execution::{SpillFile, SpillWriter, TempFileFactory};
use futures_util::{Stream, stream};

use crate::error::Error;
use crate::source::Source;

const READ_BYTES: usize = 128 << 10;
/// The disk's free space is checked whenever a file has grown by this much.
const CHECK_INTERVAL_BYTES: usize = 1 << 20;

pub struct SpillFiles(pub Arc<dyn Source>);

impl TempFileFactory for SpillFiles {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        self.0.check_temporary_folder().map_err(Error::from)?;
        let file = Arc::new(tempfile::tempfile()?);
        Ok(Arc::new(UnnamedFile { file, source: self.0.clone(), unchecked_bytes: 0 }))
    }
}

#[derive(Clone)]
struct UnnamedFile {
    file: Arc<File>,
    source: Arc<dyn Source>,
    unchecked_bytes: usize,
}

impl SpillFile for UnnamedFile {
    fn size(&self) -> Option<u64> {
        self.file.metadata().ok().map(|metadata| metadata.len())
    }

    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        Ok(Box::pin(stream::try_unfold((self.file.clone(), 0), async |(file, offset)| {
            let mut chunk = vec![0; READ_BYTES];
            let length = file.read_at(&mut chunk, offset)?;
            chunk.truncate(length);
            Ok((length > 0).then(|| (chunk.into(), (file, offset + length as u64))))
        })))
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(self.clone()))
    }
}

impl Write for UnnamedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.unchecked_bytes += bytes.len();
        if self.unchecked_bytes >= CHECK_INTERVAL_BYTES {
            self.unchecked_bytes = 0;
            self.source.check_temporary_folder().map_err(Error::from)?;
        }
        (&*self.file).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for UnnamedFile {
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
