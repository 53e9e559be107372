//! What the run's processes show of the files that they write.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use crate::cli::send::convert;
use crate::cli::send::run::command_line::{self, SEPARATOR, program_name};

/// Each set stops growing here, which a large build can reach.
const MAX_PATHS: usize = 50_000;
/// How many commands are remembered with their arguments, and how many of those.
const MAX_COMMANDS: usize = 2000;
const MAX_ARGUMENTS: usize = 32;
const MAX_PROGRAMS: usize = 8;
const MAX_PATH_BYTES: usize = 4096;
/// Lower numbers are too common in names that have nothing to do with processes.
const MIN_PID: u32 = 100;
/// What these write was made elsewhere.
const DOWNLOADERS: &[&str] =
    &["curl", "wget", "scp", "sftp", "rsync", "aws", "gsutil", "gcloud", "kubectl", "tracedock"];

#[derive(Default)]
pub struct Clues {
    /// The working folders.
    pub folders: BTreeSet<PathBuf>,
    /// Whatever on a command line may be a path. Most are none.
    pub mentioned: BTreeSet<PathBuf>,
    /// The values of options such as `-o`.
    pub outputs: BTreeSet<PathBuf>,
    /// For each output, the other arguments of the command that names it.
    pub arguments_beside: BTreeMap<PathBuf, BTreeSet<PathBuf>>,
    /// The files that were seen open for writing.
    pub opened: BTreeSet<PathBuf>,
    /// The perf, Python and Memray that were started.
    pub programs: Vec<PathBuf>,
    pub pids: HashSet<u32>,
    downloads: BTreeSet<PathBuf>,
}

/// How a process of the run shows that a file is its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Claim {
    /// An option such as `-o` names the file, or the name holds the number of the process.
    Output,
    /// It had the file open for writing, as a program that copies it would too.
    Opened,
}

impl Clues {
    /// `search_path` is the `PATH` of the process.
    pub fn add_command(&mut self, command: &[String], folder: &Path, search_path: &OsStr) {
        insert(&mut self.folders, folder.to_owned());
        self.add_program(command, folder, search_path);
        for words in command_line::flatten(command).split(|word| word == SEPARATOR) {
            // The first command of a script follows its shell and `-c`.
            let mut programs = [words.first(), words.get(2).filter(|_| words[0].ends_with("sh"))].into_iter().flatten();
            let is_download = programs.any(|word| DOWNLOADERS.contains(&program_name(word)));
            let mut previous = "";
            let mut outputs = BTreeSet::new();
            let mut others = BTreeSet::new();
            for word in words.iter().filter(|word| word.len() <= MAX_PATH_BYTES) {
                for (value, is_output) in values(previous, word) {
                    let path = folder.join(value);
                    if is_download {
                        insert(&mut self.downloads, folder.join(path.file_name().unwrap_or_default()));
                        insert(&mut self.downloads, path);
                    } else {
                        insert(if is_output { &mut outputs } else { &mut others }, path);
                    }
                }
                previous = word;
            }
            self.add_paths(outputs, others);
        }
    }

    fn add_paths(&mut self, outputs: BTreeSet<PathBuf>, others: BTreeSet<PathBuf>) {
        // A command with several outputs may be a script that runs a profiler for each.
        if let Ok(output) = outputs.iter().exactly_one()
            && self.arguments_beside.len() < MAX_COMMANDS
        {
            self.arguments_beside.insert(output.clone(), others.iter().take(MAX_ARGUMENTS).cloned().collect());
        }
        outputs.into_iter().for_each(|path| insert(&mut self.outputs, path));
        others.into_iter().for_each(|path| insert(&mut self.mentioned, path));
    }

    /// Only what a process was started as counts, since an argument may name a file that the user would never run.
    fn add_program(&mut self, command: &[String], folder: &Path, search_path: &OsStr) {
        let [word, ..] = command else { return };
        if !convert::is_tool(command) || self.programs.len() == MAX_PROGRAMS {
            return;
        }
        let path = if word.contains('/') { Some(folder.join(word)) } else { convert::find_program(word, search_path) };
        self.programs.extend(path.filter(|path| path.is_file() && !self.programs.contains(path)));
    }

    pub fn add_opened(&mut self, path: PathBuf) {
        insert(&mut self.opened, path);
    }

    /// Spells the paths as the search will find them. This must wait until the files exist.
    pub fn resolve(&mut self) {
        let resolve = |path: PathBuf| path.canonicalize().unwrap_or(path);
        for paths in [&mut self.outputs, &mut self.downloads] {
            *paths = std::mem::take(paths).into_iter().map(resolve).collect();
        }
        let commands = std::mem::take(&mut self.arguments_beside).into_iter();
        self.arguments_beside = commands.map(|(output, arguments)| (resolve(output), arguments)).collect();
    }

    pub fn is_download(&self, path: &Path) -> bool {
        self.downloads.contains(path)
    }

    pub fn claim(&self, path: &Path) -> Option<Claim> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let numbers = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.starts_with('0'));
        let has_pid =
            numbers.filter_map(|word| word.parse().ok()).any(|pid| pid >= MIN_PID && self.pids.contains(&pid));
        if has_pid || self.outputs.contains(path) {
            return Some(Claim::Output);
        }
        self.opened.contains(path).then_some(Claim::Opened)
    }
}

fn insert(paths: &mut BTreeSet<PathBuf>, path: PathBuf) {
    if paths.len() < MAX_PATHS {
        paths.insert(path);
    }
}

/// The parts of an argument that may be paths, and whether each is the value of an option that names an output.
fn values<'a>(previous: &str, word: &'a str) -> Vec<(&'a str, bool)> {
    static OUTPUT_OPTION: LazyLock<Regex> = LazyLock::new(|| {
        let options = r"^-o$|^-(.*[-_.])?(out|outfile|output|outputfile)([-_]|$)|^-.*(cpu|mem|block|mutex)profile$";
        Regex::new(options).expect("the expression is valid")
    });
    let mut values = Vec::new();
    if !word.starts_with('-') {
        values.push((word, OUTPUT_OPTION.is_match(previous)));
    } else if let Some((option, value)) = word.split_once('=') {
        values.push((value, OUTPUT_OPTION.is_match(option)));
    } else if let Some(value) = word.strip_prefix("-o") {
        values.push((value, true));
    }
    // The JVM's options hold lists, as in `-XX:StartFlightRecording=duration=9s,filename=app.jfr`.
    for (name, value) in word.split(',').filter_map(|setting| setting.rsplit_once('=')) {
        values.push((value, word.starts_with("-XX:StartFlightRecording") && name.ends_with("filename")));
    }
    values.retain(|(value, _)| !value.is_empty());
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim(script: &str, path: &str) -> Option<Claim> {
        let mut clues = Clues { pids: [7, 4242].into(), ..Clues::default() };
        clues.add_command(&["sh", "-c", script].map(str::to_owned), Path::new("/job"), OsStr::new(""));
        clues.claim(Path::new(path))
    }

    #[test]
    fn an_option_that_names_an_output_claims_it() {
        for script in [
            "python -m cProfile -o x app.py",
            "perf record -ox app",
            "viztracer --output_file /job/x app.py",
            "pyinstrument --outfile=x app.py",
            "valgrind --tool=callgrind --callgrind-out-file=x app",
            "go test -cpuprofile x",
            "app.test -test.cpuprofile=x",
            "java -XX:StartFlightRecording=duration=9s,filename=x,settings=profile App",
            "java -XX:StartFlightRecording:filename=x App",
        ] {
            assert_eq!(claim(script, "/job/x"), Some(Claim::Output), "{script}");
        }
        for script in ["cp -f a x", "app --profile x", "app --layout=x", "app --filename=x", "curl -o x url"] {
            assert_eq!(claim(script, "/job/x"), None, "{script}");
        }
    }

    #[test]
    fn the_number_of_a_process_claims_a_name() {
        assert_eq!(claim("", "/job/callgrind.out.4242"), Some(Claim::Output));
        for name in ["callgrind.out.42421", "CPU.004242.1.cpuprofile", "run-7.json", "9f4242e.json", "4242/a"] {
            assert_eq!(claim("", &format!("/job/{name}")), None, "{name}");
        }
    }
}
