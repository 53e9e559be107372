//! A server's copy of the people. What one may do is today's grants, applied to their latest sign-in.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;

use super::{Grant, Member, Rights};
use crate::error::Result;
use crate::store::{Person, PersonChange, Store};

#[derive(Default)]
pub struct People {
    grants: Arc<[Grant]>,
    /// Each person, and their rights once someone has asked for them.
    by_key: HashMap<String, (Arc<Person>, OnceLock<Rights>)>,
    /// Every change up to this version is included.
    pub version: i64,
}

impl People {
    /// Reads only the people who have changed, and copies nothing unless some have or the grants differ.
    pub async fn reread(self: &Arc<Self>, store: &Store, grants: &Arc<[Grant]>) -> Result<Arc<Self>> {
        let changes = store.people_changed_after(self.version).await?;
        if changes.is_empty() && self.grants == *grants {
            return Ok(self.clone());
        }
        let version = changes.last().map_or(self.version, |change| change.version);
        let mut by_key: HashMap<_, _> =
            self.by_key.iter().map(|(key, (person, _))| (key.clone(), (person.clone(), OnceLock::new()))).collect();
        for PersonChange { id, identity, .. } in changes {
            let key = Person::key_of(&id);
            match identity {
                Some(identity) => by_key.insert(key, (Arc::new(Person { id, identity }), OnceLock::new())),
                None => by_key.remove(&key),
            };
        }
        Ok(Arc::new(Self { grants: grants.clone(), by_key, version }))
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = &Person> {
        self.by_key.values().map(|(person, _)| &**person)
    }

    /// `None` for someone who was removed. `expires_at` is the end of the secret that they came with.
    pub fn member(&self, key: &str, expires_at: Option<Timestamp>) -> Option<Member> {
        let (person, rights) = self.by_key.get(key)?;
        let own = self.grants.iter().filter(|grant| grant.is_for(&person.identity));
        let rights = rights.get_or_init(|| Grant::rights_of_all(own));
        Some(Member { actor: person.actor(), key: key.to_owned(), rights: rights.clone(), expires_at })
    }
}
