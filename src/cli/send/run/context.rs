//! What a run takes from its surroundings: labels, and secrets to mask. Only the variables named here are recorded.

use std::process::{Command, Stdio};

use tracedock_client::delivery::{KnownSecrets, Secrets};

use super::command_line;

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

pub fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// `host`, `commit` and `branch`, as far as they are known. A CI checkout often has no branch, or no git.
pub fn labels() -> Vec<(String, String)> {
    let commit = git(&["rev-parse", "--verify", "--quiet", "HEAD"]).or_else(|| variable(COMMIT_VARIABLES));
    let branch = git(&["symbolic-ref", "--quiet", "HEAD"]).or_else(|| variable(BRANCH_VARIABLES));
    let branch = branch.map(|name| name.trim_start_matches("refs/heads/").trim_start_matches("origin/").to_owned());
    let labels = [("host", Some(host())), ("commit", commit), ("branch", branch)];
    labels.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn variable(names: &[&str]) -> Option<String> {
    names.iter().filter_map(|name| std::env::var(name).ok()).find(|value| !value.is_empty())
}

/// The secrets in the environment and on the command line, which the program may repeat.
pub fn secrets(token: Option<&str>, command: &[String]) -> Secrets {
    let mut known = KnownSecrets::default();
    token.into_iter().for_each(|token| known.add_token(token.trim()));
    for (name, value) in std::env::vars_os() {
        known.add_variable(&name.to_string_lossy(), &value.to_string_lossy());
    }
    known.add_arguments(&command_line::flatten(command));
    known.build()
}
