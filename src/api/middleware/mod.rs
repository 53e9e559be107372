//! What every request passes through on its way to a handler and back.

pub mod authorize;
pub mod drain;
pub mod inert;
pub mod observe;
pub mod parameters;
pub mod policy;
pub mod prefix;
pub mod project_choice;
pub mod replies;
pub mod rows;
pub mod site;
