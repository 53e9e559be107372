//! What a function is: a name and a file.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::{FrameText, Site};

/// A function's number in a table that one query has made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FunctionId(pub u32);

/// Sites with the same name and file are places in one function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Function<'a> {
    pub name: &'a str,
    /// `""` if it is not known.
    pub file: &'a str,
}

impl<'a> Function<'a> {
    pub fn at(site: &'a Site) -> Self {
        Self { name: &site.name, file: &site.file }
    }

    /// The function that a text stands for. It has a file only if the text holds one, as a py-spy frame does.
    pub fn named(text: &'a str) -> Self {
        Self { name: text, file: "" }.without_line()
    }

    /// Whether a request for this function includes `other`. A request with no file includes every function of its name.
    pub fn covers(self, other: Function) -> bool {
        self.name == other.name && (self.file.is_empty() || other.is_in(self.file))
    }

    /// Whether it is in the file that a frame's text names. Pyroscope's Node.js SDK writes a relative path there, and the
    /// whole path beside it.
    pub fn is_in(self, file: &str) -> bool {
        self.file == file || file.strip_prefix('.').is_some_and(|end| end.starts_with('/') && self.file.ends_with(end))
    }

    /// Removes the line number that some profilers write into a frame's name. It changes with every edit above it, so
    /// runs of two versions of a program would not match.
    pub fn without_line(self) -> Self {
        match FrameText::split(self.name) {
            Some(FrameText { name, file, .. }) if self.file.is_empty() => Self { name, file },
            Some(FrameText { name, file, .. }) if self.is_in(file) => Self { name, ..self },
            _ => self,
        }
    }

    /// The name and file as one text, for formats that have no field for a file. [`Self::without_line`] reads it back.
    pub fn label(self) -> String {
        if self.file.is_empty() { self.name.to_owned() } else { format!("{} ({})", self.name, self.file) }
    }
}

/// Gives a test for whether a name belongs to functions in more than one file.
pub fn shared_names<'a>(functions: impl Iterator<Item = Function<'a>>) -> impl Fn(&str) -> bool {
    let mut only_files = HashMap::default();
    for Function { name, file } in functions {
        let only_file = only_files.entry(name).or_insert(Some(file));
        *only_file = only_file.filter(|known| *known == file);
    }
    only_files.retain(|_, only_file| only_file.is_none());
    move |name| only_files.contains_key(name)
}
