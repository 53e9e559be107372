//! The statements about a connection that drivers send. They never reach the engine, and change no answer.

use std::sync::Arc;

use itertools::Itertools;
use tracedock_sql::Encoder;
use tracedock_sql::arrow::array::{ArrayRef, RecordBatch, StringArray};
use tracedock_sql::postgres::settings::Setting;
use tracedock_sql::postgres::{Formats, RowEncoder, Rows};

use super::connection::Connection;
use super::failure::{self, Failure};
use super::words::words;

const MAX_WORDS: usize = 64;
/// The words of `BEGIN` and `SET TRANSACTION` that ask for nothing more than every statement has.
const HARMLESS_MODES: &[&str] = &[
    "work",
    "transaction",
    "isolation",
    "level",
    "read",
    "committed",
    "uncommitted",
    "only",
    "write",
    "not",
    "deferrable",
    ",",
];

#[derive(Clone)]
pub enum Command {
    Begin,
    /// `COMMIT` or `ROLLBACK`, with its tag.
    End(&'static str),
    /// It needs only this tag as its answer.
    Nothing(&'static str),
    Show(&'static Setting),
    /// With no name it is for all.
    Deallocate(Option<String>),
    CloseAll,
    DiscardAll,
}

impl Command {
    /// `None` for a statement that is the engine's to run or to refuse.
    pub fn parse(statement: &str) -> Result<Option<Self>, Failure> {
        let words: Vec<_> = words(statement).take(MAX_WORDS + 1).map(normal).collect();
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        if words.len() > MAX_WORDS {
            return Ok(None);
        }
        Ok(Some(match &words[..] {
            ["begin", modes @ ..] | ["start", "transaction", modes @ ..] => check_modes(modes).map(|()| Self::Begin)?,
            ["commit" | "end"] | ["commit" | "end", "work" | "transaction"] => Self::End("COMMIT"),
            ["rollback" | "abort"] | ["rollback" | "abort", "work" | "transaction"] => Self::End("ROLLBACK"),
            ["savepoint", _] => Self::Nothing("SAVEPOINT"),
            ["release", _] | ["release", "savepoint", _] => Self::Nothing("RELEASE"),
            ["rollback", "to", _] | ["rollback", "to", "savepoint", _] => Self::Nothing("ROLLBACK"),
            ["set", "session" | "local", rest @ ..] | ["set", rest @ ..] => {
                check_set(rest).map(|()| Self::Nothing("SET"))?
            }
            ["reset", "all"] => Self::Nothing("RESET"),
            ["reset", name @ ..] => setting(name).map(|_| Self::Nothing("RESET"))?,
            ["show", "tables" | "columns" | "functions" | "full" | "extended", ..] => return Ok(None),
            ["show", name @ ..] => Self::Show(setting(name)?),
            ["deallocate", "all"] | ["deallocate", "prepare", "all"] => Self::Deallocate(None),
            ["deallocate", name] | ["deallocate", "prepare", name] => Self::Deallocate(Some(unquote(name))),
            ["close", "all"] => Self::CloseAll,
            ["discard", "all"] => Self::DiscardAll,
            ["discard", "plans" | "sequences" | "temp" | "temporary"] => Self::Nothing("DISCARD"),
            ["copy" | "declare" | "prepare", ..] => {
                let message = format!("{} is not supported; only queries can be run", words[0].to_uppercase());
                return Err(Failure::new(failure::FEATURE_NOT_SUPPORTED, message));
            }
            ["unlisten", _] => Self::Nothing("UNLISTEN"),
            _ => return Ok(None),
        }))
    }

    /// `None` for a command that gives no rows.
    pub fn rows(&self, formats: Formats) -> Option<Rows> {
        let Self::Show(setting) = self else { return None };
        let encode = || {
            let value: ArrayRef = Arc::new(StringArray::from(vec![setting.value]));
            let row = RecordBatch::try_from_iter([(setting.name, value)])?;
            let mut encoder = RowEncoder::new(&row.schema(), formats)?;
            encoder.add(&row)?;
            encoder.finish()
        };
        Some(encode().expect("a short text can be encoded"))
    }
}

impl Connection<'_> {
    /// Gives the tag that says what was done.
    pub fn obey(&mut self, command: &Command) -> Result<&'static str, Failure> {
        Ok(match command {
            Command::Begin => {
                self.is_in_transaction = true;
                "BEGIN"
            }
            Command::End(tag) => {
                self.is_in_transaction = false;
                self.portals.clear();
                tag
            }
            Command::Nothing(tag) => tag,
            Command::Show(_) => "SHOW",
            Command::Deallocate(Some(name)) => {
                self.statements.get(name, failure::INVALID_STATEMENT_NAME)?;
                self.statements.remove(name);
                "DEALLOCATE"
            }
            Command::Deallocate(None) => {
                self.statements.clear();
                "DEALLOCATE ALL"
            }
            Command::CloseAll => {
                self.portals.clear();
                "CLOSE CURSOR ALL"
            }
            Command::DiscardAll => {
                self.statements.clear();
                self.portals.clear();
                "DISCARD ALL"
            }
        })
    }
}

fn normal(word: &str) -> String {
    if word.starts_with(['\'', '"']) { word.to_owned() } else { word.to_lowercase() }
}

fn unquote(word: &str) -> String {
    let inside = |quote: &str| Some(word.strip_prefix(quote)?.strip_suffix(quote)?.replace(&quote.repeat(2), quote));
    inside("'").or_else(|| inside("\"")).unwrap_or_else(|| word.to_owned())
}

fn check_modes(modes: &[&str]) -> Result<(), Failure> {
    match modes.iter().find(|word| !HARMLESS_MODES.contains(word)) {
        None => Ok(()),
        Some(&"serializable" | &"repeatable") => {
            let message =
                "each statement sees the sessions as they are then, so the only isolation level is READ COMMITTED";
            Err(Failure::new(failure::FEATURE_NOT_SUPPORTED, message))
        }
        Some(word) => Err(Failure::new(failure::SYNTAX_ERROR, format!("expected a transaction mode, found {word}"))),
    }
}

/// `words` are those after `SET`.
fn check_set(words: &[&str]) -> Result<(), Failure> {
    let (name, value) = match words {
        ["transaction", modes @ ..] | ["characteristics", "as", modes @ ..] => return check_modes(modes),
        ["time", "zone", value @ ..] => (&["timezone"][..], value),
        ["names", value @ ..] => (&["client_encoding"][..], value),
        _ => {
            let sign = words.iter().position(|word| matches!(*word, "=" | "to"));
            let sign = sign.ok_or_else(|| Failure::new(failure::SYNTAX_ERROR, "expected SET NAME = VALUE"))?;
            (&words[..sign], &words[sign + 1..])
        }
    };
    let setting = setting(name)?;
    if value == ["default"] {
        return Ok(());
    }
    check_setting(setting.name, &value.iter().copied().map(unquote).join(""))
}

pub fn check_setting(name: &str, value: &str) -> Result<(), Failure> {
    let setting = setting(&[name])?;
    if setting.accepts(value) {
        return Ok(());
    }
    let message = format!("{} is always {:?}, and cannot be set to {value:?}", setting.name, setting.value);
    Err(Failure::new(failure::FEATURE_NOT_SUPPORTED, message))
}

fn setting(words: &[&str]) -> Result<&'static Setting, Failure> {
    let name = match words {
        ["time", "zone"] => "timezone".to_owned(),
        ["transaction", "isolation", "level"] => "transaction_isolation".to_owned(),
        words => words.iter().copied().map(unquote).join(""),
    };
    Setting::named(&name)
        .ok_or_else(|| Failure::new(failure::UNDEFINED_OBJECT, format!("there is no setting {name:?}")))
}
