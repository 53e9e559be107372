//! Downloads of several sessions on one time axis.

mod merged;
mod names;
mod open_work;
mod translation;

use std::io::Write;

use merged::{Form, Merged, placement_in_download};
use serde::Deserialize;
use tracedock_analysis::Recording;
use tracedock_client::api::Axis;
use tracedock_formats::{COMBINED_TIMELINES, EXPORTS, Export, ExportOptions, TABLE_FORMATS};
use tracedock_model::{Event, Kind, State, for_each_kind};
use utoipa::IntoParams;

use super::choice::Choice;
use super::members::Members;
use crate::error::{Code, Result};
use crate::query::download::TRACY;
use crate::query::engine::{ListScope, Reader, reserve_for_download};

/// The kinds of event that the timeline formats carry.
const TIMELINE_KINDS: [Kind; 4] = [Kind::Span, Kind::Message, Kind::Point, Kind::Flow];
const TRACY_KINDS: [Kind; 6] = [Kind::Span, Kind::Interval, Kind::Message, Kind::Point, Kind::Sample, Kind::Allocation];

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct CombinedDownloadParams {
    /// `chrome-json` (the default), `perfetto`, `parquet`, `csv`, or for the parts of one recording `tracy`.
    pub format: Option<String>,
    /// For `parquet` and `csv`: `spans`, `dispatches`, `steps`, `samples`, `counters`, `allocations`, `intervals`,
    /// `flows` or `messages`. The default is the first of these that any session has.
    pub table: Option<String>,
}

/// A download whose parameters have been checked, and of which no byte is written yet.
pub struct CombinedDownload {
    pub content_type: &'static str,
    pub file_name: String,
    /// The largest of the errors of the sessions' places. `None` if one is not known.
    pub alignment_error_ns: Option<i64>,
    pub gaps: usize,
    pub partial_sessions: usize,
    export: &'static Export,
    options: ExportOptions,
    merged: Merged,
}

impl CombinedDownload {
    pub fn new(reader: &Reader, choice: &Choice, params: CombinedDownloadParams, scope: &ListScope) -> Result<Self> {
        let export = find_export(params.format.as_deref().unwrap_or(COMBINED_TIMELINES[0]))?;
        let is_timeline = COMBINED_TIMELINES.contains(&export.name);
        let members = Members::choose(reader, choice)?;
        if members.sessions.is_empty() {
            return Err(Code::NotFound.with("no session matches"));
        }
        let is_tracy = export.name == TRACY;
        if is_tracy && members.processes.len() > 1 {
            let why = "a Tracy file holds one process, and these are several; choose one recording, or format=perfetto";
            return Err(Code::InvalidRequest.with(why));
        }
        let form = match export.name {
            TRACY => Form::Tracy,
            _ if is_timeline => Form::Timeline,
            _ => Form::Table,
        };
        let mut merged = Merged::new(reader, members, scope, form)?;
        if is_tracy {
            merged.prepare_for_tracy()?;
        }
        if !(export.suits)(&merged) {
            return Err(Code::Unreadable.with(format!("the sessions hold nothing that {} can carry", export.name)));
        }
        let options = ExportOptions { metric: None, table: params.table };
        let table = [options.table_kind(&merged).map_err(|reason| Code::InvalidRequest.with(reason))?];
        let kinds = match export.name {
            TRACY => &TRACY_KINDS[..],
            _ if is_timeline => &TIMELINE_KINDS,
            _ => &table,
        };
        let has_allocations =
            if is_tracy { merged.about().counts.allocations > 0 } else { kinds == [Kind::Allocation] };
        if has_allocations && merged.takes_overlaps_across_parts() {
            let why = "a block may be freed in another part than it was allocated in; for a range give range=starts";
            return Err(Code::InvalidRequest.with(why));
        }
        merged.members.require_places(|member| {
            placement_in_download(member).is_none() && kinds.iter().any(|kind| member.counts.of(*kind) > 0)
        })?;

        let mut events = 0;
        for_each_kind!(E => events += merged.about().counts.of(E::KIND) as usize);
        reserve_for_download(&reader.memory, events)?;

        let Axis { sessions, gaps, .. } = merged.members.describe();
        // A session with no place has no times in the file.
        let mut placed = sessions.iter().filter(|session| session.offset_ns.is_some());
        let alignment_error_ns = placed.try_fold(0, |largest_ns: i64, session| Some(largest_ns.max(session.error_ns?)));
        Ok(Self {
            content_type: export.content_type,
            file_name: format!("{}.{}", merged.about().name, export.extension),
            alignment_error_ns,
            gaps: gaps.len(),
            partial_sessions: sessions.iter().filter(|session| session.state == State::Partial).count(),
            export,
            options,
            merged,
        })
    }

    pub fn write(self, out: &mut dyn Write) -> Result<()> {
        Ok((self.export.write)(&self.merged, &self.options, out)?)
    }
}

fn find_export(format: &str) -> Result<&'static Export> {
    let choices = [&COMBINED_TIMELINES[..], &TABLE_FORMATS, &[TRACY]].concat();
    EXPORTS.iter().find(|export| export.name == format && choices.contains(&format)).ok_or_else(|| {
        let choices = choices.join(", ");
        Code::InvalidRequest.with(format!("format {format:?} cannot hold several sessions; choose from: {choices}"))
    })
}
