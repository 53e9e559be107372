//! The program's messages, its app info, and the report of a crash.

use serde_json::{Value, json};
use tracedock_model::{Event, Message, SiteId};

use crate::decoder::names::Names;
use crate::decoder::notices::Notice;
use crate::decoder::output::Output;
use crate::decoder::queries::Query;

const MAX_APP_INFO_BYTES: usize = 64 * 1024;
const MAX_CRASH_FRAMES: usize = 256;

#[derive(Default)]
pub struct Messages {
    /// Literal messages, each with the pointer to its text.
    awaiting_text: Vec<(u64, Message)>,
    app_info: Vec<String>,
    app_info_bytes: usize,
    has_new_app_info: bool,
}

impl Messages {
    pub fn add_literal(&mut self, pointer: u64, message: Message, names: &mut Names, out: &mut Output) {
        names.ask((Query::String, pointer), out);
        match names.text((Query::String, pointer)) {
            Some(text) => out.push(Message { text: text.to_owned(), ..message }),
            None => {
                out.retain(size_of::<Message>() + message.heap_bytes());
                self.awaiting_text.push((pointer, message));
            }
        }
    }

    pub fn add_app_info(&mut self, line: String, out: &mut Output) {
        self.app_info_bytes = self.app_info_bytes.saturating_add(line.len() + 1);
        if self.app_info_bytes > MAX_APP_INFO_BYTES {
            return out.count(Notice::TooMuchAppInfo);
        }
        self.app_info.push(line);
        self.has_new_app_info = true;
    }

    /// Has the next batch give the app info again, for a new part.
    pub fn repeat_app_info(&mut self) {
        self.has_new_app_info = !self.app_info.is_empty();
    }

    pub fn define(&mut self, out: &mut Output) {
        if std::mem::take(&mut self.has_new_app_info) {
            out.batch.metadata.insert("app_info".to_owned(), self.app_info.clone().into());
        }
    }

    /// Adds the messages whose text has come to the batch, or at the end all of them. It stops early, and says so, once
    /// `max_bytes` are unwritten.
    pub fn release_ready(&mut self, names: &Names, is_end: bool, max_bytes: usize, out: &mut Output) -> bool {
        let text = |pointer| names.text((Query::String, pointer));
        for (pointer, message) in self.awaiting_text.extract_if(.., |(pointer, _)| is_end || text(*pointer).is_some()) {
            out.release(size_of::<Message>() + message.heap_bytes());
            let text = text(pointer).map_or_else(|| format!("(text at {pointer:#x})"), str::to_owned);
            out.push(Message { text, ..message });
            if out.unwritten_bytes >= max_bytes {
                return true;
            }
        }
        false
    }
}

pub struct Crash {
    pub thread: u32,
    pub time_ns: i64,
    /// The pointer to the text that says why the program crashed.
    pub reason: u64,
    pub stack: Vec<SiteId>,
}

impl Crash {
    pub fn reason<'a>(&self, names: &'a Names) -> Option<&'a str> {
        names.text((Query::String, self.reason)).map(str::trim)
    }

    /// Describes the crash for the session's metadata, with the names that are known so far. The session
    /// begins at the program's time `offset_ns`.
    pub fn describe(&self, offset_ns: i64, names: &Names, out: &Output) -> Value {
        let inlined = |&id| std::iter::successors(out.site(id), |site| out.site(site.inlined_into?));
        let frames = self.stack.iter().flat_map(inlined).take(MAX_CRASH_FRAMES);
        let stack: Vec<_> =
            frames.map(|site| json!({"name": site.name, "file": site.file, "line": site.line})).collect();
        let time_ns = self.time_ns.saturating_sub(offset_ns);
        json!({"reason": self.reason(names), "thread": self.thread, "time_ns": time_ns, "stack": stack})
    }
}
