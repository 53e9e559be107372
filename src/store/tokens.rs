//! Tokens and share links. Only the hashes of their secrets are stored.

use jiff::Timestamp;
use tracedock_model::SessionId;

use super::{Dialect, Store};
use crate::error::Result;

pub struct TokenRow {
    pub digest: String,
    pub name: String,
    /// Separated by commas.
    pub scopes: String,
    pub created_at: Timestamp,
    pub is_revoked: bool,
}

#[derive(Clone)]
pub struct Share {
    pub session: SessionId,
    /// The digest of the token that made it.
    pub maker: String,
    pub expires_at: Timestamp,
    /// Whether the link also shows the command, the output and the original file.
    pub include_private: bool,
}

impl Store {
    pub async fn add_token(&self, token: &TokenRow) -> Result<()> {
        let sql = "INSERT INTO tokens (digest, name, scopes, created_ms) VALUES ($1, $2, $3, $4)";
        let created_ms = token.created_at.as_millisecond();
        execute!(self.writer, sql, &token.digest, &token.name, &token.scopes, created_ms).await.map(drop)
    }

    /// Oldest first, the revoked ones too.
    pub async fn tokens(&self) -> Result<Vec<TokenRow>> {
        let sql = "SELECT digest, name, scopes, created_ms, revoked_ms FROM tokens ORDER BY created_ms, digest";
        let rows: Vec<(String, String, String, i64, Option<i64>)> = fetch_all!(self.reader, sql).await?;
        let tokens = rows.into_iter().map(|(digest, name, scopes, created_ms, revoked_ms)| {
            let created_at = Timestamp::from_millisecond(created_ms).unwrap_or_default();
            TokenRow { digest, name, scopes, created_at, is_revoked: revoked_ms.is_some() }
        });
        Ok(tokens.collect())
    }

    pub async fn revoke_token(&self, digest: &str) -> Result<()> {
        let sql = "UPDATE tokens SET revoked_ms = $1 WHERE digest = $2";
        execute!(self.writer, sql, Timestamp::now().as_millisecond(), digest).await.map(drop)
    }

    /// Adds the link unless its maker has `most` already, and says whether it did. Expired links are removed first.
    pub async fn add_share(&self, digest: &str, share: &Share, most: i64) -> Result<bool> {
        let sql =
            "INSERT INTO shares SELECT $1, $2, $3, $4, $5 WHERE (SELECT count(*) FROM shares WHERE maker = $3) < $6";
        with_pool!(self.writer, |pool| {
            let mut transaction = pool.begin_with(Db::BEGIN_WRITE).await?;
            let now_ms = Timestamp::now().as_millisecond();
            execute_in!(transaction, "DELETE FROM shares WHERE expires_ms <= $1", now_ms).await?;
            let insert = sqlx::query(sql).bind(digest).bind(share.session.to_string()).bind(&share.maker);
            let insert = insert.bind(share.expires_at.as_millisecond()).bind(i64::from(share.include_private));
            let added = insert.bind(most).execute(&mut *transaction).await?;
            transaction.commit().await?;
            Ok(added.rows_affected() > 0)
        })
    }

    /// `None` also for a link that has expired.
    pub async fn share(&self, digest: &str) -> Result<Option<Share>> {
        let sql =
            "SELECT session, maker, expires_ms, include_private FROM shares WHERE digest = $1 AND expires_ms > $2";
        let now_ms = Timestamp::now().as_millisecond();
        let row: Option<(String, String, i64, i64)> = fetch_optional!(self.reader, sql, digest, now_ms).await?;
        Ok(row.and_then(|(session, maker, expires_ms, include_private)| {
            Some(Share {
                session: session.parse().ok()?,
                maker,
                expires_at: Timestamp::from_millisecond(expires_ms).ok()?,
                include_private: include_private != 0,
            })
        }))
    }

    pub async fn delete_shares(&self, session: SessionId) -> Result<()> {
        execute!(self.writer, "DELETE FROM shares WHERE session = $1", session.to_string()).await.map(drop)
    }
}
