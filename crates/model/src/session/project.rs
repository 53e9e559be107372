//! Projects, which keep teams apart. Every session belongs to one.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

const DEFAULT: &str = "default";
const MAX_NAME_BYTES: usize = 64;

/// A project's name, in lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(try_from = "String")]
#[schema(as = ProjectName, value_type = String)]
pub struct Project(Arc<str>);

impl Project {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_default(&self) -> bool {
        self.as_str() == DEFAULT
    }
}

/// The project that every server has.
impl Default for Project {
    fn default() -> Self {
        Self(DEFAULT.into())
    }
}

impl FromStr for Project {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim();
        let is_plain = name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        if !is_plain || name.len() > MAX_NAME_BYTES {
            return Err(format!(
                "a project's name has 1 to {MAX_NAME_BYTES} of a-z, 0-9 and -_. and starts with a letter or a digit"
            ));
        }
        Ok(Self(name.to_ascii_lowercase().into()))
    }
}

impl TryFrom<String> for Project {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Project {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Some projects, or all that exist now or later. Whatever reads or changes a session for a caller needs one of these,
/// and takes a session outside it for one that does not exist.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Projects(Option<Arc<BTreeSet<Project>>>);

impl Projects {
    /// For the server's own work, and for those who were given every project. The linter refuses it in the code that
    /// answers requests.
    pub fn all() -> Self {
        Self(None)
    }

    pub fn none() -> Self {
        Self(Some(Arc::default()))
    }

    /// `None` for all.
    pub fn names(&self) -> Option<&BTreeSet<Project>> {
        self.0.as_deref()
    }

    pub fn is_all(&self) -> bool {
        self.0.is_none()
    }

    pub fn is_empty(&self) -> bool {
        self.names().is_some_and(BTreeSet::is_empty)
    }

    /// The project, if there is exactly one.
    pub fn only(&self) -> Option<&Project> {
        self.names().filter(|names| names.len() == 1)?.first()
    }

    pub fn contains(&self, project: &Project) -> bool {
        self.names().is_none_or(|names| names.contains(project))
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.names().is_none_or(|names| other.names().is_some_and(|others| others.is_subset(names)))
    }

    pub fn union(&self, other: &Self) -> Self {
        Self(self.names().zip(other.names()).map(|(names, others)| Arc::new(names | others)))
    }

    pub fn intersection(&self, other: &Self) -> Self {
        match self.names() {
            None => other.clone(),
            Some(names) => names.iter().filter(|name| other.contains(name)).cloned().collect(),
        }
    }
}

impl From<Project> for Projects {
    fn from(project: Project) -> Self {
        Self::from_iter([project])
    }
}

impl FromIterator<Project> for Projects {
    fn from_iter<I: IntoIterator<Item = Project>>(projects: I) -> Self {
        Self(Some(Arc::new(projects.into_iter().collect())))
    }
}

/// `*` for all, and otherwise the names with commas between.
impl fmt::Display for Projects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(names) = self.names() else { return f.pad("*") };
        f.pad(&Vec::from_iter(names.iter().map(Project::as_str)).join(","))
    }
}

impl FromStr for Projects {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "*" { Ok(Self::all()) } else { text.split_terminator(',').map(str::parse).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_plain_and_its_case_does_not_matter() {
        assert_eq!(" Team-A.1_x ".parse::<Project>().unwrap().as_str(), "team-a.1_x");
        for name in ["", ".", "..", "-a", "a/b", "a,b", "a|b", "*", "a b", "é", "a\0", &"a".repeat(65)] {
            assert!(name.parse::<Project>().is_err(), "{name:?}");
        }
    }

    #[test]
    fn sets_combine_as_their_members_do() {
        let sets = ["*", "", "a", "a,b", "b,c"].map(|text| text.parse::<Projects>().unwrap());
        let members = ["a", "b", "c", "later"].map(|name| name.parse::<Project>().unwrap());
        for left in &sets {
            assert_eq!(&left.to_string().parse::<Projects>().unwrap(), left);
            for right in &sets {
                assert_eq!(left.covers(right), members.iter().all(|it| left.contains(it) || !right.contains(it)));
                for it in &members {
                    assert_eq!(left.union(right).contains(it), left.contains(it) || right.contains(it));
                    assert_eq!(left.intersection(right).contains(it), left.contains(it) && right.contains(it));
                }
            }
        }
    }
}
