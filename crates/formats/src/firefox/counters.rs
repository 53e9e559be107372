//! A counter of a process. Each of its values is the change since the one before.

use tracedock_model::{Counter, Point};

use super::meta::Meta;
use super::table::{ONE, Table};
use super::trouble::{Fault, Trouble};
use crate::Recorder;
use crate::common::json::{self, Json, Retained};

pub struct Series {
    name: String,
    category: String,
    pid: String,
    /// How the viewer draws it, from version 62 on.
    graph_type: String,
    samples: Table,
    retained: Retained,
}

impl Series {
    pub fn new(recorder: &Recorder) -> Self {
        let mut retained = Retained::new(recorder);
        retained.add(size_of::<Self>());
        Self {
            name: String::new(),
            category: String::new(),
            pid: String::new(),
            graph_type: String::new(),
            samples: Table::new(recorder),
            retained,
        }
    }

    pub fn parse(&mut self, json: &mut Json) -> json::Result<()> {
        json.each_member(|json, key| match key {
            // Older versions wrap the samples in a list of one group.
            "sampleGroups" | "sample_groups" => json.each_element(|json| {
                json.each_member(|json, key| match key {
                    "samples" if self.samples.rows == 0 => self.samples.parse(json),
                    _ => json.skip(),
                })
            }),
            "display" => json.each_member(|json, key| self.parse_member(json, key)),
            _ => self.parse_member(json, key),
        })
    }

    fn parse_member(&mut self, json: &mut Json, key: &str) -> json::Result<()> {
        let text = match key {
            "name" => &mut self.name,
            "category" => &mut self.category,
            "pid" => &mut self.pid,
            "graphType" => &mut self.graph_type,
            "samples" => return self.samples.parse(json),
            _ => return json.skip(),
        };
        *text = self.retained.copy(json.scalar()?.unwrap_or_default());
        Ok(())
    }

    /// Memory is added up into a level, as the viewer does. The others stay the amount in each interval.
    pub fn record(&self, meta: &Meta, profile_pid: Option<&str>, trouble: &Trouble, recorder: &Recorder) {
        if self.samples.rows == 0 {
            return;
        }
        let is_level = self.graph_type == "line-accumulated" || self.graph_type.is_empty() && self.category == "Memory";
        let (unit, factor) = match (&*self.category, &*self.name, meta.cpu_unit_ns()) {
            ("Memory" | "Bandwidth", ..) => ("bytes", 1),
            ("power", ..) => ("pWh", 1),
            ("CPU", "processCPU", Some(unit_ns)) => ("ns", unit_ns),
            _ => ("", 1),
        };
        let pid = profile_pid.filter(|_| self.pid.is_empty()).unwrap_or(&self.pid);
        let counter = recorder.counter_of(&format!("pid {pid}"), &Counter::new(&self.name, unit));
        let counts = self.samples.column("count");
        let mut level = 0;
        for (row, time_ns) in self.samples.times_ns().enumerate() {
            let Some(count) = trouble.need(counts.millionths(row), Fault::BadPoint) else { continue };
            level = i128::from(count) + if is_level { level } else { 0 };
            let time_ns = time_ns.and_then(|time_ns| meta.unix_ns(time_ns));
            let value = level as f64 / (ONE / factor) as f64;
            recorder.push(Point { counter, time_ns, value, builtin: !unit.is_empty() });
        }
    }
}
