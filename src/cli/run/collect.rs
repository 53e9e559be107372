//! Finds the files that a run wrote.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use glob::Pattern;

use crate::client::LocalFile;

/// Names that only their profiler uses. These are looked for after any command, since a script may hide the profiler.
const UNMISTAKABLE: [&str; 2] = ["scalene-profile.json", "pycrunch-recordings/*/session.chunked.pycrunch-trace"];

pub fn parse_glob(text: &str) -> Result<String, glob::PatternError> {
    Pattern::new(text).map(|_| text.to_owned())
}

/// Changes with any write, and not with `chmod`. Comparing two of these needs no agreement between our clock and the file system's.
type Stamp = (u64, u64, [i64; 2]);

pub struct Collector {
    patterns: Vec<String>,
    before: BTreeMap<PathBuf, (Stamp, LocalFile)>,
}

impl Collector {
    /// Notes what is there before the run.
    pub fn new(globs: &[String], command: &[String]) -> Self {
        let patterns = if globs.is_empty() { usual_paths(command) } else { globs.to_vec() };
        Self { before: scan(&patterns), patterns }
    }

    pub fn written(&self) -> Vec<LocalFile> {
        let is_stale = |path: &PathBuf, stamp: &Stamp| self.before.get(path).is_some_and(|(before, _)| before == stamp);
        let fresh =
            scan(&self.patterns).into_iter().filter(|(path, (stamp, file))| file.bytes > 0 && !is_stale(path, stamp));
        fresh.map(|(_, (_, file))| file).collect()
    }

    /// What follows "the run wrote", when it wrote nothing.
    pub fn describe(&self) -> String {
        const MAX_SHOWN: usize = 6;
        let shown = self.patterns[..self.patterns.len().min(MAX_SHOWN)].join(", ");
        let more = if self.patterns.len() > MAX_SHOWN { " or the like" } else { "" };
        let stale = match self.before.len() {
            0 => String::new(),
            count => format!(" (stale files from before the run were left out: {count})"),
        };
        format!("no file that matches {shown}{more}{stale}")
    }
}

/// What cannot be read does not match.
fn scan(patterns: &[String]) -> BTreeMap<PathBuf, (Stamp, LocalFile)> {
    let mut files = BTreeMap::new();
    for path in patterns.iter().filter_map(|pattern| glob::glob(pattern).ok()).flatten().flatten() {
        for file in LocalFile::find(&path).unwrap_or_default() {
            let Ok(meta) = file.path.metadata() else { continue };
            let stamp = (meta.ino(), meta.len(), [meta.mtime(), meta.mtime_nsec()]);
            // The folders tell the passes of one rocprof run apart, and the recordings of pycrunch-trace.
            let name = file.name.map(|name| path.with_file_name(name).to_string_lossy().into_owned());
            files.insert(file.path.clone(), (stamp, LocalFile { name, ..file }));
        }
    }
    files
}

/// Where the profilers that the command names write, going by their options.
fn usual_paths(command: &[String]) -> Vec<String> {
    // The word after `sh -c` is a command of its own.
    let is_script = |index: usize| index > 0 && command[index - 1] == "-c";
    let words = command.iter().enumerate();
    let words: Vec<&str> = words
        .flat_map(|(index, word)| if is_script(index) { word.split_whitespace().collect() } else { vec![&**word] })
        .collect();
    let mut patterns = Vec::new();
    for (index, word) in words.iter().enumerate() {
        let options = Options::of(&words[index + 1..]);
        patterns.extend(match word.rsplit('/').next().unwrap_or_default() {
            "scalene" => scalene(&options),
            "rocprof" => rocprof(&options),
            "rocprofv2" => in_rocprof_folders(&options, &["results_*.csv", "*_trace_*.csv", "*_output.pftrace"]),
            "rocprofv3" => in_rocprof_folders(
                &options,
                &[
                    "*_results.db",
                    "*_results.json",
                    "*_results.pftrace",
                    "*_trace.csv",
                    "*_stats.csv",
                    "*_counter_collection.csv",
                    "*_agent_info.csv",
                ],
            ),
            "rcprof" => rcprof(&options),
            // With -ff each task has a file of its own.
            "strace" => {
                options.path(&["-o", "--output"]).map(|log| vec![format!("{log}.[0-9]*"), log]).unwrap_or_default()
            }
            _ => Vec::new(),
        });
    }
    patterns.extend(UNMISTAKABLE.map(str::to_owned));
    patterns
}

/// A profiler's own options. Those after the profiled program are that program's.
struct Options<'a>(&'a [&'a str]);

impl<'a> Options<'a> {
    fn of(words: &'a [&'a str]) -> Self {
        let is_executable = |path: &Path| path.metadata().is_ok_and(|meta| meta.is_file() && meta.mode() & 0o111 != 0);
        let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
        let is_program = |word: &str| {
            is_executable(Path::new(word)) || folders.iter().any(|folder| is_executable(&folder.join(word)))
        };
        let ends_options = |index: usize| {
            let is_output =
                index > 0 && (matches!(words[index - 1], "-o" | "-d") || words[index - 1].starts_with("--out"));
            let word = words[index];
            matches!(word, "--" | "---") || (!is_output && word != "run" && (word.ends_with(".py") || is_program(word)))
        };
        Self(&words[..(0..words.len()).find(|&index| ends_options(index)).unwrap_or(words.len())])
    }

    /// The value of one of these options, as a pattern that matches only itself.
    fn path(&self, names: &[&str]) -> Option<String> {
        let value = self.0.iter().enumerate().find_map(|(index, word)| match word.split_once('=') {
            Some((name, value)) => names.contains(&name).then_some(value),
            None => self.0.get(index + 1).copied().filter(|_| names.contains(word)),
        });
        value.map(Pattern::escape)
    }
}

fn with_endings(path: &str, endings: &[&str]) -> Vec<String> {
    let stem = Path::new(path).with_extension("");
    endings.iter().map(|ending| format!("{}{ending}", stem.display())).collect()
}

fn scalene(options: &Options) -> Vec<String> {
    match options.path(&["-o", "--outfile"]) {
        Some(path) if Path::new(&path).extension().is_none() => vec![format!("{path}.json"), path],
        Some(path) => vec![path],
        // Scalene 1.5's name.
        None => vec!["profile.json".to_owned()],
    }
}

/// Without `-o` the results are named after the input file.
fn rocprof(options: &Options) -> Vec<String> {
    let named = options.path(&["-o"]).or_else(|| options.path(&["-i"]));
    with_endings(named.as_deref().unwrap_or("results"), &[".csv", ".json", ".db", ".*stats.csv"])
}

/// By default rocprofv3 writes into a folder named after the host, and each counter pass into `pmc_N`.
fn in_rocprof_folders(options: &Options, names: &[&str]) -> Vec<String> {
    let host = Pattern::escape(&super::context::host());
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
fn rcprof(options: &Options) -> Vec<String> {
    let home = Pattern::escape(&dirs::home_dir().unwrap_or_default().to_string_lossy());
    let defaults = || vec![format!("{home}/Session[0-9]*"), format!("{home}/apitrace")];
    let paths = options.path(&["-o", "--outputfile"]).map_or_else(defaults, |path| vec![path]);
    paths.iter().flat_map(|path| with_endings(path, &[".atp", ".csv", ".occupancy"])).collect()
}
