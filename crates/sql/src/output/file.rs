//! An answer as a file of one of the formats that HTTP offers.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::ipc::writer::StreamWriter;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use serde::Deserialize;

use super::Encoder;
use super::text::{Syntax, TextWriter};
use crate::error::{Error, Result};

/// A row group of Parquet stays in memory until it is this large.
const ROW_GROUP_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, Debug, Default, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    #[default]
    Json,
    Rows,
    Csv,
    Parquet,
    Arrow,
}

impl Format {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Json | Self::Rows => "application/json",
            Self::Csv => "text/csv; charset=utf-8",
            Self::Parquet => "application/vnd.apache.parquet",
            Self::Arrow => "application/vnd.apache.arrow.stream",
        }
    }

    /// The last bytes of a file whose statement failed midway. They give the reason and make the file invalid, since a
    /// CSV file or an Arrow stream that merely stops reads as a whole one.
    pub fn broken_end(self, reason: &str) -> Vec<u8> {
        let opening: &[u8] = match self {
            Self::Json | Self::Rows | Self::Parquet => b"\n",
            // A quote that is never closed.
            Self::Csv => b"\"",
            // The start of a message of a megabyte.
            Self::Arrow => b"\xff\xff\xff\xff\x00\x00\x10\x00",
        };
        [opening, format!("the answer broke off: {}\n", reason.replace('"', "'")).as_bytes()].concat()
    }
}

pub struct FileEncoder(Writer);

enum Writer {
    Text(TextWriter),
    Parquet(Box<ArrowWriter<Vec<u8>>>),
    Arrow(Box<StreamWriter<Vec<u8>>>),
}

impl FileEncoder {
    pub fn new(format: Format, schema: &SchemaRef) -> Result<Self> {
        Ok(Self(match format {
            Format::Json => Writer::Text(TextWriter::new(Syntax::Json, schema)?),
            Format::Rows => Writer::Text(TextWriter::new(Syntax::Rows, schema)?),
            Format::Csv => Writer::Text(TextWriter::new(Syntax::Csv, schema)?),
            Format::Arrow => Writer::Arrow(Box::new(StreamWriter::try_new(Vec::new(), schema)?)),
            Format::Parquet => {
                // Indexes of pages would stay in memory until the footer.
                let properties = WriterProperties::builder()
                    .set_compression(Compression::ZSTD(ZstdLevel::default()))
                    .set_statistics_enabled(EnabledStatistics::Chunk)
                    .set_offset_index_disabled(true)
                    .set_created_by("tracedock".to_owned());
                Writer::Parquet(Box::new(ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties.build()))?))
            }
        }))
    }
}

impl Encoder for FileEncoder {
    type Chunk = Vec<u8>;

    fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        match &mut self.0 {
            Writer::Text(writer) => writer.add(rows)?,
            Writer::Arrow(writer) => writer.write(rows)?,
            Writer::Parquet(writer) => {
                writer.write(rows)?;
                if writer.memory_size() >= ROW_GROUP_BYTES {
                    writer.flush()?;
                }
            }
        }
        Ok(())
    }

    fn take(&mut self) -> Result<Vec<u8>> {
        Ok(std::mem::take(match &mut self.0 {
            Writer::Text(writer) => &mut writer.out,
            Writer::Arrow(writer) => writer.get_mut(),
            Writer::Parquet(writer) => writer.inner_mut(),
        }))
    }

    fn finish(self) -> Result<Vec<u8>> {
        Ok(match self.0 {
            Writer::Text(writer) => writer.finish(),
            Writer::Arrow(writer) => writer.into_inner()?,
            Writer::Parquet(writer) => writer.into_inner()?,
        })
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        Self::invalid(format!("the answer cannot be written as Parquet: {error}"))
    }
}
