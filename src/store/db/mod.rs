//! The database itself: connections, migrations, its files, and the servers that share it.

pub mod cluster;
pub mod connect;
pub mod postgres_pool;
pub mod private_files;
mod vacuum;
