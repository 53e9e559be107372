//! The names of files, functions and objects. `(7) name` defines a number, and `(7)` then stands for the name.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::Recorder;
use crate::common::input::text::lossy;

/// About what a name or a number takes in its table, beside the text.
const ENTRY_BYTES: usize = 96;

/// Each kind of name has its own numbers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    File,
    Function,
    Object,
}

/// The default is a name that is not known.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Name(Option<usize>);

#[derive(Default)]
pub struct Names {
    texts: IndexSet<Box<str>, RandomState>,
    numbered: HashMap<(Kind, u64), Name>,
    pub retained_bytes: usize,
}

impl Name {
    pub fn or(self, other: Self) -> Self {
        Self(self.0.or(other.0))
    }
}

impl Names {
    /// `None` for a number that was never defined.
    pub fn read(&mut self, kind: Kind, text: &[u8], recorder: &Recorder) -> Option<Name> {
        let text = lossy(text.trim_ascii(), recorder);
        let numbered = text.strip_prefix('(').and_then(|rest| rest.split_once(')'));
        match numbered.and_then(|(number, name)| Some((number.parse().ok()?, name.trim_start()))) {
            None => Some(self.intern(&text, recorder)),
            Some((number, "")) => self.numbered.get(&(kind, number)).copied(),
            Some((number, text)) => {
                let name = self.intern(text, recorder);
                if self.numbered.insert((kind, number), name).is_none() {
                    self.retain(ENTRY_BYTES, recorder);
                }
                Some(name)
            }
        }
    }

    fn intern(&mut self, text: &str, recorder: &Recorder) -> Name {
        if matches!(text, "" | "???") {
            return Name::default();
        }
        Name(Some(self.texts.get_index_of(text).unwrap_or_else(|| {
            self.retain(ENTRY_BYTES + text.len(), recorder);
            self.texts.insert_full(text.into()).0
        })))
    }

    fn retain(&mut self, bytes: usize, recorder: &Recorder) {
        self.retained_bytes += bytes;
        recorder.retain(bytes);
    }

    pub fn text(&self, name: Name) -> Option<&str> {
        name.0.map(|index| &*self.texts[index])
    }
}
