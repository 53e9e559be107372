//! What a chunk's metadata says of the events that have private fields.

use std::collections::HashMap;
use std::io;

use super::cursor::{Cursor, damage};

/// The private fields of each type of event. The other fields of these are strings and varints.
const PRIVATE_FIELDS: &[(&str, &[&str])] = &[
    ("jdk.InitialEnvironmentVariable", &["value"]),
    ("jdk.InitialSystemProperty", &["value"]),
    ("jdk.JVMInformation", &["jvmArguments", "jvmFlags", "javaArguments"]),
    ("jdk.JavaAgent", &["options"]),
    ("jdk.NativeAgent", &["options"]),
    ("jdk.ProcessStart", &["command"]),
    // Every process of the machine.
    ("jdk.SystemProcess", &["commandLine"]),
];
/// The tree is `root`, `metadata`, `class`, `field`, `annotation`.
const MAX_DEPTH: usize = 16;
/// The JDK's own types take about 100 kB.
pub const MAX_METADATA_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Varint,
    Text,
    PrivateText,
}

#[derive(Default)]
pub struct Types {
    /// The id of `java.lang.String`.
    pub text_id: Option<u64>,
    /// For the id of each type, its fields up to the last private one.
    pub events: HashMap<u64, Vec<Field>>,
}

struct Element<'a> {
    name: &'a str,
    attributes: Vec<[&'a str; 2]>,
    children: Vec<Self>,
}

impl Types {
    /// Reads a metadata event from after its size and type.
    pub fn read(cursor: &mut Cursor) -> io::Result<Self> {
        // The start time, the duration and the metadata's own id.
        cursor.skip_varints(3)?;
        let strings = (0..cursor.varint()?).map(|_| cursor.name()).collect::<io::Result<Vec<_>>>()?;
        let root = Element::read(cursor, &strings, 0)?;
        let class = |name| {
            let mut classes = root.children("metadata").flat_map(|metadata| metadata.children("class"));
            classes.find(|class| class.attribute("name") == Some(name))
        };
        let text_id = class("java.lang.String").and_then(|text| text.id("id"));
        let mut events = HashMap::new();
        for (name, private) in PRIVATE_FIELDS {
            let Some(class) = class(name) else { continue };
            let kind = |field: &Element| {
                if field.id("class") != text_id || field.attribute("constantPool") == Some("true") {
                    return Field::Varint;
                }
                let is_private = field.attribute("name").is_some_and(|name| private.contains(&name));
                if is_private { Field::PrivateText } else { Field::Text }
            };
            let mut fields: Vec<_> = class.children("field").map(kind).collect();
            fields.truncate(fields.iter().rposition(|field| *field == Field::PrivateText).map_or(0, |last| last + 1));
            events.extend(class.id("id").map(|id| (id, fields)));
        }
        Ok(Self { text_id, events })
    }
}

impl<'a> Element<'a> {
    fn read(cursor: &mut Cursor, strings: &'a [String], depth: usize) -> io::Result<Self> {
        if depth > MAX_DEPTH {
            return Err(damage());
        }
        let string =
            |cursor: &mut Cursor| strings.get(cursor.varint()? as usize).map(String::as_str).ok_or_else(damage);
        let mut element = Self { name: string(cursor)?, attributes: Vec::new(), children: Vec::new() };
        for _ in 0..cursor.varint()? {
            element.attributes.push([string(cursor)?, string(cursor)?]);
        }
        for _ in 0..cursor.varint()? {
            element.children.push(Self::read(cursor, strings, depth + 1)?);
        }
        Ok(element)
    }

    fn children(&self, name: &str) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    fn attribute(&self, name: &str) -> Option<&'a str> {
        self.attributes.iter().find(|[key, _]| *key == name).map(|[_, value]| *value)
    }

    fn id(&self, name: &str) -> Option<u64> {
        self.attribute(name)?.parse().ok()
    }
}
