//! Which projects give up room when all together hold too much.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use tracedock_model::{Project, Projects};

use crate::error::Result;
use crate::ingest::Ingest;

/// The stored bytes of each project that has a session.
#[derive(Clone)]
pub struct Sizes(BTreeMap<Project, u64>);

impl Ingest {
    pub(super) async fn project_sizes(&self) -> Result<Sizes> {
        let usage = self.store.usage(&Projects::all()).await?;
        Ok(Sizes(usage.into_iter().map(|(project, usage)| (project, usage.stored_bytes)).collect()))
    }
}

impl Sizes {
    pub fn of(&self, project: &Project) -> u64 {
        self.0.get(project).copied().unwrap_or(0)
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }

    pub fn largest_first(&self) -> Vec<(Project, u64)> {
        self.0.clone().into_iter().sorted_by_key(|(_, bytes)| Reverse(*bytes)).collect()
    }

    /// The most that any project may hold if all together are to fit in `max_bytes`. What the small ones do not use is
    /// shared evenly among the others (max-min fairness).
    pub fn fair_share(&self, max_bytes: u64) -> u64 {
        let mut left_bytes = max_bytes;
        for (index, &bytes) in self.0.values().sorted().enumerate() {
            let share_bytes = left_bytes / (self.0.len() - index) as u64;
            if bytes > share_bytes {
                return share_bytes;
            }
            left_bytes -= bytes;
        }
        max_bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_projects_share_what_the_others_leave() {
        let share = |sizes: &[u64]| {
            Sizes(sizes.iter().enumerate().map(|(name, bytes)| (name.to_string().parse().unwrap(), *bytes)).collect())
                .fair_share(100)
        };
        assert_eq!(share(&[]), 100);
        assert_eq!(share(&[500]), 100);
        assert_eq!(share(&[500, 10]), 90);
        assert_eq!(share(&[60, 10, 500]), 45);
        assert_eq!(share(&[40, 10, 500]), 50);
    }
}
