//! The sessions that one relayed capture writes: one, or the parts of a recording.

use std::sync::Arc;

use jiff::Timestamp;
use tracedock_model::{Batch, Metadata, Parts, RecordingOptions, SessionId, Sink, Stopped};

use super::outbox::Outbox;
use super::relay::{Relay, Relayed};
use super::request::{Finish, Request};
use super::secrets::Secrets;
use crate::NewSession;

/// What each session of a relayed capture is created with.
pub struct RelayPlan {
    pub session: NewSession,
    pub format: &'static str,
    pub options: RecordingOptions,
    /// For the parts that end at a cut. The caller finishes the last one itself.
    pub metadata: Metadata,
}

pub struct RelayParts {
    outbox: Arc<Outbox>,
    secrets: Arc<Secrets>,
    plan: RelayPlan,
    first: SessionId,
    number: u32,
    latest: Relay,
    earlier: Option<Relay>,
    has_earlier_loss: bool,
    /// Where in the outbox the latest part to end did so.
    ended_at: u64,
}

impl RelayPlan {
    fn create(&self, outbox: &Outbox, id: SessionId, first: SessionId, number: u32) {
        let session = self.session.clone();
        let format = Some(self.format.to_owned());
        let part = self.options.part(first, number);
        outbox.add_session(id, Request::Create { id, session, format, started_at: Timestamp::now(), part });
    }
}

impl RelayParts {
    /// Creates the first session.
    pub fn new(outbox: Arc<Outbox>, secrets: Arc<Secrets>, plan: RelayPlan) -> Self {
        let first = SessionId::random();
        plan.create(&outbox, first, first, 0);
        let latest = Relay::new(outbox.clone(), first, secrets.clone());
        Self { outbox, secrets, plan, first, number: 0, latest, earlier: None, has_earlier_loss: false, ended_at: 0 }
    }

    pub fn first(&self) -> SessionId {
        self.first
    }

    /// Gives the id of the last session, which is left to be finished. A loss in any part counts.
    pub fn close(self) -> (SessionId, Relayed) {
        let id = self.latest.id;
        let last = self.latest.close();
        (id, Relayed { has_loss: last.has_loss || self.has_earlier_loss, ..last })
    }
}

impl Parts for RelayParts {
    fn is_full(&self) -> bool {
        self.outbox.is_full(self.latest.id)
    }

    /// A part's requests are queued whatever the limits, so none is begun while they could not be kept. Nor are
    /// parts made faster than a working server takes them.
    fn is_ready(&mut self) -> bool {
        self.outbox.has_room() && !self.outbox.is_behind(self.ended_at)
    }

    fn cut(&mut self) -> Result<(), Stopped> {
        let id = SessionId::random();
        self.number = self.number.saturating_add(1);
        self.plan.create(&self.outbox, id, self.first, self.number);
        let next = Relay::new(self.outbox.clone(), id, self.secrets.clone());
        self.earlier = Some(std::mem::replace(&mut self.latest, next));
        Ok(())
    }

    fn write_earlier(&mut self, batch: &mut Batch) {
        if let Some(earlier) = &mut self.earlier {
            earlier.relay(batch);
        }
    }

    fn end_earlier(&mut self) {
        let Some(earlier) = self.earlier.take() else { return };
        let id = earlier.id;
        self.has_earlier_loss |= earlier.close().has_loss;
        self.outbox.finish(id, Finish { cut: true, metadata: self.plan.metadata.clone(), ..Finish::default() });
        self.ended_at = self.outbox.position();
    }
}

impl Sink for RelayParts {
    fn write(&mut self, batch: &mut Batch) -> Result<(), Stopped> {
        self.latest.relay(batch);
        Ok(())
    }

    /// There is nothing to commit, since `write` has put each batch in the outbox.
    fn commit(&mut self) -> Result<(), Stopped> {
        Ok(())
    }
}
