//! A chunk's metadata event, which lists the fields of every type of event and constant in that chunk.

use std::rc::Rc;

use foldhash::HashMap;
use strum::{EnumCount, EnumString};

use super::cursor::{Cursor, Fault, LIMIT_REACHED, Result, Text};
use super::memory::Memory;

/// The tree is `root`, `metadata`, `class`, `field`, `annotation`.
const MAX_ELEMENT_DEPTH: usize = 16;
/// The names of types and fields are shorter. What is cut is a description.
const MAX_TEXT_UNITS: u64 = 512;
/// About how much memory the parts of the tree take, with the spare capacity of their lists.
const STRING_BYTES: usize = 64;
const ELEMENT_BYTES: usize = 256;
const ATTRIBUTE_BYTES: usize = 32;

/// The fields that are read, by their names. Their order and number differ between producers and their versions.
#[derive(Clone, Copy, EnumCount, EnumString)]
#[strum(serialize_all = "camelCase")]
pub enum Key {
    AllocationSize,
    Amount,
    Cause,
    #[strum(serialize = "objectClass", serialize = "monitorClass", serialize = "parkedClass")]
    Class,
    ContextId,
    Descriptor,
    Duration,
    Frames,
    GcId,
    JavaName,
    JvmVersion,
    LineNumber,
    LostSamples,
    Method,
    /// Also the one field of a symbol.
    #[strum(serialize = "name", serialize = "string")]
    Name,
    OsName,
    OsThreadId,
    Pid,
    Samples,
    SamplingPeriod,
    Size,
    SpanId,
    SpanName,
    StackTrace,
    StartTime,
    State,
    SumOfPauses,
    #[strum(serialize = "eventThread", serialize = "sampledThread")]
    Thread,
    TlabSize,
    TraceIdHi,
    TraceIdLo,
    Truncated,
    Type,
    Value,
    Virtual,
    Weight,
}

/// How a value of a type is written.
#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    Byte,
    /// A varint, of which the lower 32 bits count.
    Int,
    Long,
    Float,
    Double,
    Text,
    Fields,
}

pub struct Type {
    pub id: u64,
    pub name: Rc<str>,
    pub encoding: Encoding,
    pub fields: Vec<Field>,
}

pub struct Field {
    pub key: Option<Key>,
    /// The place of its type in [`Types::all`].
    pub type_index: usize,
    /// Its value is the id of a constant.
    pub is_pooled: bool,
    pub is_array: bool,
}

pub struct Types {
    pub all: Vec<Type>,
    index_by_id: HashMap<u64, usize>,
}

impl Types {
    /// Reads a metadata event from after its size and type.
    pub fn read(cursor: &mut Cursor, memory: &Memory) -> Result<Self> {
        // The start time, the duration and the metadata's own id.
        for _ in 0..3 {
            cursor.varint()?;
        }
        let mut strings = Vec::new();
        for _ in 0..cursor.count()? {
            let text = if let Text::Inline(text) = cursor.text(MAX_TEXT_UNITS)? { text } else { String::new() };
            if !memory.retain(STRING_BYTES + text.len()) {
                return Err(LIMIT_REACHED);
            }
            strings.push(text.into());
        }
        let root = Element::read(cursor, &strings, memory, 0)?;
        let classes: Vec<_> = root.children("metadata").flat_map(|metadata| metadata.children("class")).collect();
        let mut types = Self { all: Vec::new(), index_by_id: HashMap::default() };
        for (index, class) in classes.iter().enumerate() {
            types.index_by_id.insert(class.id("id")?, index);
        }
        for class in classes {
            let name = class.attribute("name").cloned().unwrap_or_default();
            let fields = class.children("field").map(|field| types.field(field)).collect::<Result<_>>()?;
            types.all.push(Type { id: class.id("id")?, encoding: encoding(&name), name, fields });
        }
        Ok(types)
    }

    pub fn index_of(&self, id: u64) -> Option<usize> {
        self.index_by_id.get(&id).copied()
    }

    fn field(&self, field: &Element) -> Result<Field> {
        Ok(Field {
            key: field.attribute("name").and_then(|name| name.parse().ok()),
            type_index: self.index_of(field.id("class")?).ok_or(Fault::Invalid("a field has an undefined type"))?,
            is_pooled: field.attribute("constantPool").is_some_and(|value| &**value == "true"),
            is_array: field.attribute("dimension").is_some_and(|value| &**value != "0"),
        })
    }
}

fn encoding(type_name: &str) -> Encoding {
    match type_name {
        "boolean" | "byte" => Encoding::Byte,
        "char" | "short" | "int" => Encoding::Int,
        "long" => Encoding::Long,
        "float" => Encoding::Float,
        "double" => Encoding::Double,
        "java.lang.String" => Encoding::Text,
        _ => Encoding::Fields,
    }
}

/// A node of the metadata's tree, whose texts are places in its table of strings.
struct Element<'a> {
    name: &'a str,
    attributes: Vec<(&'a Rc<str>, &'a Rc<str>)>,
    children: Vec<Self>,
}

impl<'a> Element<'a> {
    fn read(cursor: &mut Cursor, strings: &'a [Rc<str>], memory: &Memory, depth: usize) -> Result<Self> {
        if depth > MAX_ELEMENT_DEPTH {
            return Err(Fault::Invalid("its elements are nested too deeply"));
        }
        let string = |cursor: &mut Cursor| {
            strings.get(cursor.varint()? as usize).ok_or(Fault::Invalid("an element refers to an undefined string"))
        };
        let mut element = Self { name: string(cursor)?, attributes: Vec::new(), children: Vec::new() };
        let attributes = cursor.count()?;
        if !memory.retain((attributes as usize).saturating_mul(ATTRIBUTE_BYTES).saturating_add(ELEMENT_BYTES)) {
            return Err(LIMIT_REACHED);
        }
        for _ in 0..attributes {
            element.attributes.push((string(cursor)?, string(cursor)?));
        }
        for _ in 0..cursor.count()? {
            element.children.push(Self::read(cursor, strings, memory, depth + 1)?);
        }
        Ok(element)
    }

    fn children(&self, name: &str) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    fn attribute(&self, name: &str) -> Option<&'a Rc<str>> {
        self.attributes.iter().find(|(key, _)| &***key == name).map(|(_, value)| *value)
    }

    fn id(&self, name: &str) -> Result<u64> {
        self.attribute(name).and_then(|id| id.parse().ok()).ok_or(Fault::Invalid("a type's id is not a number"))
    }
}
