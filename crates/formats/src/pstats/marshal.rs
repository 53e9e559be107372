//! The part of Python's `marshal` format that profiles use. `Python/marshal.c` defines it.

use std::rc::Rc;

use crate::Input;
use crate::common::input::text::lossy;

/// Set in a value's type if a later value may refer to it.
const IS_REFERRED_TO: u8 = 0x80;
/// A profile's values lie four deep: a tuple of figures, its callers, a caller's tuple and a number in that.
const MAX_DEPTH: usize = 8;
/// A value's slot in its container and in the list of references, with their spare room, and its allocation.
const VALUE_BYTES: usize = 4 * size_of::<Value>() + 32;

#[derive(Clone, Debug)]
pub enum Value {
    /// `None`, `True` or `False`.
    Constant,
    Integer(i64),
    Float(f64),
    Text(Rc<str>),
    Tuple(Rc<[Value]>),
    Dictionary(Rc<[(Value, Value)]>),
}

pub enum Fault {
    Cut,
    Invalid(String),
}

/// Reads the entries of a dictionary that makes up a whole file.
pub struct Entries<'a> {
    input: &'a mut Input,
    references: Vec<Value>,
    /// Python 2 refers only to interned strings, which it numbers by themselves.
    interned: Vec<Value>,
    retained_bytes: usize,
}

/// The type of the value that starts with this byte.
pub fn type_of(byte: u8) -> u8 {
    byte & !IS_REFERRED_TO
}

impl<'a> Entries<'a> {
    pub fn open(input: &'a mut Input) -> Result<Self, Fault> {
        let mut entries = Self { input, references: Vec::new(), interned: Vec::new(), retained_bytes: 0 };
        let [code] = entries.array()?;
        if type_of(code) != b'{' {
            return Err(Fault::Invalid("it does not start with a dictionary".to_owned()));
        }
        entries.references.extend((code & IS_REFERRED_TO != 0).then_some(Value::Constant));
        Ok(entries)
    }

    pub fn next(&mut self) -> Result<Option<(Value, Value)>, Fault> {
        self.entry(0)
    }

    pub fn offset(&self) -> u64 {
        self.input.offset()
    }

    fn entry(&mut self, depth: usize) -> Result<Option<(Value, Value)>, Fault> {
        if self.input.peek(1).first() == Some(&b'0') {
            self.input.consume(1);
            return Ok(None);
        }
        Ok(Some((self.value(depth)?, self.value(depth)?)))
    }

    fn value(&mut self, depth: usize) -> Result<Value, Fault> {
        if depth > MAX_DEPTH {
            return Err(Fault::Invalid(format!("values are nested more than {MAX_DEPTH} deep")));
        }
        self.retain(VALUE_BYTES)?;
        let [code] = self.array()?;
        // A container has its number before its contents have theirs.
        let reference = (code & IS_REFERRED_TO != 0).then_some(self.references.len());
        self.references.extend(reference.map(|_| Value::Constant));
        let value = match type_of(code) {
            b'N' | b'T' | b'F' => Value::Constant,
            b'i' => Value::Integer(i32::from_le_bytes(self.array()?).into()),
            b'I' => Value::Integer(i64::from_le_bytes(self.array()?)),
            b'l' => self.long()?,
            b'g' => Value::Float(f64::from_le_bytes(self.array()?)),
            code @ (b'z' | b'Z' | b'a' | b'A' | b'u' | b's' | b't') => self.text(code)?,
            code @ (b')' | b'(') => {
                let length = self.length(code == b')')?;
                Value::Tuple((0..length).map(|_| self.value(depth + 1)).collect::<Result<_, _>>()?)
            }
            b'{' => {
                let entries = std::iter::from_fn(|| self.entry(depth + 1).transpose());
                Value::Dictionary(entries.collect::<Result<_, _>>()?)
            }
            code @ (b'r' | b'R') => self.referred(code)?,
            b'c' => return Err(Fault::Invalid("`python -m profile` has put bytecode in it; use cProfile".to_owned())),
            code => return Err(Fault::Invalid(format!("no profile has a value of type '{}'", code.escape_ascii()))),
        };
        if let Some(reference) = reference {
            self.references[reference] = value.clone();
        }
        Ok(value)
    }

    fn referred(&mut self, code: u8) -> Result<Value, Fault> {
        let index = self.length(false)?;
        let values = if code == b'r' { &self.references } else { &self.interned };
        // A profile shares only plain values and short tuples of them. Sharing more would let a small file stand for
        // values of any size or depth.
        let is_plain = |value: &Value| !matches!(value, Value::Tuple(_) | Value::Dictionary(_));
        match values.get(index) {
            Some(Value::Tuple(items)) if items.len() <= 4 && items.iter().all(is_plain) => {
                Ok(Value::Tuple(items.clone()))
            }
            Some(value) if is_plain(value) => Ok(value.clone()),
            _ => Err(Fault::Invalid(format!("reference {index} is not to a name or a number"))),
        }
    }

    /// An integer as digits of 15 bits, the lowest first. The sign of their count is its own.
    fn long(&mut self) -> Result<Value, Fault> {
        let digits = i32::from_le_bytes(self.array()?);
        if digits.unsigned_abs() > 4 {
            return Err(Fault::Invalid("an integer has more than 60 bits".to_owned()));
        }
        let mut value = 0;
        for place in 0..digits.abs() {
            value += i64::from(u16::from_le_bytes(self.array()?)) << (15 * place);
        }
        Ok(Value::Integer(value * i64::from(digits.signum())))
    }

    fn text(&mut self, code: u8) -> Result<Value, Fault> {
        let length = self.length(matches!(code, b'z' | b'Z'))?;
        if !self.input.admits_record(length as u64) {
            return Err(Fault::Cut);
        }
        self.retain(length)?;
        let recorder = self.input.recorder().clone();
        let text = Value::Text(lossy(self.input.peek(length).get(..length).ok_or(Fault::Cut)?, &recorder).into());
        self.input.consume(length);
        self.interned.extend((code == b't').then(|| text.clone()));
        Ok(text)
    }

    fn length(&mut self, is_one_byte: bool) -> Result<usize, Fault> {
        Ok(if is_one_byte { self.array::<1>()?[0].into() } else { u32::from_le_bytes(self.array()?) as usize })
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        let bytes = *self.input.peek(N).first_chunk().ok_or(Fault::Cut)?;
        self.input.consume(N);
        Ok(bytes)
    }

    fn retain(&mut self, bytes: usize) -> Result<(), Fault> {
        self.retained_bytes += bytes;
        self.input.recorder().retain(bytes).then_some(()).ok_or(Fault::Cut)
    }
}

impl Drop for Entries<'_> {
    fn drop(&mut self) {
        self.input.recorder().release(self.retained_bytes);
    }
}
