//! OpenID Connect: whom an issuer vouches for.

mod http;
mod issuer;

pub use issuer::{Claims, Issuer, audiences_of, strings_in, unverified_claims};
