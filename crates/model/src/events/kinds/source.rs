//! Source files that a profiler saved with its capture.

use crate::*;

/// The text of a source file. Lines that the profiler did not keep are blank.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Source {
    pub file: String,
    pub text: String,
}

impl Event for Source {
    in_batch!(Source, sources);
    const TABLE: Option<Table> = None;
    accessors! { source:
        heap_bytes -> usize = source.file.len() + source.text.len();
        is_content -> bool = false;
    }

    fn visit(&mut self, _visitor: &mut impl Visitor) {}

    fn block_columns(columns: &mut impl Columns<Self>) {
        columns! { columns:
            text file;
            text text;
        }
    }
}
