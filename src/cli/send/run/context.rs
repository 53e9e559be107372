//! Where a run happens and what it runs. Of the environment only the variables named here are recorded.

use std::process::{Command, Stdio};

use tracedock_client::{KnownSecrets, Secrets};

use super::command_line;

/// GitHub Actions, GitLab, Buildkite, CircleCI, Azure Pipelines, Bitbucket, Travis and Jenkins.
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
pub fn labels() -> impl Iterator<Item = (String, String)> {
    let commit = git(&["rev-parse", "--verify", "--quiet", "HEAD"]).or_else(|| variable(COMMIT_VARIABLES));
    let branch = git(&["symbolic-ref", "--quiet", "HEAD"]).or_else(|| variable(BRANCH_VARIABLES));
    let branch = branch.map(|name| name.trim_start_matches("refs/heads/").trim_start_matches("origin/").to_owned());
    let labels = [("host", Some(host())), ("commit", commit), ("branch", branch)];
    labels.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)))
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
    token.into_iter().for_each(|token| known.add_token(token));
    for (name, value) in std::env::vars_os() {
        known.add_variable(&name.to_string_lossy(), &value.to_string_lossy());
    }
    known.add_arguments(&command_line::of(command));
    known.build()
}

/// The command as one would type it into a shell, cut where it would crowd out the rest of the metadata.
pub fn quote(words: &[String]) -> String {
    const MAX_BYTES: usize = 32 << 10;
    let quote = |word: &String| {
        let is_plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-+=/.,:@%".contains(c));
        if is_plain { word.clone() } else { format!("'{}'", word.replace('\'', r"'\''")) }
    };
    let command = words.iter().map(quote).collect::<Vec<_>>().join(" ");
    if command.len() > MAX_BYTES {
        format!("{}…", &command[..command.floor_char_boundary(MAX_BYTES)])
    } else {
        command
    }
}
