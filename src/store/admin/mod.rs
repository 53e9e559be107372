//! Work on a whole database: `backup`, `copy` and `verify`.

mod backup;
mod copy;
mod unnamed_file;
mod verify;
