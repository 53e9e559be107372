//! The calls that say what there is to query: profile types, labels and their sets.

use axum::http::HeaderMap;
use axum::http::header::ACCEPT;
use axum::response::Response;
use utoipa_axum::routes;

use super::{label_pairs, parts_of, refuse_if, target};
use crate::api::Routes;
use crate::api::compat::connect::Call;
use crate::api::compat::schema::{
    Empty, LabelNamesRequest, LabelSet, LabelSetsRequest, LabelSetsResponse, LabelValuesRequest, Names, ProfileType,
    ProfileTypesRequest, ProfileTypesResponse, StatsResponse,
};
use crate::error::Result;
use crate::query::pyroscope::{self, Spelling};
use crate::query::{Queries, Reader};

const MAX_LABEL_NAMES: usize = 64;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(profile_stats))
        .routes(routes!(profile_types))
        .routes(routes!(label_names))
        .routes(routes!(label_values))
        .routes(routes!(label_sets))
}

/// A client that can quote a label's name in a selector says so with a parameter of its `Accept` header.
fn spelling(headers: &HeaderMap) -> Spelling {
    let accepted = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
    let mut parameters = accepted.flat_map(|value| value.split([',', ';']));
    let can_quote = parameters.any(|parameter| parameter.trim().eq_ignore_ascii_case("allow-utf8-labelnames=true"));
    if can_quote { Spelling::Exact } else { Spelling::Underscores }
}

/// Whether there is any profile, and the times of the oldest and the newest.
#[utoipa::path(post, path = "/querier.v1.QuerierService/GetProfileStats", tag = "grafana",
    request_body(content(("application/proto"), ("application/json"))),
    responses((status = OK, content(("application/proto"), ("application/json")))))]
async fn profile_stats(queries: Queries, Call(codec, _): Call<Empty>) -> Result<Response> {
    let everything = target(&[], i64::MIN, i64::MAX)?;
    let query = move |reader: &Reader| {
        let times = everything.profile_times_ms(reader)?;
        let (oldest_profile_time, newest_profile_time) = times.unwrap_or_default();
        Ok(StatsResponse { data_ingested: times.is_some(), oldest_profile_time, newest_profile_time })
    };
    codec.answer(&queries, query).await
}

/// The profile types of all sessions. The range is ignored, since Grafana often asks about the last hour alone.
#[utoipa::path(post, path = "/querier.v1.QuerierService/ProfileTypes", tag = "grafana",
    request_body(content(("application/proto"), ("application/json"))),
    responses((status = OK, content(("application/proto"), ("application/json")))))]
async fn profile_types(queries: Queries, Call(codec, _): Call<ProfileTypesRequest>) -> Result<Response> {
    let everything = target(&[], i64::MIN, i64::MAX)?;
    let describe = |id: String| {
        let [name, sample_type, sample_unit, period_type, period_unit] = parts_of(&id).map(str::to_owned);
        ProfileType { id, name, sample_type, sample_unit, period_type, period_unit }
    };
    let query = move |reader: &Reader| {
        let ids = pyroscope::label_values(reader, &everything, "__profile_type__")?;
        Ok(ProfileTypesResponse { profile_types: ids.into_iter().map(describe).collect() })
    };
    codec.answer(&queries, query).await
}

/// The names of the labels of sessions and of their samples.
#[utoipa::path(post, path = "/querier.v1.QuerierService/LabelNames", tag = "grafana",
    request_body(content(("application/proto"), ("application/json"))),
    responses((status = OK, content(("application/proto"), ("application/json")))))]
async fn label_names(
    queries: Queries,
    headers: HeaderMap,
    Call(codec, request): Call<LabelNamesRequest>,
) -> Result<Response> {
    let target = target(&request.matchers, request.start, request.end)?;
    let spelling = spelling(&headers);
    codec.answer(&queries, move |reader| Ok(Names { names: pyroscope::label_names(reader, &target, spelling)? })).await
}

/// The values of one label.
#[utoipa::path(post, path = "/querier.v1.QuerierService/LabelValues", tag = "grafana",
    request_body(content(("application/proto"), ("application/json"))),
    responses((status = OK, content(("application/proto"), ("application/json")))))]
async fn label_values(queries: Queries, Call(codec, request): Call<LabelValuesRequest>) -> Result<Response> {
    let target = target(&request.matchers, request.start, request.end)?;
    codec
        .answer(&queries, move |reader| Ok(Names { names: pyroscope::label_values(reader, &target, &request.name)? }))
        .await
}

/// The distinct sets of some labels, or of all.
#[utoipa::path(post, path = "/querier.v1.QuerierService/Series", tag = "grafana",
    request_body(content(("application/proto"), ("application/json"))),
    responses((status = OK, content(("application/proto"), ("application/json")))))]
async fn label_sets(
    queries: Queries,
    headers: HeaderMap,
    Call(codec, request): Call<LabelSetsRequest>,
) -> Result<Response> {
    refuse_if(request.label_names.len() > MAX_LABEL_NAMES, &format!("more than {MAX_LABEL_NAMES} label names"))?;
    let target = target(&request.matchers, request.start, request.end)?;
    let spelling = spelling(&headers);
    let query = move |reader: &Reader| {
        let sets = pyroscope::label_sets(reader, &target, &request.label_names, spelling)?;
        let labels_set = sets.into_iter().map(|labels| LabelSet { labels: label_pairs(labels) }).collect();
        Ok(LabelSetsResponse { labels_set })
    };
    codec.answer(&queries, query).await
}
