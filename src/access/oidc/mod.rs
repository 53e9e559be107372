//! OpenID Connect: whom an issuer vouches for.

mod http;
mod identity;
mod issuer;
mod provider;

pub use issuer::{Claims, Issuer, audiences_of, unverified_claims};
pub use provider::{Attempt, Provider, ProviderOptions};
