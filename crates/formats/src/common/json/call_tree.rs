//! A call tree that is written as objects within `children` arrays. It is read without recursion, in any order of keys.

use tracedock_model::limits::LimitExceeded;
use tracedock_model::{DiagnosticCode, MetricId, Sample, Site, TrackId};

use super::{Json, Result, Retained};
use crate::common::events::stack_tree::{self, Node};
use crate::{Input, Recorder};

/// What a format reads from one object of its tree.
#[derive(Default)]
pub struct Call {
    /// `None` until the object has given its name.
    pub name: Option<String>,
    pub file: String,
    pub line: u32,
    pub value: Option<i64>,
}

/// How a format writes its tree.
pub struct Layout {
    /// Takes the value of any key but `children`.
    pub take_member: fn(&mut Json, &str, &mut Call) -> Result<()>,
    /// Whether an object with this name and file is a function. The value of any other is its parent's.
    pub is_function: fn(&str, &str) -> bool,
    /// A value includes those of the children.
    pub is_inclusive: bool,
}

/// An object whose end has not come yet.
struct Open {
    index: usize,
    call: Call,
    children_total: i64,
    is_among_children: bool,
    retained: Retained,
}

pub struct CallTree<'a> {
    layout: &'a Layout,
    recorder: &'a Recorder,
    nodes: Vec<Node>,
    self_values: Vec<i64>,
    unnamed: u64,
    without_value: u64,
    retained: Retained,
}

impl<'a> CallTree<'a> {
    pub fn new(layout: &'a Layout, recorder: &'a Recorder) -> Self {
        let retained = Retained::new(recorder);
        Self { layout, recorder, nodes: Vec::new(), self_values: Vec::new(), unnamed: 0, without_value: 0, retained }
    }

    /// Reads a root and all below it. After an error the tree has what came before.
    pub fn parse(&mut self, json: &mut Json) -> Result<()> {
        let mut path = Vec::new();
        let result = self.descend(json, &mut path);
        for mut open in path {
            // The time of children that never came would pass for the call's own.
            open.call.value = open.call.value.filter(|_| !self.layout.is_inclusive).or(Some(0));
            self.close(open);
        }
        result
    }

    fn descend(&mut self, json: &mut Json, path: &mut Vec<Open>) -> Result<()> {
        self.open(json, path)?;
        while let Some(innermost) = path.last_mut() {
            if innermost.is_among_children {
                innermost.is_among_children = json.next_element()?;
                if innermost.is_among_children {
                    self.open(json, path)?;
                }
                continue;
            }
            match json.next_key()?.map(str::to_owned).as_deref() {
                Some("children") => {
                    json.begin_array()?;
                    innermost.is_among_children = true;
                }
                Some(key) => {
                    let start = json.offset();
                    (self.layout.take_member)(json, key, &mut innermost.call)?;
                    innermost.retained.add((json.offset() - start) as usize);
                }
                None => {
                    let value = self.close(path.pop().expect("the path has an innermost object"));
                    if let Some(parent) = path.last_mut() {
                        parent.children_total = parent.children_total.saturating_add(value);
                    }
                }
            }
        }
        Ok(())
    }

    fn open(&mut self, json: &mut Json, path: &mut Vec<Open>) -> Result<()> {
        let max_depth = self.recorder.limits().max_depth;
        if path.len() >= max_depth.into() {
            self.recorder.stop(LimitExceeded::count("the depth of a stack", max_depth.into(), "max-depth"));
            return Err(json.cut());
        }
        json.begin_object()?;
        self.retained.add(size_of::<Node>() + size_of::<i64>());
        let index = self.nodes.len();
        self.nodes.push(Node { parent: path.last().map(|parent| parent.index), site: None });
        self.self_values.push(0);
        let retained = Retained::new(self.recorder);
        path.push(Open { index, call: Call::default(), children_total: 0, is_among_children: false, retained });
        Ok(())
    }

    /// Returns the object's value as its parent counts it.
    fn close(&mut self, open: Open) -> i64 {
        let Call { name, file, line, value } = open.call;
        let value = value.filter(|&value| value >= 0);
        self.unnamed += u64::from(name.is_none());
        self.without_value += u64::from(value.is_none());
        let name = name.unwrap_or_else(|| stack_tree::UNKNOWN.to_owned());
        if (self.layout.is_function)(&name, &file) {
            self.nodes[open.index].site = Some(self.recorder.site(&Site::at(name, file, line)));
        }
        let included = if self.layout.is_inclusive { open.children_total } else { 0 };
        let value = value.unwrap_or(included);
        // Each value is rounded on its own, so the children can add up to a little more than their parent.
        self.self_values[open.index] = (value - included).max(0);
        value
    }

    /// Records a sample with no time for each call that has a value of its own, and returns their number.
    pub fn record(self, input: &Input, track: Option<TrackId>, metric: MetricId) -> usize {
        let message = format!("calls have no name, and are shown as {}", stack_tree::UNKNOWN);
        self.recorder.report(DiagnosticCode::MissingFrames.loss(message).times(self.unnamed));
        let message = "calls have a size or a time that is missing, negative or no number, and have none of their own";
        self.recorder.report(DiagnosticCode::BadValue.loss(message).times(self.without_value));
        let costly = self.self_values.iter().enumerate().filter(|&(_, &value)| value > 0);
        for (node, &value) in costly.clone() {
            let Some(stack) = stack_tree::stack(&self.nodes, node, input) else { break };
            self.recorder.push(Sample { track, stack, values: vec![(metric, value)], ..Sample::default() });
        }
        costly.count()
    }
}
