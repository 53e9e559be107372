//! Other products' protocols, so that their SDKs and Grafana work unchanged.

pub mod agents;
pub mod connect;
pub mod errors;
pub mod grafana;
pub mod grpc;
pub mod postgres;
mod schema;
