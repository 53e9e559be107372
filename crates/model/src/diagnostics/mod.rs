//! What went wrong in a capture, in words for the person who reads it.

mod code;

pub use code::DiagnosticCode;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Info,
    #[default]
    Warning,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Diagnostic {
    #[serde(default)]
    pub severity: Severity,
    /// A stable word for the kind of trouble. Senders may use their own.
    #[schema(value_type = String)]
    pub code: DiagnosticCode,
    /// What happened, where and how much.
    pub message: String,
    #[serde(default = "one")]
    pub count: u64,
    /// Events are missing because of it, which makes the session `partial`.
    #[serde(default)]
    pub data_lost: bool,
    /// The uploaded file that it is about, which the message names too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
}

fn one() -> u64 {
    1
}

impl DiagnosticCode {
    pub fn info(self, message: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: Severity::Info, ..self.warning(message) }
    }

    pub fn warning(self, message: impl Into<String>) -> Diagnostic {
        let message = message.into();
        Diagnostic { severity: Severity::Warning, code: self, message, count: 1, data_lost: false, file: None }
    }

    pub fn error(self, message: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: Severity::Error, ..self.warning(message) }
    }

    /// A loss makes the session `partial`. The first one's code is its `end_reason`, unless the source gives another.
    pub fn loss(self, message: impl Into<String>) -> Diagnostic {
        Diagnostic { data_lost: true, ..self.warning(message) }
    }
}

impl Diagnostic {
    pub fn times(self, count: u64) -> Self {
        Self { count, ..self }
    }

    /// Says which file it is about, and puts that name before the message unless the message has it.
    pub fn in_file(self, name: Option<&str>) -> Self {
        let Some(name) = name.filter(|name| !name.is_empty()) else { return self };
        // A name with no dot, such as `trace`, may be a word of the message by chance.
        let is_named = match name.contains('.') {
            true => self.message.contains(name),
            false => self.message.strip_prefix(name).is_some_and(|rest| rest.starts_with([' ', ':'])),
        };
        let message = if is_named { self.message } else { format!("{name}: {}", self.message) };
        Self { message, file: Some(name.to_owned()), ..self }
    }
}

/// A bounded list. Repeats are counted, and no loss is ever dropped from it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    /// The most messages of one code about one file, so that a badly damaged file leaves room for other files.
    const MAX_MESSAGES_PER_FILE: usize = 8;
    const MAX_MESSAGES_PER_CODE: usize = 32;
    const MAX_ENTRIES: usize = 100;
    const MAX_CODE_BYTES: usize = 64;
    const MAX_FILE_BYTES: usize = 1024;
    const MAX_MESSAGE_BYTES: usize = 2048;

    pub fn push(&mut self, mut new: Diagnostic) {
        if let DiagnosticCode::Other(code) = &mut new.code {
            shorten(code, Self::MAX_CODE_BYTES);
        }
        shorten(&mut new.message, Self::MAX_MESSAGE_BYTES);
        new.file.iter_mut().for_each(|file| shorten(file, Self::MAX_FILE_BYTES));
        let is_alike = |known: &Diagnostic| known.code == new.code && known.data_lost == new.data_lost;
        let is_of_its_file = |known: &Diagnostic| is_alike(known) && known.file == new.file;
        let is_full = self.0.len() >= Self::MAX_ENTRIES;
        let last_if_at_least = |count: usize, test: &dyn Fn(&Diagnostic) -> bool| {
            self.0.iter().rposition(test).filter(|_| self.0.iter().filter(|known| test(known)).count() >= count)
        };
        let place = self.0.iter().position(|known| is_alike(known) && known.message == new.message);
        let place = place
            .or_else(|| last_if_at_least(Self::MAX_MESSAGES_PER_FILE, &is_of_its_file))
            .or_else(|| last_if_at_least(if is_full { 1 } else { Self::MAX_MESSAGES_PER_CODE }, &is_alike));
        match place {
            Some(index) => self.0[index].count = self.0[index].count.saturating_add(new.count),
            None if is_full && new.code != DiagnosticCode::MoreDiagnostics => self.push(Diagnostic {
                code: DiagnosticCode::MoreDiagnostics,
                message: format!("the list is full; the first one left out was {}: {}", new.code, new.message),
                ..new
            }),
            None => self.0.push(new),
        }
    }

    pub fn first_loss(&self) -> Option<&Diagnostic> {
        self.0.iter().find(|diagnostic| diagnostic.data_lost)
    }
}

impl std::ops::Deref for Diagnostics {
    type Target = [Diagnostic];

    fn deref(&self) -> &[Diagnostic] {
        &self.0
    }
}

impl Extend<Diagnostic> for Diagnostics {
    fn extend<I: IntoIterator<Item = Diagnostic>>(&mut self, diagnostics: I) {
        diagnostics.into_iter().for_each(|diagnostic| self.push(diagnostic));
    }
}

fn shorten(text: &mut String, max_bytes: usize) {
    if text.len() > max_bytes {
        text.truncate(text.floor_char_boundary(max_bytes - '…'.len_utf8()));
        text.push('…');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_messages_of_one_code_are_counted_in_a_few_entries() {
        let mut list = Diagnostics::default();
        list.extend((0..1000).map(|line| DiagnosticCode::from("bad_line").warning(format!("line {line}"))));
        assert_eq!(list.len(), 8);
        assert_eq!(list.iter().map(|entry| entry.count).sum::<u64>(), 1000);
    }

    #[test]
    fn the_messages_about_one_file_leave_room_for_those_about_another() {
        let mut list = Diagnostics::default();
        let bad_line = |file, line| DiagnosticCode::from("bad_line").loss(format!("line {line}")).in_file(Some(file));
        list.extend(
            (0..1000).map(|line| bad_line("a.txt", line)).chain([bad_line("b.txt", 7), bad_line("a.txt", 1000)]),
        );
        assert_eq!((list.len(), list[7].count), (9, 994));
        assert_eq!((&*list[8].message, list[8].count), ("b.txt: line 7", 1));
    }

    #[test]
    fn a_loss_survives_a_full_list() {
        let mut list = Diagnostics::default();
        list.extend((0..1000).map(|code| DiagnosticCode::from(format!("code_{code}")).warning("noise")));
        list.push(DiagnosticCode::from("cut").loss("the file ends early"));
        assert_eq!(list.len(), 102);
        assert!(list.first_loss().unwrap().message.contains("the file ends early"));
    }

    #[test]
    fn codes_are_stored_as_words_and_a_senders_own_pass_through() {
        for (code, json) in [
            (DiagnosticCode::InvalidUtf8, r#""invalid_utf8""#),
            (DiagnosticCode::NotATracyClient, r#""not_a_tracy_client""#),
            (DiagnosticCode::Other("Disk {full}".to_owned()), r#""Disk {full}""#),
            (DiagnosticCode::Other("other".to_owned()), r#""other""#),
        ] {
            assert_eq!(serde_json::to_string(&code).unwrap(), json);
            assert_eq!(code.as_str(), json.trim_matches('"'));
            assert_eq!(serde_json::from_str::<DiagnosticCode>(json).unwrap(), code);
        }
    }
}
