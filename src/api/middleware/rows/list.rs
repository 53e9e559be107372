//! The answer of a list route, which stays typed until the middleware knows the format to write it in.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde::Serialize;
use tracedock_client::api::Page;

use crate::error::Result;
use crate::query::{Budget, FlatRow, ItemSink, Rank, json_bytes};

/// What a handler returns if its answer has `items`. It travels in the extensions of an empty response.
#[derive(Clone)]
pub struct List(pub(super) Arc<dyn AnyList>);

/// Picks the items and the next cursor out of an answer.
type PageOf<A, T> = fn(&A) -> (&[T], Option<&str>);

impl List {
    pub fn new<A: Serialize + Send + Sync + 'static, T: Serialize + 'static>(answer: A, page_of: PageOf<A, T>) -> Self {
        Self(Arc::new(TypedList { answer, page_of }))
    }

    pub fn page<T: Serialize + Send + Sync + 'static>(page: Page<T>) -> Self {
        Self::new(page, |page| (&page.items, page.next_cursor.as_deref()))
    }
}

impl IntoResponse for List {
    fn into_response(self) -> Response {
        Extension(self).into_response()
    }
}

pub(super) trait AnyList: Send + Sync {
    fn to_json(&self) -> Response;

    /// Returns the next cursor. The answer counts against `budget` meanwhile.
    fn add_items_to(&self, sink: &dyn ItemSink, budget: &Arc<Budget>) -> Result<Option<String>>;
}

struct TypedList<A, T> {
    answer: A,
    page_of: PageOf<A, T>,
}

impl<A: Serialize + Send + Sync, T: Serialize> AnyList for TypedList<A, T> {
    fn to_json(&self) -> Response {
        Json(&self.answer).into_response()
    }

    fn add_items_to(&self, sink: &dyn ItemSink, budget: &Arc<Budget>) -> Result<Option<String>> {
        let _answer = budget.count_reply(json_bytes(&self.answer)?);
        let (items, next_cursor) = (self.page_of)(&self.answer);
        items.iter().try_for_each(|item| sink.add(Rank::default(), FlatRow::of(item)?))?;
        Ok(next_cursor.map(str::to_owned))
    }
}
