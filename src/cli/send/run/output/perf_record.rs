//! Keeps `perf record` writing perf.data. With no `-o`, it writes its recording to standard output if that is a pipe,
//! and the output that a run records is one.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::Stdout;
use crate::cli::send::run::command_line::{self, SEPARATOR, program_name};

const MAX_SCRIPT_BYTES: u64 = 256 << 10;
const MAX_SCRIPTS: usize = 16;
/// The programs and shell words that run the command which follows them.
#[rustfmt::skip]
const LAUNCHERS: &[&str] = &[
    "sudo", "env", "nice", "ionice", "chrt", "taskset", "numactl", "setarch", "stdbuf", "timeout", "time", "nohup",
    "sh", "bash", "dash", "zsh", "exec", "command", "source", ".", "if", "then", "else", "do", "!", "{",
];
/// The paths by which a program opens its standard output again. That fails for a socket.
const STDOUT_PATHS: [&str; 3] = ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"];

/// Gives `perf record` its default as an option, where that is the command. A later `-o` overrides it.
pub fn name_output(command: &[OsString]) -> Vec<OsString> {
    let words: Vec<_> = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let mut command = command.to_vec();
    if let Some(options) = record_options(&words) {
        let at = words.len() - options.len();
        command.splice(at..at, ["-o".into(), "perf.data".into()]);
    }
    command
}

/// The standard output for a command that has been through [`name_output`]. It is a pipe unless the command's script
/// runs `perf record` with no `-o`.
pub fn stdout_for(command: &[String]) -> Stdout {
    let mut words = words_of(command);
    let programs = words.split(|word| word == SEPARATOR).filter_map(|words| launched(words).first());
    let scripts: Vec<_> = programs.filter_map(|path| script(path)).take(MAX_SCRIPTS).collect();
    for script in scripts {
        words.extend(words_of(&[SEPARATOR.to_owned(), "-c".to_owned(), script]));
    }
    let is_output = |word: &String| word.starts_with("-o") || word.starts_with("--output");
    let mut recordings = words.split(|word| word == SEPARATOR).filter_map(record_options);
    if recordings.all(|options| options.iter().any(is_output)) {
        Stdout::Pipe
    } else if words.iter().any(|word| STDOUT_PATHS.iter().any(|path| word.contains(path))) {
        Stdout::Inherited
    } else {
        Stdout::Socket
    }
}

/// The words of a command and of the script of its `sh -c`, without comments.
fn words_of(command: &[String]) -> Vec<String> {
    static COMMENT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)(^|[ \t])#.*").expect("the expression is valid"));
    let command: Vec<_> = command.iter().map(|word| COMMENT.replace_all(word, "").into_owned()).collect();
    command_line::flatten(&command)
}

/// The command from its program on, past launchers and their options, assignments and numbers.
fn launched(words: &[String]) -> &[String] {
    let is_preamble = |word: &&String| {
        LAUNCHERS.contains(&program_name(word))
            || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
            || word.contains('=')
    };
    &words[words.iter().take_while(is_preamble).count()..]
}

/// What follows `perf record`, if that is the command. A script may have perf's path in a variable.
fn record_options(words: &[String]) -> Option<&[String]> {
    let [program, verb, options @ ..] = launched(words) else { return None };
    (["perf", "$perf", "${perf}", "$PERF", "${PERF}"].contains(&program_name(program)) && verb == "record")
        .then_some(options)
}

fn script(path: &str) -> Option<String> {
    let mut bytes = Vec::new();
    // Opening a named pipe would wait for its writer.
    let file = File::open(Some(path).filter(|path| Path::new(path).is_file())?).ok()?;
    file.take(MAX_SCRIPT_BYTES).read_to_end(&mut bytes).ok()?;
    (bytes.starts_with(b"#!") || path.ends_with(".sh")).then(|| String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_command_that_is_perf_record_is_given_an_output() {
        let named = |command: &str| {
            let words: Vec<_> = command.split(' ').map(OsString::from).collect();
            name_output(&words).join(" ".as_ref())
        };
        assert_eq!(named("/bin/perf record app"), "/bin/perf record -o perf.data app");
        assert_eq!(named("env A=1 taskset -c 0 perf record app"), "env A=1 taskset -c 0 perf record -o perf.data app");
        for command in ["echo perf record done", "nice echo perf record", "perf stat app record"] {
            assert_eq!(named(command), command);
        }
    }

    #[test]
    fn only_a_script_that_runs_perf_record_loses_its_pipe() {
        for (script, expected) in [
            ("make && sudo perf record -g ./app", Stdout::Socket),
            ("# Don't ask.\nfor n in 1 2; do \"$PERF\" record -- app -o x; done", Stdout::Socket),
            ("perf record app; echo done > /dev/stdout", Stdout::Inherited),
            ("perf record -g \\\n -o x app", Stdout::Pipe),
            ("# to profile: make; perf record app\napp", Stdout::Pipe),
            ("echo 'try this; perf record app'; echo perf record", Stdout::Pipe),
        ] {
            assert_eq!(stdout_for(&["sh", "-c", script].map(str::to_owned)), expected, "{script}");
        }
    }
}
