//! Keeps apart the counters that several processes or threads give one name, since queries merge counters by name.

use foldhash::HashMap;
use tracedock_model::{Counter, CounterId};

use crate::Recorder;

/// What a counter takes in the table, beside its texts.
const ENTRY_BYTES: usize = 256;

#[derive(Default)]
pub struct CounterOwners(HashMap<Counter, HashMap<String, CounterId>>);

impl CounterOwners {
    /// The id of this owner's counter. The first owner's counter keeps its plain name until a second owner comes.
    pub fn id(&mut self, counter: &Counter, owner: &str, recorder: &Recorder) -> CounterId {
        if let Some(&id) = self.0.get(counter).and_then(|owners| owners.get(owner)) {
            return id;
        }
        let id = recorder.new_counter();
        if !recorder.retain(ENTRY_BYTES + counter.name.len() + owner.len()) {
            return id;
        }
        let with_owner = |owner: &str| match owner {
            "" => counter.clone(),
            owner => Counter::new(format!("{} ({owner})", counter.name), &counter.unit),
        };
        let owners = self.0.entry(counter.clone()).or_default();
        if owners.len() == 1 {
            owners.iter().for_each(|(first, &id)| recorder.define_counter(id, with_owner(first)));
        }
        recorder.define_counter(id, with_owner(if owners.is_empty() { "" } else { owner }));
        owners.insert(owner.to_owned(), id);
        id
    }
}
