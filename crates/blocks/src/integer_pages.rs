//! Parquet pages of integer columns that have no nulls, which is nearly all that a fast capture writes.
//!
//! The library's encoders serve every case, and cost a third of a capture's CPU. These write the same standard
//! encodings and use the freedom that the standard leaves: zstd gets whole bytes, one kind at a time, so its entropy
//! coder does the packing. That is both faster and smaller.

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use prost::encoding::encode_varint;
use zstd::bulk::Compressor;
use zstd::zstd_safe::{CParameter, ParamSwitch};

const BLOCK_VALUES: usize = 128;
const MINIBLOCK_VALUES: usize = 32;

/// A column with fewer values than this is one zstd frame, and always gets [`Search::Thorough`].
const MIN_LONG_COLUMN: usize = 1024;

/// How hard zstd looks for repeats.
#[derive(Clone, Copy)]
pub enum Search {
    Thorough,
    /// For measured values, whose repeats are short and by chance. It halves the time and still finds the long ones.
    Sparse,
}

impl Search {
    fn set(self, zstd: &mut Compressor) -> std::io::Result<()> {
        // A parameter of 0 means the default of the compression level.
        let (step, hash_log) = match self {
            Self::Thorough => (0, 0),
            Self::Sparse => (32, 8),
        };
        zstd.set_parameter(CParameter::LiteralCompressionMode(ParamSwitch::Enable))?;
        zstd.set_parameter(CParameter::TargetLength(step))?;
        zstd.set_parameter(CParameter::HashLog(hash_log))
    }
}

/// `i32` or `i64`.
pub trait Integer: Copy + Default + Into<i64> + std::ops::BitOr<Output = Self> + std::ops::BitOrAssign {
    fn byte(self, index: usize) -> u8;
    fn from_byte(byte: u8, index: usize) -> Self;
    /// The wrapping difference, as an unsigned number of this width.
    fn since(self, earlier: Self) -> u64;
}

macro_rules! integers {
    ($($signed:ty: $unsigned:ty),*) => {$(
        impl Integer for $signed {
            #[inline]
            fn byte(self, index: usize) -> u8 {
                (self as $unsigned >> (8 * index)) as u8
            }

            #[inline]
            fn from_byte(byte: u8, index: usize) -> Self {
                Self::from(byte) << (8 * index)
            }

            #[inline]
            fn since(self, earlier: Self) -> u64 {
                (self.wrapping_sub(earlier) as $unsigned).into()
            }
        }
    )*};
}
integers!(i32: u32, i64: u64);

/// A column chunk of one page, to append to a row group. `encoding` is delta-packed or byte-stream-split.
pub fn write<I: Integer>(
    values: &[I],
    encoding: Encoding,
    search: Search,
    column: ColumnDescPtr,
    zstd: &mut Compressor,
) -> Result<(Bytes, ColumnCloseResult)> {
    if values.len() < MIN_LONG_COLUMN { Search::Thorough } else { search }.set(zstd)?;
    let (packed, plain_bytes) = if encoding == Encoding::DELTA_BINARY_PACKED {
        let plain = delta_pack(values);
        (zstd.compress(&plain)?, plain.len())
    } else {
        (split_and_compress(values, zstd)?, size_of_val(values))
    };
    let page = Page::DataPage {
        buf: packed.into(),
        num_values: values.len() as u32,
        encoding,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    };
    let mut chunk = TrackedWrite::new(Vec::new());
    let written = SerializedPageWriter::new(&mut chunk).write_page(CompressedPage::new(page, plain_bytes))?;
    let metadata = ColumnChunkMetaData::builder(column)
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_encodings(vec![Encoding::RLE, encoding])
        .set_num_values(values.len() as i64)
        .set_total_compressed_size(written.compressed_size as i64)
        .set_total_uncompressed_size(written.uncompressed_size as i64)
        .set_data_page_offset(0)
        .build()?;
    let closed = ColumnCloseResult {
        bytes_written: written.bytes_written,
        rows_written: values.len() as u64,
        metadata,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    };
    Ok((chunk.into_inner()?.into(), closed))
}

/// Each byte stream of a long column gets its own zstd frame, and so its own entropy tables. Joined frames are valid zstd.
fn split_and_compress<I: Integer>(values: &[I], zstd: &mut Compressor) -> Result<Vec<u8>> {
    let stream = |index| values.iter().map(move |value| value.byte(index));
    if values.len() < MIN_LONG_COLUMN {
        return Ok(zstd.compress(&Vec::from_iter((0..size_of::<I>()).flat_map(stream)))?);
    }
    let used = values.iter().fold(I::default(), |used, &value| used | value);
    let streams = (0..size_of::<I>()).rfind(|&index| used.byte(index) != 0).map_or(0, |last| last + 1);
    let mut packed = Vec::with_capacity(values.len() * streams);
    for index in 0..streams {
        packed.append(&mut zstd.compress(&Vec::from_iter(stream(index)))?);
    }
    append_zeros(&mut packed, values.len() * (size_of::<I>() - streams));
    Ok(packed)
}

/// Appends zeros as a zstd frame of run-length blocks (RFC 8878, 3.1.1). They are most of a column's bytes, and the
/// compressor would have to read them all.
fn append_zeros(packed: &mut Vec<u8>, mut zeros: usize) {
    const MAX_BLOCK_BYTES: usize = 128 << 10;
    const RUN_LENGTH: usize = 1 << 1;
    if zeros > 0 {
        // The magic number, then "one segment, with its size in four bytes".
        packed.extend([0x28, 0xb5, 0x2f, 0xfd, 0xa0]);
        packed.extend((zeros as u32).to_le_bytes());
    }
    while zeros > 0 {
        let size = zeros.min(MAX_BLOCK_BYTES);
        zeros -= size;
        // Three bytes of header. The fourth is the byte to repeat.
        packed.extend(((size << 3 | RUN_LENGTH | usize::from(zeros == 0)) as u32).to_le_bytes());
    }
}

/// Undoes byte-stream-split. `None` if the page does not hold exactly that many values.
pub fn join<I: Integer>(page: &[u8], rows: usize) -> Option<Vec<I>> {
    if rows == 0 || page.len() != rows * size_of::<I>() {
        return None;
    }
    let mut values: Vec<I> = page[..rows].iter().map(|&byte| I::from_byte(byte, 0)).collect();
    for (index, stream) in page.chunks(rows).enumerate().skip(1) {
        if stream.iter().fold(0, |used, byte| used | byte) != 0 {
            values.iter_mut().zip(stream).for_each(|(value, &byte)| *value |= I::from_byte(byte, index));
        }
    }
    Some(values)
}

/// `DELTA_BINARY_PACKED`, with every block's minimum given as 0 and every width a whole number of bytes.
fn delta_pack<I: Integer>(values: &[I]) -> Vec<u8> {
    let mut out = Vec::with_capacity(values.len() * 2);
    let first: i64 = values.first().copied().unwrap_or_default().into();
    let zigzag_first = ((first << 1) ^ (first >> 63)) as u64;
    for number in [BLOCK_VALUES as u64, (BLOCK_VALUES / MINIBLOCK_VALUES) as u64, values.len() as u64, zigzag_first] {
        encode_varint(number, &mut out);
    }
    let mut widths_at = 0;
    let later = values.get(1..).unwrap_or_default().chunks(MINIBLOCK_VALUES);
    let earlier = values.chunks(MINIBLOCK_VALUES);
    for (miniblock, (later, earlier)) in later.zip(earlier).enumerate() {
        let place = miniblock % (BLOCK_VALUES / MINIBLOCK_VALUES);
        if place == 0 {
            widths_at = out.len() + 1;
            out.extend([0; 1 + BLOCK_VALUES / MINIBLOCK_VALUES]);
        }
        let mut deltas = [0u64; MINIBLOCK_VALUES];
        for ((delta, later), &earlier) in deltas.iter_mut().zip(later).zip(earlier) {
            *delta = later.since(earlier);
        }
        let bytes =
            (u64::BITS - deltas.iter().fold(0, |used, delta| used | delta).leading_zeros()).div_ceil(8) as usize;
        out[widths_at + place] = 8 * bytes as u8;
        match bytes {
            0 => {}
            1 => out.extend(deltas.map(|delta| delta as u8)),
            2 => out.extend(deltas.map(|delta| (delta as u16).to_le_bytes()).as_flattened()),
            _ => deltas.iter().for_each(|delta| out.extend(&delta.to_le_bytes()[..bytes])),
        }
    }
    out
}
