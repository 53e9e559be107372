//! What every request passes through on its way to a handler and back.

pub mod guard;
pub mod observe;
pub mod parameters;
pub mod policy;
pub mod prefix;
pub mod replies;
pub mod rows;
