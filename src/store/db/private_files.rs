//! Files that only their owner may read. A database holds commands, output and the environments in uploaded files.

use std::fs::{DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

pub const FILE_MODE: u32 = 0o600;
const FOLDER_MODE: u32 = 0o700;
/// What SQLite and the server add to the database's name for the files beside it.
const SUFFIXES: [&str; 6] = ["", "-wal", "-shm", "-journal", ".lock", ".reserve"];

/// Like [`File::create`], except that a new file is private.
pub fn create_private(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(FILE_MODE).open(path)
}

/// Makes an empty database and the folders above it, if there is none. SQLite gives its logs the database's mode.
pub fn create_database(path: &Path) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(FOLDER_MODE).create(folder)?;
    }
    // An existing database must not be opened here, since closing it would drop this process's SQLite locks.
    match File::options().write(true).create_new(true).mode(FILE_MODE).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Makes each of the database's files private if all users have access to it. A mode such as 640 was chosen by someone,
/// and stays.
pub fn restrict_database(path: &Path) -> io::Result<()> {
    // SQLite follows a symbolic link, and keeps its logs beside the target.
    let database = path.canonicalize()?;
    for suffix in SUFFIXES {
        let mut file = database.clone().into_os_string();
        file.push(suffix);
        let Ok(metadata) = std::fs::symlink_metadata(&file) else { continue };
        let mode = metadata.permissions().mode();
        if metadata.is_file()
            && mode & 0o007 != 0
            && let Err(error) = std::fs::set_permissions(&file, Permissions::from_mode(mode & 0o700))
        {
            // Another user owns it, or its file system has no modes. The database is usable all the same.
            tracing::warn!(?file, %error, "every user can read this file, and it cannot be made private");
        }
    }
    Ok(())
}
