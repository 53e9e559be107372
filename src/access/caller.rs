//! Who sent a request, and what they may do.

use std::sync::Arc;

use tracedock_model::Session;

use super::{Scope, Token};
use crate::error::{Code, Result};
use crate::store::Share;

#[derive(Clone)]
pub enum Caller {
    /// Whoever reaches a server that has no token.
    Local,
    Token(Arc<Token>),
    /// The holder of a share link.
    Guest(Share),
    /// Someone with no secret, or with one that is not valid.
    Unauthenticated,
}

impl Caller {
    pub fn has(&self, scope: Scope) -> bool {
        match self {
            Self::Local => true,
            Self::Token(token) => token.scopes.contains(&scope) || token.scopes.contains(&Scope::Admin),
            Self::Guest(_) | Self::Unauthenticated => false,
        }
    }

    /// Whether the caller may see a session's command, output and original, if it may read the session at all.
    pub fn reads_private(&self) -> bool {
        match self {
            Self::Guest(share) => share.include_private,
            _ => self.has(Scope::Read),
        }
    }

    /// The token's name. Sessions belong to a name, so that a token can be replaced while its streams are under way.
    pub fn name(&self) -> Option<String> {
        match self {
            Self::Token(token) => Some(token.name.clone()),
            _ => None,
        }
    }

    /// A token without the read scope may send only to its own sessions, because the answers describe the session.
    pub fn check_may_send_to(&self, session: &Session) -> Result<()> {
        if self.has(Scope::Read) || (session.owner.is_some() && session.owner == self.name()) {
            return Ok(());
        }
        Err(Code::Conflict.with(format!(
            "session {} was not created by a token of this name; use that token, or one that can also read",
            session.id
        )))
    }
}
