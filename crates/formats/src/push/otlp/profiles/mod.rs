//! An `ExportProfilesServiceRequest`. Each profile becomes one push, or one for each service that its samples name.

mod dictionary;
mod samples;
#[cfg(test)]
mod tests;
mod types;
mod version;

use std::collections::BTreeMap;

use bytes::Bytes;
use dictionary::{Dictionary, MAX_ENTRIES};
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::profiles::v1development::ValueType;
use opentelemetry_proto::tonic::resource::v1::Resource;
use samples::Samples;
use serde_json::{Map, Value};
use tracedock_model::InputError;
use tracedock_model::limits::LimitExceeded;
use types::Measure;
pub use version::PROFILES_VERSION;

use super::raw::{Field, RESOURCE, Raw, SCOPE};
use super::values::labels;
use super::{FORMAT, UNKNOWN_SERVICE};
use crate::push::{MAX_PUSHES, Push, Pushes, digest_of, invalid};

const RESOURCE_PROFILES: Field = (1, "resourceProfiles");
const DICTIONARY: Field = (2, "dictionary");
const SCOPE_PROFILES: Field = (2, "scopeProfiles");
const PROFILES: Field = (2, "profiles");
const SAMPLES: Field = (2, "samples");
const SERVICE: &str = "service.name";
const PROCESS_ID: &str = "process.pid";
/// About how many times its JSON text a push's copy of its resource takes in memory.
const RESOURCE_EXPANSION: usize = 8;

/// A `Profile` without its samples and its original payload, either of which may be most of the request.
#[derive(prost::Message)]
pub struct ProfileHead {
    #[prost(message, optional, tag = "1")]
    pub sample_type: Option<ValueType>,
    #[prost(fixed64, tag = "3")]
    pub time_unix_nano: u64,
    #[prost(uint64, tag = "4")]
    pub duration_nano: u64,
    #[prost(message, optional, tag = "5")]
    pub period_type: Option<ValueType>,
    #[prost(int64, tag = "6")]
    pub period: i64,
}

pub fn read_profiles(pushes: &mut Pushes, body: &Bytes, is_json: bool) -> Result<(), InputError> {
    let body = pushes.inflate(body)?;
    let request = Raw::new(&body, is_json);
    let dictionary = Dictionary::index(request.message(DICTIONARY)?, &pushes.limits)?;
    version::check(request, &dictionary)?;
    let mut reader = Reader { pushes, dictionary, request_digest: digest_of([&*body]), profiles: 0 };
    for resource_profiles in request.list(RESOURCE_PROFILES)? {
        reader.read_resource(resource_profiles?);
    }
    Ok(())
}

struct Reader<'a> {
    pushes: &'a mut Pushes,
    dictionary: Dictionary<'a>,
    /// A profile means nothing without its request's dictionary, so a repeat is known by the request and its place there.
    request_digest: [u8; 16],
    /// How many profiles have been looked at.
    profiles: u64,
}

/// What a resource and a scope say about their profiles.
struct Origin {
    service: String,
    attributes: Map<String, Value>,
    attribute_bytes: usize,
    sample_labels: Map<String, Value>,
}

impl Origin {
    fn new(mut attributes: Map<String, Value>) -> Self {
        let text = |key| attributes.get(key).and_then(Value::as_str).filter(|text| !text.is_empty());
        let is_named = text(SERVICE).is_some();
        let service = match (text(SERVICE), text("process.executable.name")) {
            (Some(service), _) => service.to_owned(),
            (None, Some(program)) => format!("{UNKNOWN_SERVICE}:{program}"),
            (None, None) => UNKNOWN_SERVICE.to_owned(),
        };
        // The eBPF profiler reports every process of a machine, however brief. Those of one program share a session.
        let process_id = if is_named { None } else { attributes.remove_entry(PROCESS_ID) };
        let sample_labels: Map<_, _> = process_id.filter(|(_, id)| id.is_number()).into_iter().collect();
        let attribute_bytes = Value::from(attributes.clone()).to_string().len();
        Self { service, attributes, attribute_bytes, sample_labels }
    }
}

impl Reader<'_> {
    fn read_resource(&mut self, resource_profiles: Raw) {
        let before = self.profiles;
        if let Err(error) = self.read_scopes(resource_profiles) {
            let all = resource_profiles.count(&[SCOPE_PROFILES, PROFILES]);
            self.pushes.refuse(error, all.saturating_sub(self.profiles - before));
        }
    }

    fn read_scopes(&mut self, resource_profiles: Raw) -> Result<(), InputError> {
        let resource = resource_profiles.message(RESOURCE)?;
        for scope_profiles in resource_profiles.list(SCOPE_PROFILES)? {
            let scope_profiles = scope_profiles?;
            let scope: InstrumentationScope = self.dictionary.decode(scope_profiles.message(SCOPE)?)?;
            let resource: Resource = self.dictionary.decode(resource)?;
            let origin = Origin::new(self.dictionary.resolve([scope.attributes, resource.attributes].concat())?);
            for profile in scope_profiles.list(PROFILES)? {
                let profile = profile?;
                self.profiles += 1;
                if let Err(error) = self.read_profile(profile, &origin) {
                    self.pushes.refuse(error, 1);
                }
            }
        }
        Ok(())
    }

    fn read_profile(&mut self, profile: Raw, origin: &Origin) -> Result<(), InputError> {
        let head: ProfileHead = profile.decode_head().map_err(invalid)?;
        let mut services = self.samples_by_service(profile)?;
        let Some(measure) = Measure::of(&head, &self.dictionary)? else {
            return if services.is_empty() { Ok(()) } else { Err(invalid("a profile has no sample type").into()) };
        };
        if services.is_empty() && measure.is_snapshot() {
            services.insert(None, Vec::new());
        }
        for (service, samples) in services {
            self.dictionary.charge(origin.attribute_bytes)?;
            let mut outcome = Ok(());
            let mut batch = self.pushes.record(|recorder| {
                outcome = Samples::new(recorder, &self.dictionary, &measure, &origin.sample_labels).record(&samples);
                Ok(())
            })?;
            outcome?;
            self.pushes.weight += origin.attribute_bytes * RESOURCE_EXPANSION;
            batch.metadata.insert("resource".to_owned(), origin.attributes.clone().into());
            // The time is hashed too, so that a profile that has none of its own does not pass for a repeat.
            let first_ns = batch.time_range().bounds().map_or(0, |(first_ns, _)| first_ns);
            let place =
                [&self.profiles.to_le_bytes()[..], &first_ns.to_le_bytes(), &[service.is_some().into()]].concat();
            let digest = digest_of([&self.request_digest[..], &place]);
            let name = service.unwrap_or_else(|| origin.service.clone());
            let labels = labels(&name, &origin.attributes);
            self.pushes.add(Ok(Push { format: FORMAT, name, labels, digest, batch, running_totals: Vec::new() }));
        }
        Ok(())
    }

    /// A sample that cannot be read goes with those that name no service, and is reported when it is recorded.
    fn samples_by_service<'p>(&self, profile: Raw<'p>) -> Result<BTreeMap<Option<String>, Vec<Raw<'p>>>, InputError> {
        let mut services = BTreeMap::<_, Vec<_>>::new();
        for (index, sample) in profile.list(SAMPLES)?.enumerate() {
            if index == MAX_ENTRIES {
                return Err(LimitExceeded::fixed("the number of samples in a profile", MAX_ENTRIES).into());
            }
            let sample = sample?;
            let service = match self.dictionary.service_of(sample) {
                Err(limit @ InputError::TooLarge(_)) => return Err(limit),
                service => service.unwrap_or_default(),
            };
            services.entry(service).or_default().push(sample);
            if services.len() > MAX_PUSHES {
                return Err(LimitExceeded::fixed("the number of services in a profile", MAX_PUSHES).into());
            }
        }
        Ok(services)
    }
}
