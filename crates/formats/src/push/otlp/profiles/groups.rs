//! Gathers the profiles that go to one session. A batch defines every function that it uses, so a batch for each of a
//! program's processes would take many times the memory.

use std::rc::Rc;

use foldhash::HashMap;
use serde_json::{Map, Value};
use tracedock_analysis::RunningTotal;
use tracedock_model::InputError;

use super::SERVICE;
use super::dictionary::Dictionary;
use super::samples::{Allowance, Samples};
use super::types::{Measure, name_waits};
use crate::push::otlp::raw::Raw;
use crate::push::otlp::values::labels;
use crate::push::otlp::{FORMAT, UNKNOWN_SERVICE};
use crate::push::{MAX_PUSHES, Push, Pushes, digest_of, too_many_pushes};

const PROCESS_ID: &str = "process.pid";
/// About how many times its JSON text a push's copy of its resource takes in memory.
const RESOURCE_EXPANSION: usize = 8;

/// What a resource and a scope say about their profiles.
pub struct Origin {
    service: String,
    attributes: Map<String, Value>,
    attribute_bytes: usize,
    attribute_digest: [u8; 16],
    /// The attribute `process.pid`, if it was taken out of the others.
    process_id: Map<String, Value>,
}

impl Origin {
    pub fn new(mut attributes: Map<String, Value>) -> Self {
        let text = |key| attributes.get(key).and_then(Value::as_str).filter(|text| !text.is_empty());
        let is_named = text(SERVICE).is_some();
        let service = match (text(SERVICE), text("process.executable.name")) {
            (Some(service), _) => service.to_owned(),
            (None, Some(program)) => format!("{UNKNOWN_SERVICE}:{program}"),
            (None, None) => UNKNOWN_SERVICE.to_owned(),
        };
        // The eBPF profiler reports every process of a machine, however brief. Those of one program share a session.
        let mut process_id = Map::new();
        if !is_named && attributes.get(PROCESS_ID).is_some_and(Value::is_number) {
            process_id.extend(attributes.remove_entry(PROCESS_ID));
        }
        let json = Value::from(attributes.clone()).to_string();
        Self {
            service,
            attributes,
            attribute_bytes: json.len(),
            attribute_digest: digest_of([json.as_bytes()]),
            process_id,
        }
    }
}

/// The samples of one profile that are of one service.
pub struct Part<'a> {
    pub measure: Rc<Measure>,
    pub samples: Vec<Raw<'a>>,
    /// The labels that all of them get.
    pub labels: Map<String, Value>,
}

impl<'a> Part<'a> {
    pub fn new(measure: Rc<Measure>, samples: Vec<Raw<'a>>, origin: &Origin) -> Self {
        let labels = if measure.is_state_of_process() { Map::new() } else { origin.process_id.clone() };
        Self { measure, samples, labels }
    }
}

struct Group<'a> {
    name: String,
    attributes: Map<String, Value>,
    parts: Vec<Part<'a>>,
}

#[derive(Default)]
pub struct Groups<'a> {
    list: Vec<Group<'a>>,
    /// The groups that take further parts, by a digest of their service and attributes.
    shared: HashMap<[u8; 16], usize>,
}

impl<'a> Groups<'a> {
    /// `service` is the one that the part's samples name.
    pub fn add(
        &mut self,
        pushes: &mut Pushes,
        origin: &Origin,
        service: Option<String>,
        part: Part<'a>,
    ) -> Result<(), InputError> {
        let key = digest_of([&origin.attribute_digest[..], service.as_deref().unwrap_or_default().as_bytes()]);
        let is_shared = part.measure.can_share_batch();
        pushes.keep(size_of::<Part>() + size_of::<Measure>())?;
        if is_shared && let Some(&index) = self.shared.get(&key) {
            self.list[index].parts.push(part);
            return Ok(());
        }
        if self.list.len() == MAX_PUSHES {
            return Err(too_many_pushes());
        }
        pushes.keep(origin.attribute_bytes * RESOURCE_EXPANSION + service.as_ref().map_or(0, String::len))?;
        let mut attributes = origin.attributes.clone();
        // A session shows only its latest snapshot, and compares each running total with the one before.
        if part.measure.is_state_of_process() {
            attributes.extend(origin.process_id.clone());
        }
        if is_shared {
            self.shared.insert(key, self.list.len());
        }
        let name = service.unwrap_or_else(|| origin.service.clone());
        self.list.push(Group { name, attributes, parts: vec![part] });
        Ok(())
    }

    /// A profile means nothing without its request's dictionary, so a repeat is known by the request and its place there.
    pub fn record(self, pushes: &mut Pushes, dictionary: &Dictionary, request_digest: [u8; 16]) {
        let mut allowance = Allowance::new(&pushes.limits);
        for (index, group) in (0_u64..).zip(self.list) {
            let profiles = group.parts.len() as u64;
            let place = digest_of([&request_digest[..], &index.to_le_bytes()]);
            match group.record(pushes, dictionary, &mut allowance, place) {
                Ok(push) => pushes.add(Ok(push)),
                Err(error) => pushes.refuse(error, profiles),
            }
        }
    }
}

impl Group<'_> {
    fn record(
        self,
        pushes: &mut Pushes,
        dictionary: &Dictionary,
        allowance: &mut Allowance,
        place: [u8; 16],
    ) -> Result<Push, InputError> {
        let Self { name, attributes, parts } = self;
        let mut outcome = Ok(());
        let mut batch = pushes.record(|recorder| {
            let mut samples = Samples::new(recorder, dictionary, allowance);
            outcome = parts.iter().try_for_each(|part| samples.record(part));
            Ok(())
        })?;
        outcome?;
        name_waits(&mut batch);
        let running_totals = RunningTotal::set_apart(&mut batch, |_| parts[0].measure.is_running_total);
        // The time is hashed too, so that a profile that has none of its own does not pass for a repeat.
        let first_ns = batch.time_range().bounds().map_or(0, |(first_ns, _)| first_ns);
        let digest = digest_of([&place[..], &first_ns.to_le_bytes()]);
        let labels = labels(&name, &attributes);
        batch.metadata.insert("resource".to_owned(), attributes.into());
        Ok(Push {
            format: FORMAT,
            name,
            labels,
            digest,
            batch,
            running_totals,
            timing: None,
            items: parts.len() as u64,
        })
    }
}
