//! Share links. Only the hashes of their secrets are stored, and each belongs to its session's project.

use jiff::Timestamp;
use serde_json::json;
use sqlx::QueryBuilder;
use tracedock_model::{Project, Projects, SessionId};

use super::audit::NewEntry;
use super::{Action, Actor, Dialect, Store, from_ms, push_projects, short_id};
use crate::error::Result;

const SELECT: &str = "SELECT digest, session, project, maker, maker_name, shares.created_ms, expires_ms, include_private \
                      FROM shares JOIN sessions ON id = session WHERE expires_ms > ";
type Row = (String, String, String, String, Option<String>, Option<i64>, i64, i64);

#[derive(Clone)]
pub struct Share {
    pub digest: String,
    pub session: SessionId,
    pub project: Project,
    /// The key of whoever made it. That of a token is its digest.
    pub maker: String,
    /// A link of storage version 1 has neither this nor `created_at`.
    pub maker_name: Option<String>,
    pub created_at: Option<Timestamp>,
    pub expires_at: Timestamp,
    /// Whether the link also shows the command, the output and the original file.
    pub include_private: bool,
}

impl Share {
    pub fn id(&self) -> &str {
        short_id(&self.digest)
    }

    fn from_row(row: Row) -> Option<Self> {
        let (digest, session, project, maker, maker_name, created_ms, expires_ms, include_private) = row;
        Some(Self {
            digest,
            session: session.parse().ok()?,
            project: project.parse().ok()?,
            maker,
            maker_name,
            created_at: created_ms.map(from_ms),
            expires_at: from_ms(expires_ms),
            include_private: include_private != 0,
        })
    }

    fn entry(&self, actor: &Actor, action: Action) -> NewEntry {
        let detail =
            json!({"share": self.id(), "expires_at": self.expires_at, "include_private": self.include_private});
        actor.did(action, self.project.clone().into(), self.session, detail)
    }
}

/// Each field that is set narrows the search.
#[derive(Default)]
pub struct ShareFilter<'a> {
    pub digest_prefix: Option<&'a str>,
    pub session: Option<SessionId>,
    pub maker: Option<&'a str>,
}

impl Store {
    /// Adds the link unless its maker has `most` already, and says whether it did. Expired links are removed first.
    pub async fn add_share(&self, share: &Share, most: i64, actor: &Actor) -> Result<bool> {
        let sql = "INSERT INTO shares (digest, session, maker, maker_name, created_ms, expires_ms, include_private) \
                   SELECT $1, $2, $3, $4, $5, $6, $7 WHERE (SELECT count(*) FROM shares WHERE maker = $3) < $8";
        with_pool!(self.writer, |pool| {
            let mut transaction = pool.begin_with(Db::BEGIN_WRITE).await?;
            let now_ms = Timestamp::now().as_millisecond();
            execute_in!(transaction, "DELETE FROM shares WHERE expires_ms <= $1", now_ms).await?;
            let insert = sqlx::query(sql)
                .bind(&share.digest)
                .bind(share.session.to_string())
                .bind(&share.maker)
                .bind(&share.maker_name)
                .bind(share.created_at.map(Timestamp::as_millisecond))
                .bind(share.expires_at.as_millisecond())
                .bind(i64::from(share.include_private))
                .bind(most);
            let is_added = insert.execute(&mut *transaction).await?.rows_affected() > 0;
            if is_added {
                audit_in!(transaction, share.entry(actor, Action::ShareCreated));
            }
            transaction.commit().await?;
            Ok(is_added)
        })
    }

    /// The links that have not expired, the last to expire first.
    pub async fn shares(&self, projects: &Projects, filter: ShareFilter<'_>) -> Result<Vec<Share>> {
        let tests = [
            ("digest >=", filter.digest_prefix.map(str::to_owned)),
            // Digests are in hexadecimal, so this is above them in any collation.
            ("digest <", filter.digest_prefix.map(|prefix| format!("{prefix}g"))),
            ("session =", filter.session.map(|id| id.to_string())),
            ("maker =", filter.maker.map(str::to_owned)),
        ];
        let rows: Vec<Row> = with_pool!(self.reader, |pool| {
            let mut sql = QueryBuilder::<Db>::new(SELECT);
            sql.push_bind(Timestamp::now().as_millisecond());
            push_projects(&mut sql, "project", projects);
            for (test, value) in tests.iter().filter(|(_, value)| value.is_some()) {
                sql.push(format_args!(" AND {test} ")).push_bind(value);
            }
            sql.push(" ORDER BY expires_ms DESC, digest").build_query_as().fetch_all(pool).await?
        });
        Ok(rows.into_iter().filter_map(Share::from_row).collect())
    }

    pub async fn delete_shares(&self, shares: &[Share], actor: &Actor) -> Result<()> {
        with_pool!(self.writer, |pool| {
            let mut transaction = pool.begin_with(Db::BEGIN_WRITE).await?;
            for share in shares {
                let deleted = execute_in!(transaction, "DELETE FROM shares WHERE digest = $1", &share.digest).await?;
                if deleted.rows_affected() > 0 {
                    audit_in!(transaction, share.entry(actor, Action::ShareWithdrawn));
                }
            }
            Ok(transaction.commit().await?)
        })
    }
}
