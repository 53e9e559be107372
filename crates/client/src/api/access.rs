//! Where a token sends, and the exchange that ends `tracedock login`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracedock_model::Project;
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct TokenDestination {
    /// Null if the token is not known, or could send to several projects or to none.
    #[serde(deserialize_with = "Option::deserialize")]
    pub project: Option<Project>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CodeExchange {
    pub code: String,
    /// The PKCE verifier whose challenge the code was made for.
    pub verifier: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Login {
    /// The personal token. It is shown only this once.
    pub secret: String,
    pub person: String,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
}
