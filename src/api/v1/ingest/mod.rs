//! The routes that take data in.

pub mod rejections;
pub mod scrape;
pub mod streams;
pub mod tracy;
pub mod uploads;
