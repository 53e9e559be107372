//! Recordings that only their profiler's own tool can read, on the machine that made them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RawFormat {
    /// It holds addresses, which need the machine's binaries.
    Perf,
    /// Its layout changes between releases of Memray.
    Memray,
}

impl RawFormat {
    /// How much of a file [`Self::of`] needs.
    pub const HEAD_BYTES: usize = 64;

    pub fn of(head: &[u8]) -> Option<Self> {
        const LZ4_FRAME: &[u8] = b"\x04\x22\x4d\x18";
        const MEMRAY: &[u8] = b"memray\0";
        let start = &head[..head.len().min(Self::HEAD_BYTES)];
        if start.starts_with(b"PERFILE2") || start.starts_with(b"2ELIFREP") {
            return Some(Self::Perf);
        }
        // Memray compresses a finished file. LZ4 has nothing to refer back to at the start, so the magic stays literal.
        let is_compressed = start.starts_with(LZ4_FRAME) && memchr::memmem::find(start, MEMRAY).is_some();
        (is_compressed || start.starts_with(MEMRAY)).then_some(Self::Memray)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Perf => "perf.data",
            Self::Memray => "memray",
        }
    }

    /// Why the file is refused as it is, and what to do.
    pub fn refusal(self) -> &'static str {
        match self {
            Self::Perf => {
                "the file is a perf.data recording, which needs the symbols of the machine that recorded it; there, run \
                `tracedock push perf.data`, or upload the output of `perf script -i perf.data`"
            }
            Self::Memray => {
                "the file is a Memray capture, which only Memray can read; where Memray is installed, run \
                `tracedock push FILE`, which converts it"
            }
        }
    }
}
