//! The blob store: a prefix in an S3 bucket that belongs to one database.
//!
//! Objects that the database does not know are deleted, so no other database may ever work on the prefix, and neither
//! may an older copy of this one. So the database counts its rounds of changes to the prefix, called turns, and the
//! object `owner` holds the database's id and its latest turn.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3Builder;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};

use crate::error::{Code, Error, Result};
use crate::store::Store;

const OWNER: &str = "owner";

#[derive(Clone, Debug)]
pub struct BucketUrl {
    bucket: String,
    prefix: Path,
}

impl FromStr for BucketUrl {
    type Err = String;

    fn from_str(url: &str) -> Result<Self, String> {
        let expected = "the blob store must be s3://BUCKET or s3://BUCKET/PREFIX";
        let place = url.strip_prefix("s3://").ok_or(expected)?;
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        if bucket.is_empty() || !bucket.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c)) {
            return Err(format!("{expected}; credentials and the endpoint go in AWS_* variables"));
        }
        Ok(Self { bucket: bucket.to_owned(), prefix: Path::parse(prefix).map_err(|_| expected)? })
    }
}

impl fmt::Display for BucketUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("s3://{}/{}", self.bucket, self.prefix).trim_end_matches('/'))
    }
}

#[derive(Clone)]
pub struct Bucket {
    url: BucketUrl,
    objects: Arc<dyn ObjectStore>,
}

impl Bucket {
    fn new(url: &BucketUrl) -> Result<Self> {
        tracedock_client::crypto::install_provider();
        // Retries are few, since a query may be waiting and background work is repeated anyway.
        let retry = RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(15), ..RetryConfig::default() };
        let s3 = AmazonS3Builder::from_env().with_bucket_name(&url.bucket).with_retry(retry).build();
        let s3 = s3.map_err(|error| Code::InvalidRequest.with(format!("cannot use {url}: {error}")))?;
        Ok(Self { url: url.clone(), objects: Arc::new(PrefixStore::new(s3, url.prefix.clone())) })
    }

    pub async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        match self.objects.get(&key.into()).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(found?.bytes().await?)),
        }
    }

    pub async fn put(&self, key: &str, data: Bytes) -> Result<()> {
        self.objects.put(&key.into(), data.into()).await?;
        Ok(())
    }

    /// A key that does not exist counts as deleted.
    pub async fn delete(&self, keys: Vec<String>) -> Result<()> {
        let mut results = self.objects.delete_stream(stream::iter(keys).map(|key| Ok(key.into())).boxed());
        while let Some(result) = results.next().await {
            if !matches!(result, Err(object_store::Error::NotFound { .. })) {
                result?;
            }
        }
        Ok(())
    }

    pub fn keys(&self) -> impl Stream<Item = Result<String>> + use<> {
        self.objects.list(None).map_ok(|object| object.location.to_string()).map_err(Error::from)
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        Code::Unavailable.with(format!("the blob store is unavailable ({error})"))
    }
}

impl Store {
    /// Gives access to the blocks in the blob store. If the database is bound to one, `url` must name that one.
    pub async fn with_bucket(mut self, url: Option<&BucketUrl>) -> Result<Self> {
        if let Some(known) = self.bucket_url().await?.filter(|known| url.is_none_or(|url| url.to_string() != *known)) {
            let detail = format!("{} keeps its blocks in {known}; give --blob-store {known}", self.database);
            return Err(Code::Conflict.with(detail));
        }
        self.bucket = url.map(Bucket::new).transpose()?;
        Ok(self)
    }

    pub async fn bucket_url(&self) -> Result<Option<String>> {
        Ok(fetch_optional!(self.reader, "SELECT url FROM blob_store").await?.map(|(url,)| url))
    }

    pub fn has_bucket(&self) -> bool {
        self.bucket.is_some()
    }

    pub fn bucket(&self) -> Result<&Bucket> {
        let missing = "the database has been given a blob store; start this again with --blob-store";
        self.bucket.as_ref().ok_or_else(|| Code::Unavailable.with(missing))
    }

    /// Binds the database to its blob store permanently. A database that is already bound starts even while S3 is down.
    pub async fn adopt_bucket(&self) -> Result<()> {
        let Some(bucket) = &self.bucket else { return Ok(()) };
        if self.bucket_url().await?.is_some() {
            return match self.check_owner(bucket).await {
                Err(error) if error.code == Code::Unavailable => Ok(()),
                checked => checked,
            };
        }
        self.check_owner(bucket).await?;
        // A wrong name or key must show before the database is bound to it.
        bucket.put("probe", Bytes::new()).await?;
        bucket.delete(vec!["probe".to_owned()]).await?;
        let sql = "INSERT INTO blob_store VALUES (1, $1, $2, 0) ON CONFLICT DO NOTHING";
        let owner = uuid::Uuid::new_v4().to_string();
        execute!(self.writer, sql, bucket.url.to_string(), owner).await?;
        self.begin_turn().await.map(drop)
    }

    /// Must precede any change to the blob store. It locks out the copies of the database that were made before now.
    pub async fn begin_turn(&self) -> Result<&Bucket> {
        let bucket = self.bucket()?;
        self.check_owner(bucket).await?;
        let sql = "UPDATE blob_store SET turn = turn + 1 WHERE url = $1 RETURNING owner, turn";
        let turns: Vec<(String, i64)> = fetch_all!(self.writer, sql, bucket.url.to_string()).await?;
        let (owner, turn) = turns.first().ok_or_else(|| Code::Conflict.with("the database has another blob store"))?;
        bucket.put(OWNER, format!("{owner} {turn}\n").into()).await?;
        Ok(bucket)
    }

    async fn check_owner(&self, bucket: &Bucket) -> Result<()> {
        // The object is read before the row, since a turn is written to the row first.
        let Some(mark) = bucket.get(OWNER).await? else { return Ok(()) };
        let ours: Option<(String, i64)> = fetch_optional!(self.reader, "SELECT owner, turn FROM blob_store").await?;
        let mark = String::from_utf8_lossy(&mark);
        let (owner, turn) = mark.trim().split_once(' ').unwrap_or_default();
        let url = &bucket.url;
        match ours.filter(|(ours, _)| ours == owner) {
            None => Err(Code::Conflict.with(format!("{url} belongs to another database; give this one its own prefix"))),
            Some((_, ours)) if turn.parse().is_ok_and(|turn: i64| turn <= ours) => Ok(()),
            Some(_) => Err(Code::Conflict.with(format!(
                "a newer copy of this database has used {url}; to give up that copy and its newer blocks, delete {url}/{OWNER}"
            ))),
        }
    }
}
