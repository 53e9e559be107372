//! Reading a part's events. A failure that may pass is tried again later, and any other keeps the part.

use tracedock_model::Session;

use super::FlightRecorder;
use crate::error::{Code, Error, Result};
use crate::query::{self, Audience};
use crate::session::keeping::judging::{Findings, Outcome};
use crate::session::keeping::parse_conditions;

impl FlightRecorder {
    pub(super) async fn examine(&self, part: &Session) -> Result<Findings> {
        let outcomes = match self.keep_if_outcomes(part).await {
            Err(error) if is_lasting(&error) => vec![Outcome::Failed(error.detail)],
            outcomes => outcomes?,
        };
        let queries = self.engine.within(part.project.clone().into());
        let progress = match queries.run(Audience::Private, part.id, query::progress).await {
            Err(error) if is_lasting(&error) => {
                tracing::warn!(session = %part.id, %error, "cannot tell whether a part shows a stall");
                None
            }
            progress => Some(progress?),
        };
        Ok(Findings { outcomes, progress })
    }

    async fn keep_if_outcomes(&self, part: &Session) -> Result<Vec<Outcome>> {
        let Some(keep_if) = part.part.as_ref().and_then(|part| part.keep_if.as_deref()) else { return Ok(Vec::new()) };
        let conditions = parse_conditions(keep_if)?;
        let part = part.clone();
        let queries = self.engine.within(part.project.clone().into());
        queries.across(move |reader| query::keep_if_outcomes(reader, &part, &conditions)).await
    }
}

/// Whether the part is there, and reading it would fail again.
fn is_lasting(error: &Error) -> bool {
    !matches!(error.code, Code::Unavailable | Code::Overloaded | Code::NotFound)
}
