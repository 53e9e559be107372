//! An `ExportProfilesServiceRequest`. Its profiles are sorted into groups, and each group becomes one push.

mod dictionary;
mod groups;
mod samples;
#[cfg(test)]
mod tests;
mod types;
mod version;

use std::collections::BTreeMap;
use std::rc::Rc;

use bytes::Bytes;
use dictionary::Dictionary;
use foldhash::HashSet;
use groups::{Groups, Origin, Part};
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::profiles::v1development::{Sample, ValueType};
use opentelemetry_proto::tonic::resource::v1::Resource;
use tracedock_model::InputError;
use tracedock_model::limits::LimitExceeded;
use types::{Measure, resolve};
pub use version::PROFILES_VERSION;

use super::parts::check_parts;
use super::raw::{Field, RESOURCE, Raw, SCOPE};
use crate::push::counts::Failures;
use crate::push::{MAX_PUSHES, Pushes, digest_of, invalid};

const RESOURCE_PROFILES: Field = (1, "resourceProfiles");
const DICTIONARY: Field = (2, "dictionary");
const SCOPE_PROFILES: Field = (2, "scopeProfiles");
const PROFILES: Field = (2, "profiles");
const SAMPLES: Field = (2, "samples");
const SERVICE: &str = "service.name";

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
    check_parts(request, &[RESOURCE_PROFILES, SCOPE_PROFILES, PROFILES, SAMPLES], &pushes.limits)?;
    let dictionary = Dictionary::index(request.message(DICTIONARY)?, &pushes.limits)?;
    version::check(request, &dictionary)?;
    let mut reader =
        Reader { pushes, dictionary, groups: Groups::default(), failures: Failures::default(), profiles: 0 };
    let outcome = request.list(RESOURCE_PROFILES)?.try_for_each(|resource| resource.map(|it| reader.read_resource(it)));
    reader.groups.record(reader.pushes, &reader.dictionary, digest_of([&*body]));
    Ok(outcome?)
}

struct Reader<'a> {
    pushes: &'a mut Pushes,
    dictionary: Dictionary<'a>,
    groups: Groups<'a>,
    /// The samples whose service could not be read.
    failures: Failures,
    /// How many profiles have been looked at.
    profiles: u64,
}

/// The samples of one profile.
#[derive(Default)]
struct Sorted<'a> {
    by_service: BTreeMap<Option<String>, Vec<Raw<'a>>>,
    /// Whether any has a time of its own or a negative value, as no running total does.
    shows_growth: bool,
}

impl<'a> Reader<'a> {
    fn read_resource(&mut self, resource_profiles: Raw<'a>) {
        let before = self.profiles;
        if let Err(error) = self.read_scopes(resource_profiles) {
            let all = resource_profiles.count(&[SCOPE_PROFILES, PROFILES]);
            self.pushes.refuse(error, all.saturating_sub(self.profiles - before));
        }
    }

    fn read_scopes(&mut self, resource_profiles: Raw<'a>) -> Result<(), InputError> {
        let resource = resource_profiles.message(RESOURCE)?;
        for scope_profiles in resource_profiles.list(SCOPE_PROFILES)? {
            let scope_profiles = scope_profiles?;
            let scope: InstrumentationScope = self.dictionary.decode(scope_profiles.message(SCOPE)?)?;
            let resource: Resource = self.dictionary.decode(resource)?;
            let origin = Origin::new(self.dictionary.resolve([scope.attributes, resource.attributes].concat())?);
            let scope_types = scope_profiles.list(PROFILES)?.flatten().filter_map(|it| self.sample_type(it)).collect();
            for profile in scope_profiles.list(PROFILES)? {
                let profile = profile?;
                self.profiles += 1;
                if let Err(error) = self.read_profile(profile, &origin, &scope_types) {
                    self.pushes.refuse(error, 1);
                }
            }
        }
        Ok(())
    }

    /// Damage is passed over here, and reported when the profile is read.
    fn sample_type(&self, profile: Raw) -> Option<String> {
        let head: ProfileHead = profile.decode_head().ok()?;
        resolve(head.sample_type, &self.dictionary).ok().map(|sample_type| sample_type.name)
    }

    fn read_profile(
        &mut self,
        profile: Raw<'a>,
        origin: &Origin,
        scope_types: &HashSet<String>,
    ) -> Result<(), InputError> {
        let head: ProfileHead = profile.decode_head().map_err(invalid)?;
        let Sorted { mut by_service, shows_growth } = self.sort_samples(profile)?;
        let Some(measure) = Measure::of(&head, &self.dictionary, scope_types, shows_growth)? else {
            return if by_service.is_empty() { Ok(()) } else { Err(invalid("a profile has no sample type").into()) };
        };
        if by_service.is_empty() && measure.is_snapshot() {
            by_service.insert(None, Vec::new());
        }
        self.pushes.keep(measure.name_bytes())?;
        let measure = Rc::new(measure);
        for (service, samples) in by_service {
            let part = Part::new(measure.clone(), samples, origin);
            self.groups.add(self.pushes, origin, service, part)?;
        }
        Ok(())
    }

    /// A sample that cannot be read goes with those that name no service, and is reported when it is recorded.
    fn sort_samples(&mut self, profile: Raw<'a>) -> Result<Sorted<'a>, InputError> {
        let mut sorted = Sorted::default();
        for raw in profile.list(SAMPLES)? {
            let raw = raw?;
            let service = self.dictionary.decode(raw).and_then(|sample: Sample| {
                sorted.shows_growth |=
                    !sample.timestamps_unix_nano.is_empty() || sample.values.iter().any(|it| *it < 0);
                self.dictionary.service_of(&sample)
            });
            let service = match service {
                Ok(service) => service,
                Err(limit @ InputError::TooLarge(_)) => return Err(limit),
                Err(_) => self.failures.add().map(|()| None)?,
            };
            sorted.by_service.entry(service).or_default().push(raw);
            if sorted.by_service.len() > MAX_PUSHES {
                return Err(LimitExceeded::fixed("the number of services in a profile", MAX_PUSHES).into());
            }
        }
        Ok(sorted)
    }
}
