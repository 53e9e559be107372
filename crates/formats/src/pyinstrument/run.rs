//! One session may come as a session file, as JSON and as a page, and must count once.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use tracedock_model::DiagnosticCode;

use super::{each_part, skip_to_profile};
use crate::common::json::Json;
use crate::common::upload::dry_run::{self, Extent};
use crate::{Recorder, UploadedFile};

const SECONDS_AS_MILLISECONDS: u32 = 3;
const SECONDS_AS_MICROSECONDS: u32 = 6;

/// The forms of a session, from the one that keeps least.
#[derive(Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Form {
    /// Calls under 1% of the total are merged into their callers.
    #[default]
    PrunedTree,
    Tree,
    Samples,
}

#[derive(Default)]
struct Outline {
    start_us: Option<i64>,
    /// A profiler that is started again keeps its first start, and its session grows.
    duration_ms: Option<i64>,
    form: Form,
    is_whole: bool,
}

/// Leaves out, and reports, each file whose session another file holds at least as fully. Its start identifies a session.
pub fn fullest_of_each_session(files: &[UploadedFile], recorder: &Recorder) -> io::Result<Vec<UploadedFile>> {
    if files.len() < 2 {
        return Ok(files.to_vec());
    }
    let with_outline = |file| Ok((outline(file, recorder)?, file));
    let mut outlines = files.iter().map(with_outline).collect::<io::Result<Vec<_>>>()?;
    outlines.sort_by_key(|(outline, _)| Reverse((outline.is_whole, outline.duration_ms, outline.form)));
    let mut names_by_start = BTreeMap::new();
    let mut kept = Vec::new();
    for (Outline { start_us, .. }, file) in outlines {
        // The forms round the start differently.
        let near = |start_us: i64| names_by_start.range(start_us.saturating_sub(1)..=start_us.saturating_add(1)).next();
        if let Some((_, fuller)) = start_us.and_then(near) {
            let message = format!("{} repeats the session in {fuller}, which counts once", file.name());
            recorder.report(DiagnosticCode::DuplicateFile.info(message).in_file(Some(file.name())));
            continue;
        }
        names_by_start.extend(start_us.map(|start_us| (start_us, file.name())));
        kept.push((start_us, file.clone()));
    }
    kept.sort_by_key(|(start_us, _)| *start_us);
    Ok(kept.into_iter().map(|(_, file)| file).collect())
}

/// Damage is not reported here, since the real read does that.
fn outline(file: &UploadedFile, recorder: &Recorder) -> io::Result<Outline> {
    let (mut input, _) = dry_run::open(file, recorder, Extent::Whole)?;
    let mut outline = Outline::default();
    if skip_to_profile(&mut input).is_err() {
        return Ok(outline);
    }
    let parsed = each_part(&mut Json::new(&mut input), |json, key| {
        match key {
            "start_time" => return json.scaled(SECONDS_AS_MICROSECONDS).map(|us| outline.start_us = us),
            "duration" => return json.scaled(SECONDS_AS_MILLISECONDS).map(|ms| outline.duration_ms = ms),
            "frame_tree" => outline.form = Form::Tree,
            "frame_records" => outline.form = Form::Samples,
            _ => {}
        }
        json.skip()
    });
    Ok(Outline { is_whole: parsed.is_ok(), ..outline })
}
