//! The cost of each source line.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tracedock_client::api::{Cost, Profile};
use tracedock_model::{Attributes, Function, Site, SiteId};
use utoipa::{IntoParams, ToSchema};

use super::costs::Costs;
use super::stacks::{STEPS, StackFilter};
use crate::error::Result;
use crate::query::engine::{Paging, View};
use crate::query::events::sources::source_texts;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LineParams {
    /// Only this file's lines, in their order. Otherwise the costliest come first.
    pub file: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct LineItem {
    pub file: String,
    pub line: u32,
    /// A line that several functions share is an item for each.
    pub function: String,
    #[serde(flatten)]
    pub cost: Cost,
    /// Where the session holds the source.
    pub text: Option<String>,
    /// The profiler's own figures for the line that do not add up, such as its peak memory.
    #[schema(value_type = Object)]
    pub attributes: Attributes,
}

pub fn lines(view: &View, filter: &StackFilter, params: &LineParams, paging: &Paging) -> Result<Profile<LineItem>> {
    // Steps are the better default, since a span knows only the line that its function starts on.
    let counts = view.session.counts();
    let metric = filter.metric.clone().or((counts.steps > 0 && counts.samples == 0).then(|| STEPS.to_owned()));
    let filter = StackFilter { metric, ..filter.clone() };

    let site = |id: SiteId| view.catalog().site(id);
    let mut costs = Costs::by(view, &filter, |_, site| (Function::at(site), site.line))?;
    let is_listed = |site: &Site| site.line > 0 && params.file.as_ref().is_none_or(|file| *file == site.file);
    costs.groups.retain(|(id, _)| is_listed(site(*id)));
    costs.groups.sort_by_key(|&(id, Cost { own, total })| {
        (params.file.is_none().then_some(Reverse((own, total))), &site(id).file, site(id).line, &site(id).name)
    });
    let item = |(id, cost)| {
        let file = view.copy(&site(id).file)?;
        let function = view.copy(&site(id).name)?;
        Ok(LineItem { file, line: site(id).line, function, cost, text: None, attributes: Attributes::new() })
    };
    let describe = |groups: Vec<(SiteId, Cost)>| {
        let mut items = groups.into_iter().map(item).collect::<Result<Vec<_>>>()?;
        add_details(view, &mut items)?;
        Ok(items)
    };
    costs.into_profile(paging, |draft| draft.with_items(describe)?.fill(&view.memory, |item| item))
}

fn add_details(view: &View, items: &mut [LineItem]) -> Result<()> {
    let mut files = HashMap::<String, HashMap<u32, Vec<&mut LineItem>>>::default();
    for item in items {
        files.entry(item.file.clone()).or_default().entry(item.line).or_default().push(item);
    }
    for (_, site) in view.catalog().sites().filter(|(_, site)| !site.attributes.is_empty()) {
        let items = files.get_mut(&site.file).and_then(|lines| lines.get_mut(&site.line));
        if let Some(item) = items.into_iter().flatten().find(|item| item.function == site.name) {
            view.memory.keep(site.attributes.as_json().len())?;
            item.attributes.clone_from(&site.attributes);
        }
    }
    source_texts(view, |file, text| {
        let Some(lines) = files.get_mut(file) else { return 0 };
        let mut bytes = 0;
        for (number, line) in (1..).zip(text.lines()) {
            for item in lines.get_mut(&number).into_iter().flatten() {
                let replaced = item.text.replace(line.to_owned());
                bytes += line.len().saturating_sub(replaced.map_or(0, |text| text.len()));
            }
        }
        bytes
    })
}
