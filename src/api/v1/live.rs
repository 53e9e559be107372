//! Server-sent events. Each stream polls the database, so it sees what any server wrote.

use std::convert::Infallible;
use std::str::FromStr;
use std::time::Duration;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;
use tracedock_client::api::SessionBody;
use tracedock_model::{Selector, SessionId};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::sessions::parse_selector;
use crate::api::request::{Id, Query};
use crate::api::{App, Routes};
use crate::error::{Code, Result};
use crate::query::events::arrivals::{Arrivals, Position, messages_after};
use crate::query::{Audience, Queries};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const SESSIONS_PER_POLL: usize = 200;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(follow_session)).routes(routes!(follow_new_sessions))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct FollowParams {
    /// How many of the messages that the session already has to start with. The default is all.
    messages: Option<u64>,
}

/// Follow a session's progress and messages, as server-sent events.
///
/// `session` has the session without its metadata, at once and whenever it changes. `message` has one message, in the
/// order of arrival. `end` comes when the session has ended and all is sent, and `error` if the stream cannot go on.
/// After any other close, send the last `id` as `Last-Event-ID` to go on from there.
#[utoipa::path(get, path = "/sessions/{id}/events", tag = "queries",
    params(Id, FollowParams, ("Last-Event-ID" = Option<String>, Header, description = "Resume after this event.")),
    responses((status = OK, description = "The events", content_type = "text/event-stream")))]
async fn follow_session(
    State(app): State<App>,
    queries: Queries,
    Id(id): Id,
    Query(params): Query<FollowParams>,
    audience: Audience,
    headers: HeaderMap,
) -> Result<Response> {
    let slot = app.engine.follower_slot()?;
    queries.session(id).await?;
    let position = match (last_event_id(&headers)?, params.messages) {
        (Some(position), _) => position,
        (None, Some(last)) => {
            queries.run(Audience::Private, id, move |view| Ok(Position::before_last(view, last))).await?
        }
        (None, None) => Position::default(),
    };
    Ok(respond(
        app,
        queries,
        slot,
        OneSession { id, audience, position, counted_messages: 0, session_json: String::new() },
    ))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct NewSessionParams {
    /// Only the sessions whose labels match: `{branch="main"}`.
    selector: Option<String>,
}

/// Follow new sessions, as server-sent events.
///
/// `ready` comes first, and then `session` once for each session that is created. After a close, send the last `id` as
/// `Last-Event-ID` to go on from there.
#[utoipa::path(get, path = "/events", tag = "sessions",
    params(NewSessionParams, ("Last-Event-ID" = Option<String>, Header, description = "Resume after this event.")),
    responses((status = OK, description = "The events", content_type = "text/event-stream")))]
async fn follow_new_sessions(
    State(app): State<App>,
    queries: Queries,
    Query(params): Query<NewSessionParams>,
    headers: HeaderMap,
) -> Result<Response> {
    let slot = app.engine.follower_slot()?;
    let selector = parse_selector(params.selector.as_deref().unwrap_or_default())?;
    let after = match last_event_id(&headers)? {
        Some(key) => key,
        None => queries.newest_key().await?,
    };
    Ok(respond(app, queries, slot, NewSessions { selector, after, has_sent_ready: false }))
}

fn last_event_id<T: FromStr>(headers: &HeaderMap) -> Result<Option<T>> {
    let Some(id) = headers.get("last-event-id").filter(|id| !id.is_empty()) else { return Ok(None) };
    let id = id.to_str().ok().and_then(|id| id.parse().ok());
    id.map(Some).ok_or_else(|| Code::InvalidRequest.with("Last-Event-ID is not the id of an event of this stream"))
}

/// When a feed is polled again.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    AtOnce,
    Later,
    Never,
}

trait Feed: Send + 'static {
    /// The events since the last poll. A poll that fails leaves the feed as it was.
    fn poll(&mut self, queries: &Queries) -> impl Future<Output = Result<(Vec<Event>, Next)>> + Send;
}

/// Waits as `next` says, and polls. `None` once the feed has ended.
async fn step(feed: &mut impl Feed, next: Next, queries: &Queries) -> Option<(Vec<Event>, Next)> {
    match next {
        Next::AtOnce => {}
        Next::Later => tokio::time::sleep(POLL_INTERVAL).await,
        Next::Never => return None,
    }
    Some(feed.poll(queries).await.unwrap_or_else(|error| match error.code {
        Code::Unavailable | Code::Overloaded => (Vec::new(), Next::Later),
        code => (vec![event("error", json!({"code": code.describe().0, "detail": error.detail}))], Next::Never),
    }))
}

/// A feed is polled only when its reader has taken the events before, so a slow reader costs no memory.
fn respond(app: App, queries: Queries, slot: OwnedSemaphorePermit, feed: impl Feed) -> Response {
    let events = stream::unfold((feed, Next::AtOnce, queries, slot), |(mut feed, next, queries, slot)| async move {
        let (events, next) = step(&mut feed, next, &queries).await?;
        Some((stream::iter(events), (feed, next, queries, slot)))
    });
    let events = events.flatten().take_until(app.ingest.stopping.clone().cancelled_owned()).map(Ok::<_, Infallible>);
    // Without the header, nginx holds events back until its buffer is full.
    ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response()
}

fn event(name: &'static str, data: impl Serialize) -> Event {
    Event::default().event(name).data(to_json(data))
}

fn to_json(data: impl Serialize) -> String {
    serde_json::to_string(&data).expect("an event is plain data")
}

struct OneSession {
    id: SessionId,
    audience: Audience,
    position: Position,
    /// The session's count of messages when all of them had last been sent. While it is unchanged, a poll reads no
    /// events.
    counted_messages: u64,
    /// The data of the last `session` event.
    session_json: String,
}

impl Feed for OneSession {
    async fn poll(&mut self, queries: &Queries) -> Result<(Vec<Event>, Next)> {
        let session = self.audience.filter_session(queries.session(self.id).await?);
        let messages = session.counts().messages;
        let has_ended = session.ending.is_some();
        let position = self.position;
        let mut arrivals = Arrivals::default();
        if messages != self.counted_messages {
            arrivals = queries.run(Audience::Private, self.id, move |view| messages_after(view, position)).await?;
        }

        let mut events = Vec::new();
        let session_json = to_json(SessionBody::without_metadata(session));
        if session_json != self.session_json {
            events.push(Event::default().event("session").data(&session_json).id(position.to_string()));
            self.session_json = session_json;
        }
        for (position, message) in arrivals.messages {
            // A position counts every message, so output is left out here and not where the blocks are read.
            if self.audience == Audience::Private || !message.is_output {
                events.push(event("message", message).id(position.to_string()));
            }
            self.position = position;
        }
        if arrivals.has_more {
            return Ok((events, Next::AtOnce));
        }
        self.counted_messages = messages;
        events.extend(has_ended.then(|| event("end", json!({}))));
        Ok((events, if has_ended { Next::Never } else { Next::Later }))
    }
}

struct NewSessions {
    selector: Selector,
    /// The key of the last session that was looked at.
    after: i64,
    has_sent_ready: bool,
}

impl Feed for NewSessions {
    async fn poll(&mut self, queries: &Queries) -> Result<(Vec<Event>, Next)> {
        if !std::mem::replace(&mut self.has_sent_ready, true) {
            return Ok((vec![event("ready", json!({})).id(self.after.to_string())], Next::AtOnce));
        }
        let sessions = queries.sessions_after(self.after, SESSIONS_PER_POLL).await?;
        let next = if sessions.len() == SESSIONS_PER_POLL { Next::AtOnce } else { Next::Later };
        let mut events = Vec::new();
        for (key, session) in sessions {
            self.after = key;
            if let Some(session) = session.filter(|session| self.selector.matches(|name| session.label(name))) {
                events.push(event("session", SessionBody::without_metadata(session)).id(self.after.to_string()));
            }
        }
        Ok((events, next))
    }
}
