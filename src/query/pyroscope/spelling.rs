//! Label names such as `otel.scope.name`, which Prometheus's syntax takes only in quotes.
//!
//! Grafana without its UTF-8 toggle and older versions of Profiles Drilldown write no quotes. So such a label also
//! answers to its name with underscores, `otel_scope_name`, unless another label has exactly that name.

use tracedock_model::Labels;

/// How a list gives the names of labels.
#[derive(Clone, Copy)]
pub enum Spelling {
    Exact,
    Underscores,
}

impl Spelling {
    pub fn of(self, name: &str) -> String {
        match self {
            Self::Exact => name.to_owned(),
            Self::Underscores => with_underscores(name).collect(),
        }
    }
}

fn with_underscores(name: &str) -> impl Iterator<Item = char> {
    let is_plain = |index: usize, c: char| c.is_ascii_alphabetic() || (index > 0 && c.is_ascii_digit());
    name.char_indices().map(move |(index, c)| if is_plain(index, c) { c } else { '_' })
}

pub fn answers_to(name: &str, wanted: &str) -> bool {
    name == wanted || with_underscores(name).eq(wanted.chars())
}

pub fn find<'a>(labels: &'a Labels, wanted: &str) -> Option<&'a str> {
    let respelt = || labels.iter().find(|(name, _)| answers_to(name, wanted)).map(|(_, value)| value);
    labels.get(wanted).or_else(respelt).map(String::as_str)
}
