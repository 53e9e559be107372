//! The V8 CPU profiles that an upload has had so far. V8 writes a profile into its own file and into any trace that is
//! being recorded, and it must count once.

use foldhash::HashMap;

/// How many of its first samples identify a profile among those with the same start. Not all are compared, since one
/// copy may end before the other.
pub const OPENING_SAMPLES: usize = 32;

/// What the copies of one profile share.
pub struct Signature {
    /// The start that the profile itself gives, which may differ from the time of its event in a trace.
    pub start_ns: Option<i64>,
    /// For each of the first samples, the gap before it and the id of its node. Functions cannot be compared, since a
    /// trace has a script's path where the profile's own file has its URL.
    pub opening: Vec<(i64, i64)>,
    pub samples: usize,
}

#[derive(Default)]
pub struct SeenProfiles(HashMap<Option<i64>, Vec<Signature>>);

impl SeenProfiles {
    /// Remembers a profile, and returns about how many bytes that takes.
    pub fn add(&mut self, signature: Signature) -> usize {
        let bytes = 6 * size_of::<Signature>() + size_of_val(signature.opening.as_slice());
        self.0.entry(signature.start_ns).or_default().push(signature);
        bytes
    }

    /// How many of a profile's first samples another copy has held.
    pub fn repeated_samples(&self, profile: &Signature) -> usize {
        let is_copy = |seen: &&Signature| seen.opening.iter().zip(&profile.opening).all(|(left, right)| left == right);
        let copies = self.0.get(&profile.start_ns).into_iter().flatten().filter(is_copy);
        copies.map(|seen| seen.samples.min(profile.samples)).max().unwrap_or(0)
    }
}
