//! A message that is yet to be decoded. A request is taken apart level by level, so that one bad part is lost alone and
//! the whole is never expanded in memory.

use serde_json::value::RawValue;

use super::json::{self, FromJson};
use crate::ReadError;
use crate::push::{invalid, messages};

/// The limit on one encoded span, sample or resource. Decoded, a message can take about a hundred times as much memory.
pub const MAX_MESSAGE_BYTES: usize = 1 << 20;

/// A field's number in protobuf, and its key in JSON.
pub type Field = (u32, &'static str);

pub const RESOURCE: Field = (1, "resource");
pub const SCOPE: Field = (1, "scope");

#[derive(Clone, Copy)]
pub enum Raw<'a> {
    Protobuf(&'a [u8]),
    Json(&'a [u8]),
}

type Members<'a> = Box<dyn Iterator<Item = Result<Raw<'a>, ReadError>> + 'a>;

impl<'a> Raw<'a> {
    pub fn new(bytes: &'a [u8], is_json: bool) -> Self {
        if is_json { Self::Json(bytes) } else { Self::Protobuf(bytes) }
    }

    pub fn bytes(self) -> &'a [u8] {
        let (Self::Protobuf(bytes) | Self::Json(bytes)) = self;
        bytes
    }

    pub fn decode<T: prost::Message + FromJson>(self) -> Result<T, String> {
        if self.bytes().len() > MAX_MESSAGE_BYTES {
            return Err(format!("a message has {} bytes, and the limit is {MAX_MESSAGE_BYTES}", self.bytes().len()));
        }
        self.decode_head()
    }

    /// Decodes a message of any size, into a type that leaves out its lists.
    pub fn decode_head<T: prost::Message + FromJson>(self) -> Result<T, String> {
        match self {
            Self::Protobuf(bytes) => T::decode(bytes).map_err(|error| error.to_string()),
            Self::Json(bytes) => json::parse(bytes).map_err(|error| error.to_string()),
        }
    }

    /// Decodes a member of a list of strings.
    pub fn decode_text(self) -> Result<String, String> {
        match self {
            Self::Protobuf(bytes) => Ok(String::from_utf8_lossy(bytes).into_owned()),
            Self::Json(bytes) => json::parse_text(bytes).map_err(|error| error.to_string()),
        }
    }

    /// The message in a field, which is empty if the field is missing.
    pub fn message(self, (number, key): Field) -> Result<Self, ReadError> {
        Ok(match self {
            Self::Protobuf(bytes) => Self::Protobuf(messages(bytes, number).next().transpose()?.unwrap_or_default()),
            Self::Json(bytes) => {
                Self::Json(json::find(bytes, key).map_err(invalid)?.map_or("{}", RawValue::get).as_bytes())
            }
        })
    }

    /// The members of a repeated field.
    pub fn list(self, (number, key): Field) -> Result<Members<'a>, ReadError> {
        Ok(match self {
            Self::Protobuf(bytes) => Box::new(messages(bytes, number).map(|member| member.map(Self::Protobuf))),
            Self::Json(bytes) => {
                let Some(list) = json::find(bytes, key).map_err(invalid)? else {
                    return Ok(Box::new(std::iter::empty()));
                };
                let members = json::members(list).ok_or_else(|| invalid(format!("{key} is not a list")))?;
                Box::new(members.map(|member| Ok(Self::Json(member.get().as_bytes()))))
            }
        })
    }

    /// Counts the messages at the end of a path of repeated fields, as far as damage lets them be found.
    pub fn count(self, path: &[Field]) -> u64 {
        let Some((field, rest)) = path.split_first() else { return 1 };
        self.list(*field).into_iter().flatten().flatten().map(|member| member.count(rest)).sum()
    }
}
