//! A Memray capture, as a pprof profile.
//!
//! Memray's own commands export only what is live at the peak or at the end, so a script uses its reader instead.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::Command;

use itertools::Itertools;

use super::{Conversion, find_program, tool};

/// `python -c` imports from the working folder first, where a file of the user's may be named as a module is.
const SCRIPT: &str = concat!("import sys; sys.path[:] = filter(None, sys.path)\n", include_str!("memray_to_pprof.py"));
/// The script's exit statuses.
const NO_MEMRAY: i32 = 3;
const CUT_SHORT: i32 = 4;

pub fn convert(path: &Path, programs: &[PathBuf], runner: tool::Runner) -> io::Result<Conversion> {
    let mut failure = None;
    for python in interpreters(programs) {
        let mut command = Command::new(&python);
        command.args(["-c", SCRIPT]).arg(path);
        let finished = match tool::run(&mut command, runner, |profile, out| io::copy(profile, out)) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            finished => finished?,
        };
        let loss = match finished.status.code() {
            Some(0) => None,
            Some(CUT_SHORT) => Some("ends early, as it does when its program is killed".to_owned()),
            Some(NO_MEMRAY) => continue,
            // Another Python may have the release of Memray that wrote the file.
            _ => {
                failure.get_or_insert_with(|| finished.failure(&format!("Memray's reader in {}", python.display())));
                continue;
            }
        };
        return Ok(Conversion { path: finished.output, has_secrets: finished.has_secrets, loss, mark: None });
    }
    let advice = "no Python with Memray was found; put the one that recorded it on the PATH, or `pip install memray`";
    Err(failure.unwrap_or_else(|| io::Error::other(advice)))
}

pub fn is_python(name: &str) -> bool {
    name.strip_prefix("python").is_some_and(|version| version.chars().all(|c| c.is_ascii_digit() || ".t".contains(c)))
}

/// The Pythons that may have Memray, the likeliest first.
fn interpreters(programs: &[PathBuf]) -> Vec<PathBuf> {
    let on_path = find_program("memray", &std::env::var_os("PATH").unwrap_or_default());
    let python_of = |program: &PathBuf| match program.file_name()?.to_str()? {
        // A virtual environment has its Python beside its commands. pipx and uv link to such a command.
        "memray" => Some(program.canonicalize().ok()?.with_file_name("python")),
        name => is_python(name).then(|| program.clone()),
    };
    let found = programs.iter().chain(&on_path).filter_map(python_of);
    found.chain(["python3", "python"].map(PathBuf::from)).unique().collect()
}
