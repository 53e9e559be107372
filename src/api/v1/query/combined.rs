//! The timeline and the statistics of several sessions on one time axis.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use serde::Deserialize;
use tracedock_client::api::CombinedStats;
use tracedock_model::SessionId;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::across::selector_filter;
use crate::api::request::{Query, TimeOfDay};
use crate::api::{List, Routes};
use crate::error::{Code, Error, Result};
use crate::query::combined::{self, Choice, CombinedTile, ManualOffset};
use crate::query::timeline::{TileParams, Zoom};
use crate::query::{Paging, Queries, Scope, StatsParams};
use crate::store::SessionFilter;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_combined_timeline)).routes(routes!(get_combined_stats))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ChoiceParams {
    /// The sessions whose labels match, such as `{run_id="..."}`. At most 1,000 may.
    selector: Option<String>,
    /// Only the session with this id. It may repeat.
    #[serde(default)]
    #[param(required = false, value_type = Vec<String>)]
    session: Vec<SessionId>,
    #[param(inline)]
    state: Option<tracedock_model::State>,
    /// `SESSION_ID:DURATION`, such as `...:1.5s` or `...:-250ms`, puts that session's offset 0 there on the axis. It may
    /// repeat.
    #[serde(default)]
    #[param(required = false, value_type = Vec<String>)]
    offset: Vec<ManualOffset>,
    /// Like `from_ns`, as a time of day: RFC 3339, milliseconds since 1970, or `now-6h`. The selector then leaves out the
    /// sessions whose clocks say that they ended over a minute earlier.
    #[param(value_type = Option<String>)]
    from: Option<TimeOfDay>,
    /// Likewise for `to_ns`.
    #[param(value_type = Option<String>)]
    to: Option<TimeOfDay>,
}

impl<S: Sync> FromRequestParts<S> for Choice {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let Query(params) = Query::<ChoiceParams>::from_request_parts(parts, state).await?;
        if params.selector.is_none() && params.session.is_empty() {
            return Err(Code::InvalidRequest.with("say which sessions to combine, with selector or session"));
        }
        let filter = params.selector.map(|text| selector_filter("selector", &text, "a selector")).transpose()?;
        Ok(Self {
            filter: SessionFilter { state: params.state, ..filter.unwrap_or_default() },
            ids: params.session,
            offsets: params.offset,
            from: params.from.map(|time| time.0),
            to: params.to.map(|time| time.0),
        })
    }
}

/// A timeline tile of several sessions on one time axis, with its tracks grouped by process.
///
/// The answer says how each session was placed. `limit` and `cursor` page the tracks.
#[utoipa::path(get, path = "/timeline", tag = "analysis", params(ChoiceParams, Zoom, TileParams, Paging),
    responses((status = OK, body = CombinedTile)))]
async fn get_combined_timeline(
    queries: Queries,
    choice: Choice,
    Query(zoom): Query<Zoom>,
    Query(params): Query<TileParams>,
    Query(paging): Query<Paging>,
) -> Result<List> {
    let tile = queries.across(move |reader| combined::tile(reader, &choice, &zoom, &params, &paging)).await?;
    Ok(List::new(tile, |tile| (&tile.items, tile.next_cursor.as_deref())))
}

/// Statistics of the completed spans of several sessions together.
///
/// A range is one on their common axis, and is refused if a session has no place there.
#[utoipa::path(get, path = "/stats", tag = "analysis", params(ChoiceParams, StatsParams, Scope, Paging),
    responses((status = OK, body = CombinedStats)))]
async fn get_combined_stats(
    queries: Queries,
    choice: Choice,
    Query(params): Query<StatsParams>,
    Query(scope): Query<Scope>,
    paging: Paging,
) -> Result<List> {
    let stats = queries.across(move |reader| combined::stats(reader, &choice, &params, &scope, &paging)).await?;
    Ok(List::new(stats, |stats| (&stats.items, stats.next_cursor.as_deref())))
}
