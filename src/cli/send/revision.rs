//! The labels that say which code is being profiled. Only the variables named here are recorded.

use std::process::{Command, Stdio};

/// The variables of GitHub Actions, GitLab, Buildkite, CircleCI, Azure Pipelines, Bitbucket, Travis and Jenkins.
const COMMIT_VARIABLES: &[&str] = &[
    "GITHUB_SHA",
    "CI_COMMIT_SHA",
    "BUILDKITE_COMMIT",
    "CIRCLE_SHA1",
    "BUILD_SOURCEVERSION",
    "BITBUCKET_COMMIT",
    "TRAVIS_COMMIT",
    "GIT_COMMIT",
];
/// Where a service has two, the one for a pull request's own branch comes first.
const BRANCH_VARIABLES: &[&str] = &[
    "GITHUB_HEAD_REF",
    "GITHUB_REF_NAME",
    "CI_COMMIT_REF_NAME",
    "BUILDKITE_BRANCH",
    "CIRCLE_BRANCH",
    "SYSTEM_PULLREQUEST_SOURCEBRANCH",
    "BUILD_SOURCEBRANCH",
    "BITBUCKET_BRANCH",
    "TRAVIS_PULL_REQUEST_BRANCH",
    "TRAVIS_BRANCH",
    "BRANCH_NAME",
    "GIT_BRANCH",
];

/// `commit` and `branch`, as far as they are known. A CI checkout often has no branch, or no git.
pub fn labels() -> Vec<(String, String)> {
    let commit = git(&["rev-parse", "--verify", "--quiet", "HEAD"]).or_else(|| variable(COMMIT_VARIABLES));
    let branch = git(&["symbolic-ref", "--quiet", "HEAD"]).or_else(|| variable(BRANCH_VARIABLES));
    let branch = branch.map(|name| name.trim_start_matches("refs/heads/").trim_start_matches("origin/").to_owned());
    let labels = [("commit", commit), ("branch", branch)];
    labels.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn variable(names: &[&str]) -> Option<String> {
    names.iter().filter_map(|name| std::env::var(name).ok()).find(|value| !value.is_empty())
}
