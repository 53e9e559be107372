//! Listing tracks, messages and flows.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tracedock_blocks::BlockInfo;
use tracedock_client::api::{MessageItem, Page};
use tracedock_model::{Flow, FlowEnd, Level, Message, Track, TrackId, TrackKind};
use utoipa::{IntoParams, ToSchema};

use super::spans::hex_id;
use crate::error::Result;
use crate::query::engine::{ListScope, Order, Paging, View, non_empty, page};

#[derive(Serialize, ToSchema)]
pub struct TrackItem {
    /// Its name, with `#` and a number added where tracks share a name.
    pub id: String,
    pub name: String,
    pub kind: TrackKind,
    /// The name of its process or device.
    pub process: Option<String>,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    /// Completed spans.
    pub spans: u64,
    pub max_depth: u16,
    pub first_ns: Option<i64>,
    pub last_ns: Option<i64>,
}

pub fn tracks(view: &View, paging: &Paging) -> Result<Page<TrackItem>> {
    paging.draft(tracks_in_order(view))?.fill(&view.memory, |(id, track)| TrackItem::new(view, id, track))
}

pub fn tracks_in_order(view: &View) -> impl Iterator<Item = (TrackId, &Track)> {
    view.catalog().tracks().sorted_by_key(|(_, track)| (track.pid, track.kind as u8, track.tid))
}

impl TrackItem {
    pub fn new(view: &View, id: TrackId, track: &Track) -> Self {
        let stats = view.summary().tracks.get(id.0 as usize).copied().unwrap_or_default();
        let (first_ns, last_ns) = stats.range.bounds().unzip();
        Self {
            id: view.track_id(id).to_owned(),
            name: track.name.clone(),
            kind: track.kind,
            process: non_empty(&track.process),
            pid: track.pid,
            tid: track.tid,
            spans: stats.spans,
            max_depth: stats.max_depth,
            first_ns,
            last_ns,
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct MessageFilter {
    /// Only messages that contain this text, in any case.
    pub search: Option<String>,
    /// Only messages of this level or a graver one.
    #[param(inline)]
    pub level: Option<Level>,
    #[param(inline)]
    pub order: Option<Order>,
}

pub fn messages(view: &View, filter: &MessageFilter, scope: &ListScope, paging: &Paging) -> Result<Page<MessageItem>> {
    let window = scope.resolve(view)?;
    let search = filter.search.as_ref().map(|text| text.to_lowercase());
    let keep = |message: &Message| {
        window.admits(message)
            && message.level >= filter.level
            && search.as_ref().is_none_or(|text| message.text.to_lowercase().contains(text))
    };
    let may_hold = |block: &BlockInfo| window.touches::<Message>(block);
    page(view, paging, filter.order.unwrap_or_default(), may_hold, keep, |message| message_item(view, message))
}

pub fn message_item(view: &View, message: Message) -> Result<MessageItem> {
    let Message { time_ns, track, text, level, is_output, attributes, stack } = message;
    let track = track.map(|track| view.track_id(track).to_owned());
    Ok(MessageItem { text, time_ns, track, level, is_output, attributes, stack: view.stack(&stack)? })
}

/// One link from a cause to an effect.
#[derive(Serialize, ToSchema)]
pub struct FlowItem {
    pub name: String,
    pub from: FlowEndItem,
    pub to: FlowEndItem,
}

/// It belongs to the span with `span_id`, or else to the innermost span on the track at that time.
#[derive(Serialize, ToSchema)]
pub struct FlowEndItem {
    pub track: String,
    pub time_ns: i64,
    pub span_id: Option<String>,
}

pub fn flows(view: &View, scope: &ListScope, paging: &Paging) -> Result<Page<FlowItem>> {
    let window = scope.resolve(view)?;
    let end = |FlowEnd { track, time_ns, span_id }| FlowEndItem {
        track: view.track_id(track).to_owned(),
        time_ns,
        span_id: hex_id(span_id),
    };
    let item = |flow: Flow| Ok(FlowItem { name: flow.name, from: end(flow.from), to: end(flow.to) });
    page(view, paging, Order::Time, window.may_hold::<Flow>(view)?, |flow| window.admits(flow), item)
}
