//! Who can read the files of an SQLite database and of a backup, and what a killed backup leaves.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::{Database, Server, wait_for};
use crate::uploads::trace;

/// The binary under a umask that takes nothing away.
fn command(arguments: &[&str], url: &str) -> Command {
    let mut command = Command::new("env");
    // A shell starts a background job with SIGINT ignored, and the command would inherit that from the tests.
    command.args(["--default-signal", "sh", "-c", r#"umask 0 && exec "$@""#, "sh", env!("CARGO_BIN_EXE_tracedock")]);
    command.args(arguments).args(["--database", url]).env_clear();
    command
}

fn serve(url: &str) -> Server {
    let server = Server::spawn(&mut command(&["serve", "--listen", "127.0.0.1:0"], url)).0;
    server.upload(trace(1));
    server
}

/// Each name in the folder, with its mode.
fn modes(folder: &Path) -> Vec<String> {
    let describe = |entry: fs::DirEntry| {
        format!("{} {:o}", entry.file_name().display(), entry.metadata().unwrap().permissions().mode() & 0o777)
    };
    let mut modes: Vec<_> = folder.read_dir().unwrap().map(|entry| describe(entry.unwrap())).collect();
    modes.sort();
    modes
}

/// Whether there is a reserve depends on the disk that the test runs on.
fn modes_but_for_a_private_reserve(folder: &Path) -> Vec<String> {
    modes(folder).into_iter().filter(|file| file != "test.db.reserve 600").collect()
}

const PRIVATE: [&str; 4] = ["test.db 600", "test.db-shm 600", "test.db-wal 600", "test.db.lock 600"];

#[test]
fn a_new_database_its_folder_and_its_backup_are_private() {
    let home = tempfile::tempdir().unwrap();
    let url = format!("sqlite://{}/data/test.db", home.path().display());
    let _server = serve(&url);
    assert_eq!(modes_but_for_a_private_reserve(&home.path().join("data")), PRIVATE);
    assert!(command(&["backup", "backup.db"], &url).current_dir(&home).output().unwrap().status.success());
    assert_eq!(modes(home.path()), ["backup.db 600", "data 700"]);
}

#[test]
fn a_database_that_all_can_read_becomes_private_and_one_for_a_group_stays_so() {
    let database = Database::sqlite();
    let folder = database.folder.path();
    let set_all = |mode| {
        for entry in folder.read_dir().unwrap() {
            fs::set_permissions(entry.unwrap().path(), Permissions::from_mode(mode)).unwrap();
        }
    };
    drop(serve(&database.url));
    set_all(0o644);
    drop(serve(&database.url));
    assert_eq!(modes_but_for_a_private_reserve(folder), PRIVATE);

    set_all(0o640);
    let _server = serve(&database.url);
    assert_eq!(modes(folder)[..3], ["test.db 640", "test.db-shm 640", "test.db-wal 640"]);
}

/// A lock in Postgres holds the backup halfway.
#[test]
fn a_killed_backup_leaves_no_file() {
    let database = Database::postgres();
    Server::start(&database, &[]).upload(trace(1000));
    for signal in [Signal::KILL, Signal::TERM, Signal::INT] {
        let folder = tempfile::tempdir().unwrap();
        database.holding("BEGIN; LOCK TABLE pushes", || {
            let mut backup = command(&["backup", "backup.db"], &database.url);
            let mut backup = backup.current_dir(&folder).env("TMPDIR", folder.path()).spawn().unwrap();
            database.wait_for_backend("wait_event = 'relation' AND query LIKE '%\"pushes\"%'");
            kill_process(Pid::from_child(&backup), signal).unwrap();
            assert!(!wait_for("the backup to end", || backup.try_wait().unwrap()).success());
        });
        assert_eq!(modes(folder.path()), [""; 0]);
    }
}
