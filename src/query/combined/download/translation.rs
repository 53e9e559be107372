//! Rewrites a session's events to the ids and the time axis of a download.

use tracedock_model::{Batch, CounterId, Event, MetricId, SiteId, Span, TrackId, Visitor, for_each_kind};

use super::names::Ids;
use crate::query::combined::alignment::Placement;

pub struct Translation {
    pub placement: Placement,
    pub tracks: Vec<TrackId>,
    pub ids: Ids,
    /// Where the messages go that have no track, and would otherwise show in no process.
    pub message_track: Option<TrackId>,
}

impl Translation {
    pub fn apply(&self, batch: &mut Batch) {
        batch.spans.iter_mut().for_each(|span| self.scale_self_time(span));
        for_each_kind!(E => for event in E::of_mut(batch) {
            let start_ns = event.time_ns();
            event.visit(&mut OfEvent { translation: self, start_ns });
        });
        for message in &mut batch.messages {
            message.track = message.track.or(self.message_track);
        }
    }

    /// The self time keeps its share of the duration.
    fn scale_self_time(&self, span: &mut Span) {
        let Span { start_ns: Some(start_ns), duration_ns: Some(duration_ns), self_ns: Some(self_ns), .. } = span else {
            return;
        };
        let scaled_ns = self.placement.length_on_axis(*start_ns, *duration_ns);
        if scaled_ns != *duration_ns && *duration_ns > 0 {
            *self_ns = (i128::from(*self_ns) * i128::from(scaled_ns) / i128::from(*duration_ns)) as i64;
        }
    }
}

struct OfEvent<'a> {
    translation: &'a Translation,
    /// The event's own start, before it is moved.
    start_ns: Option<i64>,
}

/// An id that the session does not define becomes one that the download does not define.
fn look_up<Id: Copy>(ids: &[Id], own_id: u32, undefined: fn(u32) -> Id) -> Id {
    ids.get(own_id as usize).copied().unwrap_or(undefined(u32::MAX))
}

impl Visitor for OfEvent<'_> {
    fn track(&mut self, id: &mut TrackId) {
        *id = look_up(&self.translation.tracks, id.0, TrackId);
    }

    fn site(&mut self, id: &mut SiteId) {
        *id = look_up(&self.translation.ids.sites, id.0, SiteId);
    }

    fn counter(&mut self, id: &mut CounterId) {
        *id = look_up(&self.translation.ids.counters, id.0, CounterId);
    }

    fn metric(&mut self, id: &mut MetricId) {
        *id = look_up(&self.translation.ids.metrics, id.0, MetricId);
    }

    fn time(&mut self, time_ns: &mut i64) {
        *time_ns = self.translation.placement.on_axis(*time_ns);
    }

    fn duration(&mut self, duration_ns: &mut Option<i64>) {
        if let Some((start_ns, length_ns)) = self.start_ns.zip(*duration_ns) {
            *duration_ns = Some(self.translation.placement.length_on_axis(start_ns, length_ns));
        }
    }
}
