//! The commands that run a server or work on its database.

mod database;
pub mod grant;
pub mod health;
pub mod open_files;
pub mod serve;
pub mod storage;
pub mod token;
