//! The parts of the OpenAPI document that no single handler declares, and a way to visit its operations.

use axum::http::Method;
use utoipa::openapi::path::Operation;
use utoipa::openapi::{Content, OpenApi, Ref, ResponseBuilder};

use super::problem;

#[derive(utoipa::OpenApi)]
#[openapi(
    info(
        title = "Tracedock",
        description = "A profiling capture server. Times named `*_ns` are offsets from a session's start."
    ),
    components(schemas(problem::Problem))
)]
pub struct Document;

/// Every operation of the document, with its method and its route's pattern.
pub fn operations(document: &mut OpenApi) -> impl Iterator<Item = (Method, &str, &mut Operation)> {
    document.paths.paths.iter_mut().flat_map(|(route, item)| {
        let by_method = [
            (Method::GET, &mut item.get),
            (Method::PUT, &mut item.put),
            (Method::POST, &mut item.post),
            (Method::PATCH, &mut item.patch),
            (Method::DELETE, &mut item.delete),
        ];
        by_method.into_iter().filter_map(|(method, operation)| Some((method, route.as_str(), operation.as_mut()?)))
    })
}

/// Gives every operation a problem document as its default response.
pub fn document_errors(document: &mut OpenApi) {
    let content = Content::new(Some(Ref::from_schema_name("Problem")));
    let response = ResponseBuilder::new().description("An error").content(problem::CONTENT_TYPE, content).build();
    for (_, _, operation) in operations(document) {
        operation.responses.responses.insert("default".to_owned(), response.clone().into());
    }
}
