//! Why a block could not be written or read.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot encode a block: {0}")]
    Encoding(#[from] parquet::errors::ParquetError),
    #[error("block {seq} ({kind}) is damaged: {how}; restore it from a backup")]
    Damaged { seq: i64, kind: String, how: String },
}
