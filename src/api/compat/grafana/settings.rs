//! The settings of Profiles Drilldown, which it keeps in its data source. Tracedock stores none.

use axum::response::Response;
use utoipa_axum::routes;

use crate::api::Routes;
use crate::api::compat::connect::Call;
use crate::api::compat::schema::Empty;
use crate::error::{Code, Error};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_settings)).routes(routes!(set_setting))
}

/// An empty list of settings, with which Profiles Drilldown takes its defaults.
#[utoipa::path(post, path = "/settings.v1.SettingsService/Get", tag = "grafana",
    request_body(content(("application/proto"), ("application/json"))),
    responses((status = OK, content(("application/proto"), ("application/json")))))]
async fn get_settings(Call(codec, _): Call<Empty>) -> Response {
    codec.empty_reply()
}

/// Always refused, since no settings are stored.
#[utoipa::path(post, path = "/settings.v1.SettingsService/Set", tag = "grafana",
    responses((status = NOT_IMPLEMENTED, content_type = "application/json")))]
async fn set_setting() -> Error {
    Code::Unimplemented.with("Tracedock does not store settings, so Profiles Drilldown keeps its defaults")
}
