//! One trace event. Its buffers are reused, so an event with no `args` allocates nothing.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;
use tracedock_model::Attributes;

use crate::common::json::{self, Json, Kind};
use crate::common::numbers::decimal::{self, MICROSECONDS};

/// Text fields hold UTF-8, and are empty where the event lacks them.
#[derive(Default)]
pub struct Event {
    /// The byte offset of the event in the file.
    pub offset: u64,
    /// `?` stands for a `ph` that is not one character.
    pub phase: Option<u8>,
    pub name: Vec<u8>,
    pub category: Vec<u8>,
    pub pid: Vec<u8>,
    pub tid: Vec<u8>,
    pub time_ns: Option<i64>,
    pub duration_ns: Option<i64>,
    pub args: Attributes,
    pub id: Vec<u8>,
    pub id_scope: IdScope,
    pub scope: Vec<u8>,
    /// `"bp": "e"`: a flow ends in the enclosing span, and not in the next one.
    pub binds_to_enclosing: bool,
    pub bind_id: Vec<u8>,
    pub flows_in: bool,
    pub flows_out: bool,
    /// `sf`: the id of a sample's innermost frame.
    pub stack_frame: Vec<u8>,
    pub weight: Option<f64>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum IdScope {
    /// A plain `id`, whose scope is the process for async events and the whole trace for flows.
    #[default]
    Unstated,
    Process,
    Global,
}

/// The place in an event for a key whose value is a string, a number or a boolean.
enum Field<'a> {
    Text(&'a mut Vec<u8>),
    Time(&'a mut Option<i64>),
    Flag(&'a mut bool),
    BindingPoint(&'a mut bool),
    Phase(&'a mut Option<u8>),
    Weight(&'a mut Option<f64>),
}

impl Field<'_> {
    /// `value` is `None` if the JSON value is of another kind.
    #[inline(always)]
    fn set(self, value: Option<&[u8]>) {
        match self {
            Self::Text(text) => {
                text.clear();
                text.extend_from_slice(value.unwrap_or_default());
            }
            Self::Time(time_ns) => *time_ns = value.and_then(|value| decimal::scaled(value, MICROSECONDS)),
            Self::Flag(flag) => *flag = matches!(value, Some(b"true" | b"1")),
            Self::BindingPoint(is_enclosing) => *is_enclosing = value == Some(b"e"),
            Self::Phase(phase) => *phase = value.map(|value| if let &[letter] = value { letter } else { b'?' }),
            Self::Weight(weight) => *weight = value.and_then(finite_number),
        }
    }
}

impl Event {
    pub fn parse(&mut self, json: &mut Json) -> json::Result<()> {
        self.clear();
        self.offset = json.offset();
        json.begin_object()?;
        loop {
            json.take_plain_members(|key, value| self.field(key).map(|field| field.set(Some(value))).is_some());
            let Some(key) = json.next_key_bytes()? else { return Ok(()) };
            match (self.field(key), key) {
                (Some(field), _) => field.set(json.scalar_bytes()?),
                (None, b"args") => self.args = json.attributes()?,
                (None, b"id2") => self.parse_id2(json)?,
                (None, _) => json.skip()?,
            }
        }
    }

    #[inline(always)]
    fn field(&mut self, key: &[u8]) -> Option<Field<'_>> {
        Some(match key {
            b"ph" => Field::Phase(&mut self.phase),
            b"name" => Field::Text(&mut self.name),
            b"cat" => Field::Text(&mut self.category),
            b"pid" => Field::Text(&mut self.pid),
            b"tid" => Field::Text(&mut self.tid),
            b"ts" => Field::Time(&mut self.time_ns),
            b"dur" => Field::Time(&mut self.duration_ns),
            b"id" => Field::Text(&mut self.id),
            b"scope" => Field::Text(&mut self.scope),
            b"bp" => Field::BindingPoint(&mut self.binds_to_enclosing),
            b"bind_id" => Field::Text(&mut self.bind_id),
            b"flow_in" => Field::Flag(&mut self.flows_in),
            b"flow_out" => Field::Flag(&mut self.flows_out),
            b"sf" => Field::Text(&mut self.stack_frame),
            b"weight" => Field::Weight(&mut self.weight),
            _ => return None,
        })
    }

    fn parse_id2(&mut self, json: &mut Json) -> json::Result<()> {
        if json.peek()? != Kind::Object {
            return json.skip();
        }
        json.begin_object()?;
        while let Some(key) = json.next_key()? {
            self.id_scope = if key == "global" { IdScope::Global } else { IdScope::Process };
            Field::Text(&mut self.id).set(json.scalar_bytes()?);
        }
        Ok(())
    }

    fn clear(&mut self) {
        let Self { name, category, pid, tid, id, scope, bind_id, stack_frame, .. } = self;
        [name, category, pid, tid, id, scope, bind_id, stack_frame].into_iter().for_each(Vec::clear);
        self.phase = None;
        self.time_ns = None;
        self.duration_ns = None;
        self.id_scope = IdScope::Unstated;
        self.binds_to_enclosing = false;
        self.flows_in = false;
        self.flows_out = false;
        self.args = Attributes::new();
        self.weight = None;
    }

    /// A key that all the async events of one operation share.
    pub fn operation_key(&self) -> u128 {
        let process = (self.id_scope != IdScope::Global).then_some(&self.pid);
        // The deprecated phases `S` and `F` do not nest, so each name is an operation of its own.
        let name = matches!(self.phase, Some(b'S' | b'F')).then_some(&self.name);
        fingerprint((process, &self.category, &self.scope, name, Id::of(&self.id)))
    }

    /// A counter's name, with the id that makes it one of several. Node gives every counter the id 0.
    pub fn counter_name(&self) -> String {
        match Id::of(&self.id) {
            Id::Number(0) | Id::Text([]) => text(&self.name),
            _ => format!("{}[{}]", text(&self.name), text(&self.id)),
        }
    }

    /// A key that all the `s`, `t` and `f` events of one flow share.
    pub fn flow_key(&self) -> u128 {
        let process = (self.id_scope == IdScope::Process).then_some(&self.pid);
        fingerprint((process, &self.category, &self.name, &self.scope, Id::of(&self.id)))
    }

    /// A key that all the spans with one `bind_id` share.
    pub fn bind_key(&self) -> u128 {
        fingerprint(Id::of(&self.bind_id))
    }
}

/// `31`, `"31"` and `"0x1F"` are one id.
#[derive(Hash)]
enum Id<'a> {
    Number(u64),
    Text(&'a [u8]),
}

impl<'a> Id<'a> {
    fn of(bytes: &'a [u8]) -> Self {
        let number = str::from_utf8(bytes).ok().and_then(|text| match text.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None => text.parse().ok(),
        });
        number.map_or(Self::Text(bytes), Self::Number)
    }
}

/// Hashes a key of any length, so that ids need no table. At 128 bits, two keys do not collide by chance.
pub fn fingerprint(key: impl Hash) -> u128 {
    let half = |seed| u128::from(FixedState::with_seed(seed).hash_one(&key));
    half(0x9e37_79b9_7f4a_7c15) << 64 | half(0xc2b2_ae3d_27d4_eb4f)
}

pub fn text(field: &[u8]) -> String {
    String::from_utf8_lossy(field).into_owned()
}

fn finite_number(field: &[u8]) -> Option<f64> {
    str::from_utf8(field).ok()?.parse().ok().filter(|number: &f64| number.is_finite())
}
