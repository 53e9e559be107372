//! What the program says in words: messages, app info, and the report of a crash.

use serde_json::{Value, json};
use tracedock_model::{Event, Message, SiteId};

use crate::decoder::names::Names;
use crate::decoder::output::{Output, Trouble};
use crate::decoder::queries::Query;

const MAX_APP_INFO_BYTES: usize = 64 * 1024;

#[derive(Default)]
pub struct Messages {
    /// Literal messages, each with the pointer to its text.
    textless: Vec<(u64, Message)>,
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
                self.textless.push((pointer, message));
            }
        }
    }

    pub fn add_app_info(&mut self, line: String, out: &mut Output) {
        self.app_info_bytes = self.app_info_bytes.saturating_add(line.len() + 1);
        if self.app_info_bytes > MAX_APP_INFO_BYTES {
            return out.count(Trouble::TooMuchAppInfo);
        }
        self.app_info.push(line);
        self.has_new_app_info = true;
    }

    pub fn define(&mut self, out: &mut Output) {
        if std::mem::take(&mut self.has_new_app_info) {
            out.batch.metadata.insert("app_info".to_owned(), self.app_info.clone().into());
        }
    }

    /// Takes the messages whose text has come, or at the end all of them.
    pub fn take_ready<'a>(&'a mut self, names: &'a Names, is_end: bool) -> impl Iterator<Item = Ready<'a>> {
        let text = |pointer| names.text((Query::String, pointer));
        let ready = self.textless.extract_if(.., move |(pointer, _)| is_end || text(*pointer).is_some());
        ready.map(move |(pointer, message)| Ready { pointer, text: text(pointer), message })
    }
}

/// A literal message that waits no longer.
pub struct Ready<'a> {
    pointer: u64,
    text: Option<&'a str>,
    message: Message,
}

impl Ready<'_> {
    pub fn record(self, out: &mut Output) {
        out.release(size_of::<Message>() + self.message.heap_bytes());
        let text = self.text.map_or_else(|| format!("(text at {:#x})", self.pointer), str::to_owned);
        out.push(Message { text, ..self.message });
    }
}

pub struct Crash {
    pub thread: u32,
    pub time_ns: i64,
    /// The pointer to its text.
    pub reason: u64,
    pub stack: Vec<SiteId>,
}

impl Crash {
    pub fn reason<'a>(&self, names: &'a Names) -> Option<&'a str> {
        names.text((Query::String, self.reason)).map(str::trim)
    }

    /// As far as it has been resolved.
    pub fn describe(&self, names: &Names, out: &Output) -> Value {
        let inlined = |&id| std::iter::successors(out.site(id), |site| out.site(site.inlined_into?));
        let frames = self.stack.iter().flat_map(inlined).take(Self::MAX_FRAMES);
        let stack: Vec<_> =
            frames.map(|site| json!({"name": site.name, "file": site.file, "line": site.line})).collect();
        json!({"reason": self.reason(names), "thread": self.thread, "time_ns": self.time_ns, "stack": stack})
    }

    const MAX_FRAMES: usize = 256;
}
