//! The lines of a part's body. Most only say where the cost lines after them belong.

use super::names::{Kind, Name, Names};
use super::part::{Part, Position};
use crate::Recorder;

pub struct Body {
    pub names: Names,
    /// How many columns of a cost line give its position, and which of them is the line number.
    columns: usize,
    line_column: Option<usize>,
    /// The line number from which the next one may be counted.
    last_line: i64,
    position: Position,
    /// The file of the next function. Inlined code does not change it.
    next_function_file: Name,
    /// The next call's target. Its file and object hold for that call alone.
    callee: Name,
    callee_file: Option<Name>,
    callee_object: Option<Name>,
    next_costs: Costs,
    values: Vec<i64>,
}

/// What a cost line is the cost of.
#[derive(Clone, Copy)]
enum Costs {
    Own,
    Calls(i64),
    /// It gives only the position of a jump.
    Jump,
}

impl Default for Body {
    fn default() -> Self {
        Self {
            names: Names::default(),
            columns: 1,
            line_column: Some(0),
            last_line: 0,
            position: Position::default(),
            next_function_file: Name::default(),
            callee: Name::default(),
            callee_file: None,
            callee_object: None,
            next_costs: Costs::Own,
            values: Vec::new(),
        }
    }
}

impl Body {
    pub fn set_columns(&mut self, positions: &str) {
        self.columns = positions.split_ascii_whitespace().count();
        self.line_column = positions.split_ascii_whitespace().position(|column| column == "line");
    }

    /// `None` if the line is not valid.
    pub fn read(&mut self, line: &[u8], part: &mut Part, recorder: &Recorder) -> Option<()> {
        if matches!(line.first()?, b'0'..=b'9' | b'+' | b'-' | b'*') {
            return self.read_costs(line, part);
        }
        let (key, value) = line.split_at(memchr::memchr(b'=', line)?);
        let value = &value[1..];
        let kind = match key {
            b"calls" => {
                let count = fields(value).next().and_then(integer);
                self.next_costs = Costs::Calls(count.unwrap_or(0));
                return count.map(drop);
            }
            b"jump" | b"jcnd" => {
                self.next_costs = Costs::Jump;
                return Some(());
            }
            b"fl" | b"fi" | b"fe" | b"cfl" | b"cfi" | b"jfi" => Kind::File,
            b"fn" | b"cfn" | b"jfn" => Kind::Function,
            b"ob" | b"cob" => Kind::Object,
            _ => return None,
        };
        let found = self.names.read(kind, value, recorder);
        self.set_name(key, found.unwrap_or_default());
        found.map(drop)
    }

    fn set_name(&mut self, key: &[u8], name: Name) {
        match key {
            b"ob" => self.position.object = name,
            b"fl" => {
                self.next_function_file = name;
                self.position.file = name;
            }
            b"fi" | b"fe" => self.position.file = name,
            b"fn" => {
                let file = self.next_function_file;
                self.position = Position { function: name, function_file: file, file, ..self.position };
            }
            b"cob" => self.callee_object = Some(name),
            b"cfl" | b"cfi" => self.callee_file = Some(name),
            b"cfn" => self.callee = name,
            _ => {}
        }
    }

    fn read_costs(&mut self, line: &[u8], part: &mut Part) -> Option<()> {
        let costs = std::mem::replace(&mut self.next_costs, Costs::Own);
        let mut fields = fields(line);
        let mut line = 0;
        for column in 0..self.columns {
            let field = fields.next()?;
            if self.line_column == Some(column) {
                line = match field {
                    b"*" => self.last_line,
                    [b'+', distance @ ..] => self.last_line.checked_add(integer(distance)?)?,
                    [b'-', distance @ ..] => self.last_line.checked_sub(integer(distance)?)?,
                    _ => integer(field)?,
                };
            }
        }
        self.values.clear();
        for field in fields {
            (self.values.len() < part.totals.len()).then_some(())?;
            // Cachegrind may write a zero as a full stop.
            self.values.push(if field == b"." { 0 } else { integer(field)? });
        }
        let position = Position { line: line.try_into().unwrap_or(0), ..self.position };
        match costs {
            Costs::Own => {
                self.last_line = line;
                part.add_cost(position, &mut self.values, &self.names);
            }
            Costs::Calls(count) => {
                let object = self.callee_object.take().unwrap_or(position.object);
                let file = self.callee_file.take().unwrap_or(position.file);
                let callee = Position { object, function: self.callee, function_file: file, file, line: 0 };
                part.add_calls(position, callee, count, &mut self.values, &self.names);
            }
            Costs::Jump => {}
        }
        Some(())
    }
}

fn fields(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace).filter(|field| !field.is_empty())
}

/// Xdebug 2 and `cg_diff` write negative costs.
pub fn integer(field: &[u8]) -> Option<i64> {
    let text = str::from_utf8(field).ok()?;
    text.strip_prefix("0x").map_or_else(|| text.parse().ok(), |digits| i64::from_str_radix(digits, 16).ok())
}
