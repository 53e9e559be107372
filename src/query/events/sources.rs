//! Source files, and stepping through the lines that ran.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tracedock_blocks::BlockInfo;
use tracedock_client::api::Page;
use tracedock_model::{Attributes, Site, Source, Step};
use utoipa::{IntoParams, ToSchema};

use super::condition::Conditions;
use crate::error::{Code, Result};
use crate::query::engine::{ListScope, Order, Paging, REPLY_COPIES, Scope, View, page};

/// Calls `visit` with each stored file's name and text, and charges the query for the bytes that it returns. Of two
/// files with one name, the later counts.
pub fn source_texts(view: &View, mut visit: impl FnMut(&str, &str) -> usize) -> Result<()> {
    Scope::default().resolve(view)?.gather(view, |source: &Source| visit(&source.file, &source.text) as isize)
}

#[derive(Serialize, ToSchema)]
pub struct SourceItem {
    pub file: String,
    pub lines: usize,
}

pub fn sources(view: &View, paging: &Paging) -> Result<Page<SourceItem>> {
    let mut files = BTreeMap::new();
    source_texts(view, |file, text| match files.insert(file.to_owned(), text.lines().count()) {
        Some(_) => 0,
        None => 2 * size_of::<SourceItem>() + file.len(),
    })?;
    paging.draft(files)?.fill(&view.memory, |(file, lines)| SourceItem { file, lines })
}

#[derive(Clone, Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SourceParams {
    /// Exactly as `.../sources` gives it. It is a label, and is never opened.
    pub file: String,
}

#[derive(Serialize, ToSchema)]
pub struct SourceText {
    pub file: String,
    /// Lines that the profiler did not keep are blank.
    pub text: String,
}

pub fn source(view: &View, SourceParams { file }: SourceParams) -> Result<SourceText> {
    let mut found = None;
    source_texts(view, |name, text| {
        if name != file {
            return 0;
        }
        let replaced = found.replace(text.to_owned());
        REPLY_COPIES * text.len().saturating_sub(replaced.map_or(0, |text| text.len()))
    })?;
    let missing = || {
        Code::NotFound
            .with(format!("the session holds no source of {file:?}"))
            .hint("GET /api/v1/sessions/{id}/sources lists those that it holds")
    };
    Ok(SourceText { text: found.ok_or_else(missing)?, file })
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct StepFilter {
    /// The step to start at, itself included. The first if not given, or the last when going backward.
    pub from_index: Option<i64>,
    #[param(inline)]
    pub direction: Option<Direction>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub function: Option<String>,
    /// `name` for steps that have the variable, or a condition such as `name=value` or `name>15`. It may repeat.
    #[serde(default)]
    #[param(required = false)]
    pub variable: Vec<String>,
    /// Only steps inside at most this many calls, which steps over calls or out of one.
    pub max_depth: Option<u16>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    #[default]
    Forward,
    Backward,
}

/// A line that is about to run.
#[derive(Serialize, ToSchema)]
pub struct StepItem {
    /// Its position in the run, from 0.
    pub index: i64,
    pub time_ns: Option<i64>,
    pub track: String,
    pub function: String,
    pub file: String,
    pub line: u32,
    /// How many calls enclose it.
    pub depth: u16,
    #[schema(value_type = Object)]
    pub variables: Attributes,
}

pub fn steps(view: &View, filter: &StepFilter, scope: &ListScope, paging: &Paging) -> Result<Page<StepItem>> {
    let window = scope.resolve(view)?;
    let conditions = Conditions::parse("variable", &filter.variable)?;
    let (order, indexes) = match filter.direction.unwrap_or_default() {
        Direction::Forward => (Order::Time, filter.from_index.unwrap_or(i64::MIN)..=i64::MAX),
        Direction::Backward => (Order::Latest, i64::MIN..=filter.from_index.unwrap_or(i64::MAX)),
    };
    let fits = |site: &Site| {
        filter.file.as_ref().is_none_or(|file| *file == site.file)
            && filter.function.as_ref().is_none_or(|function| *function == site.name)
            && filter.line.is_none_or(|line| line == site.line)
    };
    let site_fits: Vec<bool> = view.catalog().sites().map(|(_, site)| fits(site)).collect();
    let keep = |step: &Step| {
        indexes.contains(&step.index)
            && site_fits.get(step.site.0 as usize) == Some(&true)
            && filter.max_depth.is_none_or(|most| step.depth <= most)
            && window.admits(step)
            && conditions.hold_for(&step.variables)
    };
    let may_hold = |block: &BlockInfo| {
        block.first_position <= *indexes.end()
            && block.last_position >= *indexes.start()
            && window.touches::<Step>(block)
    };
    let page = page(view, paging, order, may_hold, keep, |Step { index, time_ns, track, site, depth, variables }| {
        let Site { name: function, file, line, .. } = view.catalog().site(site).clone();
        Ok(StepItem { index, time_ns, track: view.track_id(track).to_owned(), function, file, line, depth, variables })
    })?;
    conditions.check_fit(paging).map(|()| page)
}
