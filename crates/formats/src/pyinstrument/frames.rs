//! The ways in which pyinstrument writes a frame.

use crate::common::json::call_tree::{Call, Layout};
use crate::common::json::{self, Json};
use crate::common::numbers::decimal::SECONDS;

/// The file of the outermost frame, whose name is that of a thread.
pub const THREAD_FILE: &str = "<thread>";

pub const TREE: Layout = Layout { take_member, is_function, is_inclusive: true };

/// `[await]` and `[out-of-context]` are kept as functions, since they tell waiting from work.
fn is_function(name: &str, file: &str) -> bool {
    !matches!(name, "[self]" | "[root]") && file != THREAD_FILE
}

fn take_member(json: &mut Json, key: &str, call: &mut Call) -> json::Result<()> {
    match key {
        "function" => call.name = json.scalar()?.map(str::to_owned),
        "file_path" => call.file = json.scalar()?.unwrap_or_default().to_owned(),
        "line_no" => call.line = json.integer()?.and_then(|line| line.try_into().ok()).unwrap_or(0),
        "time" => call.value = json.scaled(SECONDS)?,
        "identifier" => {
            if let Some(Frame { name, file, line }) = json.scalar()?.map(Frame::parse) {
                *call = Call { name: Some(name.to_owned()), file: file.to_owned(), line, value: call.value };
            }
        }
        _ => json.skip()?,
    }
    Ok(())
}

pub struct Frame<'a> {
    pub name: &'a str,
    pub file: &'a str,
    pub line: u32,
}

impl<'a> Frame<'a> {
    /// Parses `NAME \0 FILE \0 FIRST_LINE`. Attributes follow, each after a `\x01`, and `l` starts the running line.
    pub fn parse(text: &'a str) -> Self {
        let mut attributes = text.split('\x01');
        let mut identifier = attributes.next().unwrap_or_default().split('\0');
        let name = identifier.next().unwrap_or_default();
        let file = identifier.next().unwrap_or_default();
        let running_line = attributes.find_map(|attribute| attribute.strip_prefix('l')?.parse().ok());
        let line = running_line.or_else(|| identifier.next()?.parse().ok()).unwrap_or(0);
        Self { name, file, line }
    }
}
