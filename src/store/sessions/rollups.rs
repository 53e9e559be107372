//! The rollups of ended sessions. Each is a column beside the summary that it was made from, and changes with it.

use std::collections::HashMap;

use prost::Message;
use sqlx::QueryBuilder;
use tracedock_analysis::Rollup;

use super::encoding::{damaged, decode_bytes, encode_bytes};
use crate::error::Result;
use crate::store::{Store, push_in};

pub struct StoredRollup(pub(super) Vec<u8>);

/// The column of `summaries` that holds the rollup. Errors call the rollup by this name.
const COLUMN: &str = "digest";

impl StoredRollup {
    pub fn new(rollup: &Rollup) -> Result<Self> {
        encode_bytes(&rollup.encode_to_vec()).map(Self)
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    pub fn open(&self) -> Result<Rollup> {
        Rollup::decode(bytes::Bytes::from(decode_bytes(&self.0, COLUMN)?)).map_err(|error| damaged(COLUMN, error))
    }
}

impl Store {
    /// The rollups of those sessions that have one, by key. `keys` must not be empty.
    pub async fn rollups(&self, keys: &[i64]) -> Result<HashMap<i64, StoredRollup>> {
        let rows: Vec<(i64, Vec<u8>)> = with_pool!(self.reader, |pool| {
            let sql = "SELECT session, digest FROM summaries WHERE digest IS NOT NULL AND session";
            let mut select = QueryBuilder::<Db>::new(sql);
            push_in(&mut select, keys.iter());
            select.build_query_as().fetch_all(pool).await?
        });
        Ok(rows.into_iter().map(|(key, rollup)| (key, StoredRollup(rollup))).collect())
    }
}
