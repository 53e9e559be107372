//! Other products' protocols, so that their SDKs and Grafana work unchanged.

pub mod agents;
pub mod grafana;
pub mod postgres;
pub mod rpc;
