//! Cutting a capture into parts.
//!
//! An event goes to the part that is being written when it ends, whole. So work that is running at a cut stays in the
//! earlier part as open, and is counted by a later one, where it starts before offset 0.

use foldhash::HashSet;
use tracedock_model::{Batch, DiagnosticCode, Parts, RECORDING_OFFSET, Stopped};

use super::Decoder;
use super::part::Used;
use super::queries::Asked;

/// A part that has all its events, and waits for the last of their names.
pub struct EarlierPart {
    pub used: Used,
    /// The queries that it waits for.
    asked: Asked,
    /// An answer about a source location raises queries for its texts, so there are two rounds to wait for.
    is_last_round: bool,
}

impl Decoder {
    /// A capture with no events is never cut, so that it ends as one `empty` session. Nor is one that is about to end.
    pub fn can_cut(&self) -> bool {
        self.has_content && self.earlier.is_none() && !self.said_goodbye && !self.has_crashed
    }

    /// Whether passing names, such as those of short-lived locks, near the limit on a session's sites. A cut forgets them.
    pub fn is_crowded(&self) -> bool {
        let passing = self.out.definitions.retired_sites.len() + self.names.inline_count() + self.sections.site_count();
        passing > self.out.limits.max_sites as usize / 4 * 3
    }

    /// Ends the latest part at the program's time `at_ns`, and begins the next. Call it between frames.
    pub fn cut(&mut self, at_ns: i64, parts: &mut dyn Parts) -> Result<(), Stopped> {
        let at_ns = at_ns.max(self.part.offset_ns.saturating_add(1));
        self.out.batch.duration_ns = Some(at_ns);
        self.write_with(self.frames.current_frames().collect(), parts)?;
        parts.cut()?;

        let used = self.part.begin_next(at_ns, &self.out.definitions);
        self.threads.ask_names_again(|track| used.has_track(track), &mut self.out);
        self.earlier = Some(EarlierPart { used, asked: self.out.queries.asked(), is_last_round: false });
        self.retire_passing_sites();

        let batch = &mut self.out.batch;
        batch.metadata = self.metadata.clone();
        batch.metadata.insert(RECORDING_OFFSET.to_owned(), at_ns.into());
        batch.started_at_unix_ns = self.started_at_unix_ns.map(|start_ns| start_ns.saturating_add(at_ns));
        // A part in which the program was idle is as complete as any other.
        batch.metadata_is_content = true;
        self.messages.repeat_app_info();
        self.memory.carry_over(at_ns, &mut self.out);
        self.commit(parts)
    }

    fn retire_passing_sites(&mut self) {
        let open = self.threads.open_spans().chain(self.gpu.open_spans()).map(|span| span.site);
        let in_use: HashSet<_> = open.chain(self.payloads.location).collect();
        self.names.retire_inline_locations(&in_use, &mut self.out);
        self.sections.retire_sites(&mut self.out);
        let definitions = &mut self.out.definitions;
        definitions.leaving_sites = std::mem::take(&mut definitions.retired_sites);
    }

    /// Whether the part before the latest is open and has got the answers that it waits for.
    pub fn can_end_earlier_part(&mut self) -> bool {
        let queries = &self.out.queries;
        let Some(earlier) = self.earlier.as_mut().filter(|earlier| queries.has_answered(earlier.asked)) else {
            return false;
        };
        if !std::mem::replace(&mut earlier.is_last_round, true) {
            earlier.asked.names = queries.asked().names;
        }
        queries.has_answered(earlier.asked)
    }

    /// Gives the part before the latest the names that have come since its cut, and ends it.
    pub fn end_earlier_part(&mut self, parts: &mut dyn Parts) {
        // Threads are asked again at every cut, and one that has answered before needs no placeholder.
        let unknown = self.names.unanswered() + self.threads.unanswered() + self.out.queries.open_addresses();
        let is_answered = self.can_end_earlier_part() || unknown == 0;
        let Some(EarlierPart { mut used, .. }) = self.earlier.take() else { return };
        self.define_answered();
        used.note_changes(&self.out.batch);
        let mut batch = Batch::default();
        if !is_answered {
            let message = "the part ended before the program gave some names; placeholders may stand in";
            batch.diagnostics.push(DiagnosticCode::UnresolvedNames.warning(message));
        }
        loop {
            used.define(&self.out.definitions, &mut batch, parts.batch_bytes());
            parts.write_earlier(&mut batch);
            if !used.lacks_definitions() {
                break;
            }
        }
        parts.end_earlier();
        self.out.free_leaving_sites();
    }
}
