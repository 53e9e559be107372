//! Who sent a request, and what they may do.

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use tracedock_model::Session;

use super::{Rights, Scope};
use crate::error::{Code, Error, Result};
use crate::store::{Actor, ActorKind, Person, Share};

#[derive(Clone)]
pub enum Caller {
    /// Whoever reaches a server that has no token.
    Local,
    Member(Arc<Member>),
    /// The holder of a share link.
    Guest(Arc<Share>),
    /// Someone with no secret.
    Unauthenticated,
}

/// A token, a person or a CI job.
pub struct Member {
    pub actor: Actor,
    /// Its share links are stored under this, and work while whoever has this key may read their sessions.
    pub key: String,
    pub rights: Rights,
    /// When its secret stops working.
    pub expires_at: Option<Timestamp>,
}

impl Member {
    /// `None` while its secret works.
    pub fn expired_at(&self) -> Option<Timestamp> {
        self.expires_at.filter(|end| *end <= Timestamp::now())
    }

    /// The id of the person, whether they came with their sign-in or with a personal token.
    pub fn person(&self) -> Option<&str> {
        self.actor.id.as_deref().filter(|_| self.actor.kind == ActorKind::Person)
    }

    pub fn is_personal_token(&self) -> bool {
        self.person().is_some_and(|id| self.key != Person::key_of(id))
    }
}

impl Caller {
    /// A guest has none, since a share link reads only its own session.
    pub fn rights(&self) -> &Rights {
        static EVERYTHING: LazyLock<Rights> = LazyLock::new(Rights::everything);
        static NOTHING: LazyLock<Rights> = LazyLock::new(Rights::default);
        match self {
            Self::Local => &EVERYTHING,
            Self::Member(member) => &member.rights,
            Self::Guest(_) | Self::Unauthenticated => &NOTHING,
        }
    }

    /// Whether the scope holds in any project.
    pub fn has(&self, scope: Scope) -> bool {
        self.rights().scopes().any(|held| held == scope)
    }

    /// Whether the caller may see a session's command, output and original, if it may read the session at all.
    pub fn reads_private(&self) -> bool {
        match self {
            Self::Guest(share) => share.include_private,
            _ => self.has(Scope::Read),
        }
    }

    pub fn member(&self) -> Option<&Member> {
        if let Self::Member(member) = self { Some(member) } else { None }
    }

    /// Sessions belong to a name, so that a token can be replaced while its streams are under way.
    pub fn name(&self) -> Option<String> {
        self.member().map(|member| member.actor.name.clone())
    }

    pub fn actor(&self) -> Actor {
        self.member().map_or_else(|| Actor::local("no token"), |member| member.actor.clone())
    }

    /// The refusal of a request that needs `scope`. `place` completes "this needs the scope ...".
    pub fn refusal(&self, scope: Scope, place: &str) -> Error {
        let name = self.name().unwrap_or_default();
        // It names none of the caller's other projects, since a project's list of rejections may show it.
        let held = Vec::from_iter(self.rights().scopes().map(<&str>::from)).join(",");
        let held = match (&*held, place) {
            ("", _) => "has no role in any project; an admin can grant one".to_owned(),
            (held, "") => format!("has {held}"),
            _ => "lacks it".to_owned(),
        };
        Code::Forbidden.with(format!("this needs the {scope} scope{place}, and {name:?} {held}"))
    }

    /// Who cannot read a session may send to it only if it is their own, because the answers describe the session.
    pub fn check_may_send_to(&self, session: &Session) -> Result<()> {
        let is_own = session.owner.is_some() && session.owner == self.name() && session.series.is_none();
        if is_own || self.rights().projects(Scope::Read).contains(&session.project) {
            return Ok(());
        }
        Err(Code::Conflict
            .with(format!(
                "session {} was not created by a token of this name; use that token, or one that can also read",
                session.id
            ))
            .curable())
    }
}
