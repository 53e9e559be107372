//! The codes of `tracedock login`, and the personal tokens that they are exchanged for.

use jiff::{SignedDuration, Timestamp};

use super::{Action, Actor, Dialect, Store, TokenRow};
use crate::error::Result;

const MAX_CODES_PER_PERSON: i64 = 10;
/// The row of a personal token that has ended stays for a while, so that what was spooled with it finds its project.
const ENDED_TOKEN_TIME: SignedDuration = SignedDuration::from_hours(7 * 24);
const MAX_ENDED_TOKENS_PER_PERSON: i64 = 10;

pub struct LoginCode {
    pub digest: String,
    pub person: String,
    pub challenge: String,
    /// The token that the person approved, as JSON.
    pub terms: String,
}

pub enum Exchange {
    Made,
    CodeIsUsed,
    TooManyTokens,
}

impl Store {
    /// Also removes the codes that have expired, and this person's oldest.
    pub async fn add_login_code(&self, code: &LoginCode, expires_at: Timestamp) -> Result<()> {
        let LoginCode { digest, person, challenge, terms } = code;
        let insert =
            "INSERT INTO login_codes (digest, person, challenge, terms, expires_ms) VALUES ($1, $2, $3, $4, $5)";
        let trim = "DELETE FROM login_codes WHERE expires_ms <= $3 OR (person = $1 AND digest NOT IN \
                    (SELECT digest FROM login_codes WHERE person = $1 ORDER BY expires_ms DESC LIMIT $2))";
        with_pool!(self.writer, |pool| {
            let mut transaction = pool.begin_with(Db::BEGIN_WRITE).await?;
            if let Some(lock) = Db::LOCK_PEOPLE {
                execute_in!(transaction, lock).await?;
            }
            execute_in!(transaction, trim, person, MAX_CODES_PER_PERSON - 1, Timestamp::now().as_millisecond()).await?;
            execute_in!(transaction, insert, digest, person, challenge, terms, expires_at.as_millisecond()).await?;
            Ok(transaction.commit().await?)
        })
    }

    /// `None` if it was used or has expired.
    pub async fn login_code(&self, digest: &str) -> Result<Option<LoginCode>> {
        let sql = "SELECT digest, person, challenge, terms FROM login_codes WHERE digest = $1 AND expires_ms > $2";
        let row = fetch_optional!(self.reader, sql, digest, Timestamp::now().as_millisecond()).await?;
        Ok(row.map(|(digest, person, challenge, terms)| LoginCode { digest, person, challenge, terms }))
    }

    /// Swaps the code for the token, unless the person has `most` working ones. Also removes tokens that have ended.
    pub async fn exchange_login_code(
        &self,
        code: &LoginCode,
        token: &TokenRow,
        most: i64,
        actor: &Actor,
    ) -> Result<Exchange> {
        let TokenRow { digest, name, scopes, .. } = token;
        let insert = "INSERT INTO tokens (digest, name, scopes, projects, created_ms, expires_ms, person, person_name) \
                      SELECT $1, $2, $3, $4, $5, $6, $7, $8 \
                      WHERE (SELECT count(*) FROM tokens WHERE person = $7 AND revoked_ms IS NULL AND expires_ms > $5) < $9";
        let remove_old = "DELETE FROM tokens WHERE person IS NOT NULL AND coalesce(revoked_ms, expires_ms) < $1";
        let trim = "DELETE FROM tokens WHERE person = $1 AND (revoked_ms IS NOT NULL OR expires_ms <= $2) AND digest NOT IN \
                    (SELECT digest FROM tokens WHERE person = $1 AND (revoked_ms IS NOT NULL OR expires_ms <= $2) \
                    ORDER BY coalesce(revoked_ms, expires_ms) DESC LIMIT $3)";
        let person = &code.person;
        let projects = token.projects.to_string();
        let now_ms = token.created_at.as_millisecond();
        let end_ms = token.expires_at.map(Timestamp::as_millisecond);
        with_pool!(self.writer, |pool| {
            let mut transaction = pool.begin_with(Db::BEGIN_WRITE).await?;
            if let Some(lock) = Db::LOCK_PEOPLE {
                execute_in!(transaction, lock).await?;
            }
            let taken = execute_in!(transaction, "DELETE FROM login_codes WHERE digest = $1", &code.digest).await?;
            if taken.rows_affected() == 0 {
                return Ok(Exchange::CodeIsUsed);
            }
            let added = execute_in!(
                transaction,
                insert,
                digest,
                name,
                scopes,
                &projects,
                now_ms,
                end_ms,
                person,
                &actor.name,
                most
            );
            if added.await?.rows_affected() == 0 {
                return Ok(Exchange::TooManyTokens);
            }
            execute_in!(transaction, remove_old, (token.created_at - ENDED_TOKEN_TIME).as_millisecond()).await?;
            execute_in!(transaction, trim, person, now_ms, MAX_ENDED_TOKENS_PER_PERSON).await?;
            audit_in!(transaction, token.entry(actor, Action::TokenCreated));
            transaction.commit().await?;
            Ok(Exchange::Made)
        })
    }
}
