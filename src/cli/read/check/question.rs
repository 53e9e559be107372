//! What the gate is asked about a session.

use reqwest::Method;
use tracedock_analysis::Budget;
use tracedock_client::api::{BudgetVerdict, Gate, Subject};
use tracedock_client::{Client, Error};

use super::flags::GateFlags;

#[derive(Clone)]
pub struct Question<'a> {
    pub flags: &'a GateFlags,
    pub budgets: Vec<&'a Budget>,
    /// Those of `--span`.
    pub names: Vec<&'a String>,
    pub metric: Option<&'a String>,
    /// The selector of the sessions to compare with.
    pub baseline: Option<&'a String>,
}

impl Question<'_> {
    pub fn ask(&self, client: &Client, id: &str) -> Result<Gate, Error> {
        let body: String = self.budgets.iter().flat_map(|budget| [&*budget.text, "\n"]).collect();
        let request = match &*self.budgets {
            [] => client.request(Method::GET, "check"),
            _ => client.request(Method::POST, "check").body(body),
        };
        let mut query = self.flags.query();
        query.extend(self.baseline.map(|selector| ("baseline", selector.clone())));
        query.extend(self.metric.map(|metric| ("metric", metric.clone())));
        query.extend(self.names.iter().map(|name| ("name", name.to_string())));
        client.json(request.query(&[("session", id)]).query(&query))
    }

    /// A run may have a session for each of several programs and formats. Each is asked about the metric, the budgets and
    /// the names that it has, and about those that no session has.
    pub fn share_out(&self, client: &Client, ids: &[String]) -> Result<Vec<Self>, Error> {
        let mut shares = vec![Self { budgets: Vec::new(), names: Vec::new(), metric: None, ..self.clone() }; ids.len()];
        if let Some(metric) = self.metric {
            let owners = ids.iter().map(|id| has_metric(client, id, metric)).collect::<Result<Vec<_>, _>>()?;
            takers(&mut shares, &owners).for_each(|share| share.metric = Some(metric));
        }
        let ask_each = |shares: &[Self], narrow: &dyn Fn(Self) -> Self| -> Result<Vec<Gate>, Error> {
            shares.iter().zip(ids).map(|(share, id)| narrow(share.clone()).ask(client, id)).collect()
        };
        for name in self.names.iter().filter(|_| self.baseline.is_some()) {
            let gates = ask_each(&shares, &|share| Self { names: vec![name], ..share })?;
            let has_name = |gate: &Gate| gate.items.iter().any(|item| item.kind != Subject::Session);
            let owners: Vec<_> = gates.iter().map(has_name).collect();
            takers(&mut shares, &owners).for_each(|share| share.names.push(name));
        }
        if !self.budgets.is_empty() {
            let gates = ask_each(&shares, &|share| Self { budgets: self.budgets.clone(), baseline: None, ..share })?;
            for (index, budget) in self.budgets.iter().enumerate() {
                let has_name =
                    |gate: &Gate| gate.budgets.get(index).is_some_and(|item| item.verdict != BudgetVerdict::Missing);
                let owners: Vec<_> = gates.iter().map(has_name).collect();
                takers(&mut shares, &owners).for_each(|share| share.budgets.push(budget));
            }
        }
        // `--span` judges only its names, so a session that has none of them has nothing to compare.
        if !self.names.is_empty() {
            shares.iter_mut().filter(|share| share.names.is_empty()).for_each(|share| share.baseline = None);
        }
        Ok(shares)
    }
}

/// The shares of the sessions that have a thing, or all if none has.
fn takers<'a, T>(shares: &'a mut [T], owners: &'a [bool]) -> impl Iterator<Item = &'a mut T> {
    let is_nowhere = !owners.contains(&true);
    shares.iter_mut().zip(owners).filter(move |(_, is_owner)| is_nowhere || **is_owner).map(|(share, _)| share)
}

fn has_metric(client: &Client, id: &str, metric: &str) -> Result<bool, Error> {
    match client.get::<serde_json::Value>(&format!("sessions/{id}/top"), &[("metric", metric), ("limit", "1")]) {
        Err(Error::Refused { status: 404, .. }) => Ok(false),
        answer => answer.map(|_| true),
    }
}
