//! Decodes the constants that a chunk's events refer to.

use std::rc::Rc;

use foldhash::HashMap;

use super::Admits;
use super::cursor::{Cursor, LIMIT_REACHED, Result, Text};
use super::memory::Memory;
use super::pools::Pools;
use super::record::{Record, Value};
use super::types::{Encoding, Key, Types};

/// The most that an entry takes in a table of decoded constants, beside its text.
pub const CACHED_BYTES: usize = 128;
/// The longest way to a text is from a class, through its symbol and a pooled string, to the characters.
const MAX_TEXT_STEPS: usize = 5;

pub struct Constants<'a> {
    pub memory: Memory<'a>,
    pub admits: Admits<'a>,
    cursor: Cursor<'a>,
    types: &'a Types,
    /// The chunk's own, and then any that it may fall back on.
    pools: &'a [Pools<'a>],
    string_type: Option<usize>,
    texts: HashMap<Value, Option<Rc<str>>>,
}

impl<'a> Constants<'a> {
    pub fn new(
        cursor: Cursor<'a>,
        types: &'a Types,
        pools: &'a [Pools<'a>],
        memory: Memory<'a>,
        admits: Admits<'a>,
    ) -> Self {
        let string_type = types.all.iter().position(|known| known.encoding == Encoding::Text);
        Self { memory, admits, cursor, types, pools, string_type, texts: HashMap::default() }
    }

    fn position(&self, type_index: usize, id: u64) -> Option<u64> {
        self.pools.iter().find_map(|pools| pools.position(self.types.all[type_index].id, id))
    }

    /// Decodes what lies at `position`. Many references may lead to the same bytes, so each reading counts.
    fn read_at<T>(&mut self, position: u64, read: impl FnOnce(&mut Cursor) -> Result<T>) -> Result<T> {
        self.cursor.enter(position..u64::MAX);
        let value = read(&mut self.cursor);
        if (self.admits)(self.cursor.position() - position) { value } else { Err(LIMIT_REACHED) }
    }

    /// The constant that `value` refers to, or `None` if the chunk does not define it.
    pub fn record(&mut self, value: Value) -> Result<Option<Record>> {
        let Value::Constant { type_index, id } = value else { return Ok(None) };
        let types = self.types;
        let Some(position) = self.position(type_index as usize, id) else { return Ok(None) };
        self.read_at(position, |cursor| Record::read(cursor, types, type_index as usize)).map(Some)
    }

    /// What `pick` takes from each of the first `max_items` records of an array.
    pub fn items<T>(&mut self, value: Value, max_items: usize, pick: impl Fn(&Record) -> T) -> Result<Vec<T>> {
        let Value::Array { type_index, position } = value else { return Ok(Vec::new()) };
        let types = self.types;
        self.read_at(position, |cursor| {
            let items = 0..cursor.count()?.min(max_items as u64);
            items.map(|_| Ok(pick(&Record::read(cursor, types, type_index as usize)?))).collect()
        })
    }

    /// A string, or the name of a constant such as a symbol, a class or a thread's state.
    pub fn text(&mut self, value: Value) -> Result<Option<Rc<str>>> {
        if let Some(text) = self.texts.get(&value) {
            (self.admits)(text.as_ref().map_or(0, |text| text.len() as u64));
            return Ok(text.clone());
        }
        let text = self.decode_text(value)?;
        if matches!(value, Value::Constant { .. })
            && self.memory.retain(CACHED_BYTES + text.as_ref().map_or(0, |text| text.len()))
        {
            self.texts.insert(value, text.clone());
        }
        Ok(text)
    }

    fn decode_text(&mut self, mut value: Value) -> Result<Option<Rc<str>>> {
        // A text is cut just past the limit, so that a huge one costs little and is still refused as a name.
        let max_units = self.memory.recorder.limits().max_name_length.saturating_add(1);
        for _ in 0..MAX_TEXT_STEPS {
            value = match value {
                Value::Text { position } => {
                    match (self.read_at(position, |at| at.text(max_units))?, self.string_type) {
                        (Text::Inline(text), _) => return Ok(Some(text.into())),
                        (Text::Pooled(id), Some(type_index)) => Value::Constant { type_index: type_index as u32, id },
                        _ => break,
                    }
                }
                Value::Constant { type_index, id } if Some(type_index as usize) == self.string_type => {
                    self.position(type_index as usize, id).map_or(Value::Absent, |position| Value::Text { position })
                }
                _ => match self.record(value)? {
                    Some(record) if record.get(Key::Name) == Value::Absent => record.get(Key::Cause),
                    Some(record) => record.get(Key::Name),
                    None => break,
                },
            };
        }
        Ok(None)
    }
}
