//! The people who have signed in, and their sign-ins. Only the hashes of the cookies' secrets are stored.
//!
//! Each change to a person gives the row a `version` above all others, under a lock, so versions rise in the order of
//! commits. A server then keeps its copy current by reading only the rows above the last version that it saw. For the
//! same reason a removed person leaves an empty row.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tracedock_model::Projects;
use utoipa::ToSchema;

use super::{Action, Actor, ActorKind, Dialect, Store, from_ms};
use crate::error::Result;

/// What the issuer said of someone at their latest sign-in.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Identity {
    pub issuer: String,
    pub subject: String,
    /// In lower case. Null unless the issuer has verified it.
    pub email: Option<String>,
    /// What to call someone who has no `email`. They may have chosen it themselves.
    pub username: String,
    #[schema(value_type = Vec<String>)]
    pub groups: BTreeSet<String>,
    #[schema(value_type = String, format = DateTime)]
    pub signed_in_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Person {
    /// Someone who is removed and signs in again gets a new one.
    pub id: String,
    #[serde(flatten)]
    pub identity: Identity,
}

pub struct PersonChange {
    pub id: String,
    pub version: i64,
    /// `None` for someone who was removed.
    pub identity: Option<Identity>,
}

pub struct SignIn {
    pub person: String,
    pub person_version: i64,
    pub expires_at: Timestamp,
}

impl Person {
    /// Their share links are stored under this.
    pub fn key_of(id: &str) -> String {
        format!("person:{id}")
    }

    /// A name that nobody has verified carries the id, so that it cannot pass for another's.
    pub fn actor(&self) -> Actor {
        let Identity { email, username, .. } = &self.identity;
        let name = email.clone().unwrap_or_else(|| format!("{username} ({})", self.id));
        Actor { kind: ActorKind::Person, name, id: Some(self.id.clone()) }
    }
}

/// Takes the lock and gives the next version. It follows the clock, so it also rises after a failover that lost commits.
macro_rules! next_version_in {
    ($transaction:ident) => {{
        if let Some(lock) = Db::LOCK_PEOPLE {
            execute_in!($transaction, lock).await?;
        }
        let sql = "SELECT coalesce(max(version), 0) FROM people";
        let last: i64 = sqlx::query_scalar(sql).fetch_one(&mut *$transaction).await?;
        Timestamp::now().as_microsecond().max(last + 1)
    }};
}

impl Store {
    /// Records a sign-in, and gives the person's id, which is `person.id` only if they are new. Sign-ins that have
    /// expired are removed, and so are all but this person's `most` latest.
    pub async fn add_sign_in(&self, person: &Person, digest: &str, expires_at: Timestamp, most: i64) -> Result<String> {
        let Person { id, identity } = person;
        let record = serde_json::to_string(identity).expect("an identity is plain data");
        let upsert = "INSERT INTO people (id, issuer, subject, record, version) VALUES ($1, $2, $3, $4, $5) \
                      ON CONFLICT (issuer, subject) DO UPDATE SET record = $4, version = $5 RETURNING id";
        let insert = "INSERT INTO sign_ins (digest, person, expires_ms) VALUES ($1, $2, $3)";
        let trim = "DELETE FROM sign_ins WHERE person = $1 AND digest NOT IN \
                    (SELECT digest FROM sign_ins WHERE person = $1 ORDER BY expires_ms DESC LIMIT $2)";
        let now_ms = Timestamp::now().as_millisecond();
        with_pool!(self.writer, |pool| {
            let mut transaction = pool.begin_with(Db::BEGIN_WRITE).await?;
            let version = next_version_in!(transaction);
            let upsert = sqlx::query_scalar(upsert).bind(id).bind(&identity.issuer).bind(&identity.subject);
            let id: String = upsert.bind(&record).bind(version).fetch_one(&mut *transaction).await?;
            execute_in!(transaction, "DELETE FROM sign_ins WHERE expires_ms <= $1", now_ms).await?;
            execute_in!(transaction, insert, digest, &id, expires_at.as_millisecond()).await?;
            execute_in!(transaction, trim, &id, most).await?;
            transaction.commit().await?;
            Ok(id)
        })
    }

    /// `None` if it has ended.
    pub async fn sign_in(&self, digest: &str) -> Result<Option<SignIn>> {
        let sql = "SELECT person, version, expires_ms FROM sign_ins JOIN people ON id = person \
                   WHERE digest = $1 AND expires_ms > $2";
        let now_ms = Timestamp::now().as_millisecond();
        let row: Option<(String, i64, i64)> = fetch_optional!(self.reader, sql, digest, now_ms).await?;
        Ok(row.map(|(person, person_version, end_ms)| SignIn { person, person_version, expires_at: from_ms(end_ms) }))
    }

    pub async fn delete_sign_in(&self, digest: &str) -> Result<()> {
        execute!(self.writer, "DELETE FROM sign_ins WHERE digest = $1", digest).await.map(drop)
    }

    /// In the order of their versions. A record that cannot be read counts as removed, and so gives no rights.
    pub async fn people_changed_after(&self, version: i64) -> Result<Vec<PersonChange>> {
        type Row = (String, i64, Option<String>);
        let sql = "SELECT id, version, record FROM people WHERE version > $1 ORDER BY version";
        let rows: Vec<Row> = fetch_all!(self.reader, sql, version).await?;
        let change = |(id, version, record): Row| {
            let identity = record.and_then(|record| serde_json::from_str(&record).ok());
            PersonChange { id, version, identity }
        };
        Ok(rows.into_iter().map(change).collect())
    }

    /// Also deletes their sign-ins and share links.
    pub async fn remove_person(&self, person: &Person, actor: &Actor) -> Result<()> {
        let id = &person.id;
        let sql = "UPDATE people SET issuer = NULL, subject = NULL, record = NULL, version = $2 \
                   WHERE id = $1 AND record IS NOT NULL";
        let entry = actor.did(Action::PersonRemoved, Projects::all(), id, json!({"name": person.actor().name}));
        with_pool!(self.writer, |pool| {
            let mut transaction = pool.begin_with(Db::BEGIN_WRITE).await?;
            let version = next_version_in!(transaction);
            if execute_in!(transaction, sql, id, version).await?.rows_affected() > 0 {
                execute_in!(transaction, "DELETE FROM sign_ins WHERE person = $1", id).await?;
                execute_in!(transaction, "DELETE FROM shares WHERE maker = $1", Person::key_of(id)).await?;
                audit_in!(transaction, entry);
            }
            Ok(transaction.commit().await?)
        })
    }
}
