//! Where the profilers write whose result is several files, or text with no header, going by their options.
//!
//! Knowing these files by name also lets a run say that one is stale, empty or appended to.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use glob::Pattern;

use crate::cli::send::run::command_line::{self, APPEND, program_name};
use crate::cli::send::run::context;

/// Names that only their profiler uses. These are looked for after any command, since a script may hide the profiler.
const DEFAULT_PATTERNS: [&str; 2] = ["scalene-profile.json", "pycrunch-recordings/*/session.chunked.pycrunch-trace"];
const ROCPROF_V2_FILES: &[&str] = &["results_*.csv", "*_trace_*.csv", "*_output.pftrace"];
const ROCPROF_V3_FILES: &[&str] = &[
    "*_results.db",
    "*_results.json",
    "*_results.pftrace",
    "*_trace.csv",
    "*_stats.csv",
    "*_counter_collection.csv",
    "*_agent_info.csv",
];

#[derive(Default)]
pub struct Outputs {
    pub patterns: Vec<String>,
    /// The patterns of the files that the command says it appends to.
    pub appended: Vec<String>,
    /// What to change in a command that can write no file as it stands.
    pub remedy: Option<&'static str>,
}

impl Outputs {
    pub fn of(command: &[String]) -> Self {
        let words = command_line::flatten(command);
        let mut outputs = Self::default();
        for (index, word) in words.iter().enumerate() {
            let rest = &words[index + 1..];
            match program_name(word) {
                "scalene" => outputs.patterns.extend(scalene(rest)),
                "rocprof" => outputs.patterns.extend(rocprof(rest)),
                "rocprofv2" => outputs.patterns.extend(in_rocprof_folders(rest, ROCPROF_V2_FILES)),
                "rocprofv3" => outputs.patterns.extend(in_rocprof_folders(rest, ROCPROF_V3_FILES)),
                "rcprof" => outputs.patterns.extend(rcprof(rest)),
                "strace" => outputs.add_strace(rest),
                "cProfile" => {
                    outputs.remedy = Some("cProfile writes a file only with -o, as in -m cProfile -o app.prof")
                }
                APPEND => outputs.appended.extend(rest.first().map(|path| Pattern::escape(path))),
                _ => {}
            }
        }
        // A command that names the file in some other way too may empty it first.
        let appended = outputs.appended.clone();
        outputs.appended.retain(|path| {
            let mentions = words.iter().filter(|word| Pattern::escape(word) == *path).count();
            mentions <= appended.iter().filter(|other| *other == path).count()
        });
        outputs.patterns.extend(DEFAULT_PATTERNS.map(str::to_owned));
        outputs
    }

    /// Whether the command has one of these profilers.
    pub fn has_profiler(&self) -> bool {
        self.patterns.len() > DEFAULT_PATTERNS.len()
    }

    fn add_strace(&mut self, words: &[String]) {
        let valued = "-a -b -e -E -I -o -O -p -P -s -S -u -U -X --output --trace --trace-path --user";
        let options = Options::parse(words, valued, ShortFlags::Clustered);
        let Some(log) = options.path(&["-o", "--output"]) else {
            self.remedy = Some("strace writes a file only when it is given one, as in strace -f -ttt -T -o trace.log");
            return;
        };
        // With -ff each task has a file of its own.
        let logs = [format!("{log}.[0-9]*"), log];
        if options.has(&["-A", "--output-append-mode"]) {
            self.appended.extend(logs.clone());
        }
        self.patterns.extend(logs);
    }
}

#[derive(PartialEq)]
enum ShortFlags {
    /// `-fo log` is `-f -o log`. This needs a full list of the short options that have a value.
    Clustered,
    Single,
}

/// A profiler's own options, with their values. Those after the profiled program are that program's.
struct Options<'a>(Vec<(String, Option<&'a str>)>);

impl<'a> Options<'a> {
    /// `valued` lists options that have a value. Other words are skipped, up to the first that names a program.
    fn parse(words: &'a [String], valued: &str, flags: ShortFlags) -> Self {
        let is_valued = |name: &str| valued.split(' ').any(|known| known == name);
        let mut words = words.iter().map(String::as_str).peekable();
        let mut options = Vec::new();
        while let Some(word) = words.next().filter(|word| !matches!(*word, "--" | "---")) {
            let mut next_word = || words.next_if(|word| !word.starts_with('-'));
            if word.starts_with("--") {
                options.push(match word.split_once('=') {
                    Some((name, value)) => (name.to_owned(), Some(value)),
                    None => (word.to_owned(), is_valued(word).then(next_word).flatten()),
                });
            } else if let Some(letters) = word.strip_prefix('-') {
                let most = if flags == ShortFlags::Clustered { letters.len() } else { 1 };
                for (at, letter) in letters.char_indices().take(most) {
                    let name = format!("-{letter}");
                    let joined = &letters[at + letter.len_utf8()..];
                    if !is_valued(&name) {
                        options.push((name, None));
                        continue;
                    }
                    // Python's argparse takes `-o=file` too.
                    let joined = joined.strip_prefix('=').filter(|_| flags == ShortFlags::Single).unwrap_or(joined);
                    options.push((name, if joined.is_empty() { next_word() } else { Some(joined) }));
                    break;
                }
            } else if word != "run" && is_program(word) {
                break;
            }
        }
        Self(options)
    }

    fn has(&self, names: &[&str]) -> bool {
        self.0.iter().any(|(name, _)| names.contains(&name.as_str()))
    }

    /// The last value of any of these options, as a pattern that matches only itself.
    fn path(&self, names: &[&str]) -> Option<String> {
        self.0.iter().rfind(|(name, _)| names.contains(&name.as_str()))?.1.map(Pattern::escape)
    }
}

fn is_program(word: &str) -> bool {
    let is_executable = |path: PathBuf| path.metadata().is_ok_and(|meta| meta.is_file() && meta.mode() & 0o111 != 0);
    let folders = std::env::var_os("PATH").unwrap_or_default();
    word.ends_with(".py")
        || is_executable(word.into())
        || std::env::split_paths(&folders).any(|folder| is_executable(folder.join(word)))
}

fn with_endings(path: &str, endings: &[&str]) -> Vec<String> {
    let stem = Path::new(path).with_extension("");
    endings.iter().map(|ending| format!("{}{ending}", stem.display())).collect()
}

fn scalene(words: &[String]) -> Vec<String> {
    let options = Options::parse(words, "-o --outfile --profile-only --profile-exclude", ShortFlags::Single);
    match options.path(&["-o", "--outfile"]) {
        Some(path) if Path::new(&path).extension().is_none() => vec![format!("{path}.json"), path],
        Some(path) => vec![path],
        // This is the default of Scalene 1.5.
        None => vec!["profile.json".to_owned()],
    }
}

/// Without `-o` the results are named after the input file.
fn rocprof(words: &[String]) -> Vec<String> {
    let options = Options::parse(words, "-d -i -m -o -t", ShortFlags::Single);
    let named = options.path(&["-o"]).or_else(|| options.path(&["-i"]));
    with_endings(named.as_deref().unwrap_or("results"), &[".csv", ".json", ".db", ".*stats.csv"])
}

/// By default rocprofv3 writes into a folder named after the host, and each counter pass into `pmc_N`.
fn in_rocprof_folders(words: &[String], names: &[&str]) -> Vec<String> {
    let valued = "-d -i -o --input --output-directory --output-file --plugin";
    let options = Options::parse(words, valued, ShortFlags::Single);
    let host = Pattern::escape(&context::host());
    let prefix = options.path(&["-o", "--output-file"]).and_then(|file| Some(file.rsplit_once('/')?.0.to_owned()));
    let folders = match options.path(&["-d", "--output-directory"]).or(prefix) {
        // What follows a placeholder such as %pid% cannot be known.
        Some(folder) if folder.contains('%') => vec![format!("{}*/**/", folder.split('%').next().unwrap_or_default())],
        Some(folder) => vec![format!("{folder}/**/")],
        None => vec![String::new(), format!("{host}/"), "pmc_*/**/".to_owned()],
    };
    folders.iter().flat_map(|folder| names.iter().map(move |name| format!("{folder}{name}"))).collect()
}

/// rcprof replaces the extension of `-o` with its mode's, and writes to the home folder by default.
fn rcprof(words: &[String]) -> Vec<String> {
    let home = Pattern::escape(&dirs::home_dir().unwrap_or_default().to_string_lossy());
    let defaults = || vec![format!("{home}/Session[0-9]*"), format!("{home}/apitrace")];
    let options = Options::parse(words, "-o --outputfile", ShortFlags::Single);
    let paths = options.path(&["-o", "--outputfile"]).map_or_else(defaults, |path| vec![path]);
    paths.iter().flat_map(|path| with_endings(path, &[".atp", ".csv", ".occupancy"])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outputs(script: &str) -> Outputs {
        Outputs::of(&["sh", "-c", script].map(str::to_owned))
    }

    #[test]
    fn an_output_option_is_found_however_it_is_written() {
        let cases = [
            ("strace -o log true", "log"),
            ("strace -olog true", "log"),
            ("strace -fTo log true", "log"),
            ("strace -ffolog true", "log"),
            ("strace --output=log true", "log"),
            ("strace --output log true", "log"),
            ("strace -eopen -o log true", "log"),
            ("strace -e sync -P /bin/sh -o log true", "log"),
            ("strace -o first -o 'my log' true -o theirs", "my log"),
            ("scalene run -ox.json a.py", "x.json"),
            ("scalene run -o=x.json a.py", "x.json"),
            ("scalene run --outfile=x.json a.py", "x.json"),
            ("python3 -m scalene --profile-only a.py --outfile x.json a.py", "x.json"),
            ("scalene a.py -o theirs.json", "profile.json"),
            ("scalene ./absent; sort -o sorted.json", "profile.json"),
            ("rocprofv3 -dout -- true", "out/**/*_agent_info.csv"),
            ("rocprofv3 --output-directory=out -- true", "out/**/*_agent_info.csv"),
            ("rcprof -oresult.atp true", "result.occupancy"),
        ];
        for (script, pattern) in cases {
            let patterns = outputs(script).patterns;
            assert_eq!(patterns[patterns.len() - DEFAULT_PATTERNS.len() - 1], pattern, "{script}");
        }
    }

    #[test]
    fn only_what_the_command_says_is_taken_for_appended() {
        assert_eq!(outputs("strace -fAo log true >out 2>>errors").appended, ["log.[0-9]*", "log", "errors"]);
        assert_eq!(outputs("a >>kept; b >>kept; a >log; b >>log").appended, ["kept", "kept"]);
        assert!(outputs("strace -EA=1 -o log true -A").appended.is_empty());
    }
}
