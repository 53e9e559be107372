//! Conditions on a span's attributes or a step's variables, such as `errno=ENOENT` and `value>15`.

use std::cell::{Cell, LazyCell, OnceCell};
use std::cmp::Ordering;

use serde_json::{Map, Value};
use tracedock_model::Attributes;

use crate::error::{Code, Error, Result};
use crate::query::engine::Paging;

/// Each operator, with the orderings of a value and a bound that satisfy it. `>=` comes before `>`, which is its
/// prefix.
const COMPARISONS: [(&str, &[Ordering]); 4] = [
    (">=", &[Ordering::Greater, Ordering::Equal]),
    ("<=", &[Ordering::Less, Ordering::Equal]),
    (">", &[Ordering::Greater]),
    ("<", &[Ordering::Less]),
];

/// Conditions that must all hold. None holds for an event that lacks its key.
pub struct Conditions {
    /// The query parameter that they came from, for error messages.
    parameter: &'static str,
    all: Vec<Condition>,
}

struct Condition {
    text: String,
    key: String,
    test: Test,
    /// Whether some event had a value of the type that the test needs.
    has_fitted: Cell<bool>,
    /// The first sign among the events that the condition is mistyped.
    misfit: OnceCell<String>,
}

enum Test {
    Present,
    Equal(Operand),
    Unequal(Operand),
    Compare(&'static [Ordering], Number),
}

/// The text after `=` or `!=`, and its value as a number and as JSON where it parses as those.
struct Operand {
    text: String,
    number: Option<Number>,
    json: Option<Value>,
}

/// An integer keeps every digit, which a float does not beyond 2^53.
#[derive(Clone, Copy)]
enum Number {
    Integer(i128),
    Float(f64),
}

impl Conditions {
    pub fn parse(parameter: &'static str, texts: &[String]) -> Result<Self> {
        let parse = |text: &String| {
            let (key, test) = parse_condition(text).map_err(|why| refusal(parameter, text, &why))?;
            Ok(Condition { text: text.clone(), key, test, has_fitted: Cell::new(false), misfit: OnceCell::new() })
        };
        Ok(Self { parameter, all: texts.iter().map(parse).collect::<Result<_>>()? })
    }

    pub fn hold_for(&self, attributes: &Attributes) -> bool {
        let pairs = LazyCell::new(|| attributes.to_map());
        let mut all_hold = true;
        for condition in &self.all {
            condition.note_fit(&pairs);
            all_hold &= pairs.get(&condition.key).is_some_and(|value| condition.test.passes(value));
        }
        all_hold
    }

    /// Refuses a condition that the events so far show to be mistyped. Only they can tell, since `value 15` may be a key
    /// and `15ms` may be a value. A later page sees only some of the events, so the first page decides.
    pub fn check_fit(&self, paging: &Paging) -> Result<()> {
        for condition in self.all.iter().filter(|condition| paging.cursor.is_none() && !condition.has_fitted.get()) {
            if let Some(why) = condition.misfit.get() {
                return Err(refusal(self.parameter, &condition.text, why));
            }
        }
        Ok(())
    }
}

fn refusal(parameter: &str, text: &str, why: &str) -> Error {
    Code::InvalidRequest.with(format!(
        "{parameter} {text:?} is not a condition: {why}; write key, key=text, key!=text, or a key, one of > >= < <= and \
         a number, and put a key or a text that is meant as it stands in double quotes"
    ))
}

impl Condition {
    fn note_fit(&self, pairs: &Map<String, Value>) {
        if self.has_fitted.get() {
            return;
        }
        let Some(value) = pairs.get(&self.key) else {
            if let Some(known) = pairs.keys().find(|known| self.lacks_operator_after(known)) {
                self.misfit.get_or_init(|| format!("the events have the key {known:?}, and no operator follows it"));
            }
            return;
        };
        for item in items(value) {
            let is_number = Number::of(item).is_some();
            match &self.test {
                Test::Equal(operand) | Test::Unequal(operand) if is_number && is_quantity(&operand.text) => {
                    self.misfit.get_or_init(|| format!("the values are numbers, and {:?} is not one", operand.text));
                }
                Test::Compare(..) if !is_number => {
                    if let Some(text) = item.as_str().filter(|text| is_quantity(text)) {
                        self.misfit.get_or_init(|| format!("the values are text such as \"{text:.40}\", not numbers"));
                    }
                }
                _ => self.has_fitted.set(true),
            }
        }
    }

    /// Whether the condition's key is `known` and then something that was meant as a test, as in `value 15` or
    /// `errno:ENOENT`.
    fn lacks_operator_after(&self, known: &str) -> bool {
        let ends_name = |c: char| !c.is_alphanumeric() && !"_.-/[".contains(c);
        let rest = self.key.strip_prefix(known).filter(|_| !known.is_empty() && !self.text.starts_with('"'));
        rest.is_some_and(|rest| rest.starts_with(ends_name))
    }
}

/// Whether the text starts like a number and is not one, as with `15ms`, `1,5` and `0x1f`.
fn is_quantity(text: &str) -> bool {
    let digits = text.trim_start().trim_start_matches(['-', '+', '.']);
    digits.starts_with(|c: char| c.is_ascii_digit()) && Number::parse(text).is_none()
}

fn parse_condition(text: &str) -> Result<(String, Test), String> {
    let (key, rest) = split_key(text)?;
    let is_spaced = rest.starts_with(' ');
    let rest = rest.trim_start();
    let operand = |text: &str| Operand::new(if is_spaced { text.trim_start() } else { text });
    let comparison = COMPARISONS.iter().find_map(|(sign, passing)| Some((*passing, rest.strip_prefix(sign)?)));
    let test = if rest.is_empty() {
        Test::Present
    } else if let Some((passing, text)) = comparison {
        Test::Compare(passing, Number::parse(text).ok_or_else(|| format!("{text:?} is not a number"))?)
    } else if let Some(text) = rest.strip_prefix("!=") {
        Test::Unequal(operand(text))
    } else if let Some(text) = rest.strip_prefix('=') {
        // Taken as text, a mistyped `value==15` or `value=>15` would match nothing and look like an answer.
        if text.strip_prefix(['=', '<', '>']).and_then(Number::parse).is_some() {
            return Err(format!("there is no operator {}", &rest[..2]));
        }
        Test::Equal(operand(text))
    } else {
        return Err(format!("{rest:?} does not start with an operator"));
    };
    Ok((key, test))
}

/// The key, and all that follows it.
fn split_key(text: &str) -> Result<(String, &str), String> {
    if text.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
        let key = strings.next().and_then(Result::ok).ok_or("its key is not a JSON string")?;
        return Ok((key, &text[strings.byte_offset()..]));
    }
    let end = [text.find(['=', '<', '>']), text.find("!=")].into_iter().flatten().min();
    match end.map_or(text, |end| text[..end].trim_end()) {
        "" => Err("it has no key".to_owned()),
        key if end.is_none() && is_mistyped_comparison(key) => Err("it has a number and no operator".to_owned()),
        key => Ok((key.to_owned(), &text[key.len()..])),
    }
}

/// Taken as a key, `value≥15` or `value:15` would match nothing and look like an answer.
fn is_mistyped_comparison(text: &str) -> bool {
    text.rsplit_once(['≥', '≤', '≠', '~', ':', '!']).is_some_and(|(_, end)| Number::parse(end).is_some())
}

impl Test {
    fn passes(&self, value: &Value) -> bool {
        match self {
            Self::Present => true,
            Self::Equal(operand) => itself_or_items(value).any(|value| operand.equals(value)),
            Self::Unequal(operand) => !itself_or_items(value).any(|value| operand.equals(value)),
            Self::Compare(passing, bound) => {
                itself_or_items(value).filter_map(Number::of).any(|number| passing.contains(&number.compare(*bound)))
            }
        }
    }
}

/// A list is how a source gives one key several values, so each of its items counts.
fn itself_or_items(value: &Value) -> impl Iterator<Item = &Value> {
    std::iter::once(value).chain(value.as_array().into_iter().flatten())
}

/// A list's items, or any other value itself.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

impl Operand {
    fn new(text: &str) -> Self {
        Self { text: text.to_owned(), number: Number::parse(text), json: text.parse().ok() }
    }

    fn equals(&self, value: &Value) -> bool {
        match value {
            Value::String(text) if *text == self.text => true,
            Value::Number(_) => Number::of(value).zip(self.number).is_some_and(|(a, b)| a.compare(b).is_eq()),
            _ => self.json.as_ref() == Some(value),
        }
    }
}

impl Number {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let float = || text.parse().ok().filter(|float: &f64| float.is_finite()).map(Self::Float);
        text.parse().ok().map(Self::Integer).or_else(float)
    }

    /// Many sources give every value as text, so text that is a number counts as one.
    fn of(value: &Value) -> Option<Self> {
        match value {
            Value::Number(number) => number.as_i128().map(Self::Integer).or(number.as_f64().map(Self::Float)),
            Value::String(text) => Self::parse(text),
            _ => None,
        }
    }

    fn compare(self, other: Self) -> Ordering {
        let compare_floats = |a: f64, b: f64| a.partial_cmp(&b).expect("a number is finite");
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => a.cmp(&b),
            (Self::Float(a), Self::Float(b)) => compare_floats(a, b),
            // A float that the integer rounds to is whole, so the two can then be compared as integers.
            (Self::Integer(a), Self::Float(b)) => compare_floats(a as f64, b).then(a.cmp(&(b as i128))),
            (Self::Float(_), Self::Integer(_)) => other.compare(self).reverse(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAIRS: &str = r#"{"value": 15, "id": 18446744073709551615, "odd": 9007199254740993, "ratio": -0.5,
        "ret": "20", "errno": "ENOENT", "args": "a>b", "ok": true, "vec<int>": 3, "values": [1, 30], "zero": -0.0}"#;

    fn holds(condition: &str) -> Result<bool> {
        let conditions = Conditions::parse("attribute", &[condition.to_owned()])?;
        Ok(conditions.hold_for(&Attributes::from_json(PAIRS).unwrap()))
    }

    #[test]
    fn numbers_compare_exactly_and_text_as_it_is() {
        let true_ones = "value value>14 value>=15 value<=15 value<15.5 value=15.0 value!=16 value>-1e3 ratio<0 zero>=0.0 \
            id>18446744073709551614 odd>9007199254740992 odd>9007199254740992.0 odd!=9007199254740992 ret>3 ret=20 \
            errno=ENOENT errno!=EPERM args=a>b ok=true \"vec<int>\">2 values>29 values=1 values=[1,30]";
        let false_ones = "missing missing!=1 missing<1 value>15 value<15 value!=15 id<18446744073709551615 \
            odd=9007199254740992 errno>0 errno!=ENOENT ok>0 values>30 values!=30";
        for (conditions, expected) in [(true_ones, true), (false_ones, false)] {
            for condition in conditions.split(' ') {
                assert_eq!(holds(condition).unwrap(), expected, "{condition}");
            }
        }
        assert!(holds("value > 14").unwrap() && holds("errno = ENOENT").unwrap());
    }

    /// How many of the events match.
    fn count(condition: &str, events: &[&str]) -> Result<usize> {
        let conditions = Conditions::parse("attribute", &[condition.to_owned()])?;
        let count = events.iter().filter(|json| conditions.hold_for(&Attributes::from_json(json).unwrap())).count();
        conditions.check_fit(&Paging::default()).map(|()| count)
    }

    #[test]
    fn a_condition_that_fits_no_event_is_refused_with_the_cause() {
        for (conditions, cause) in [
            (&["value 15", "value gt 15", "value:15ms", "errno ENOENT", "value ! = 3"][..], "no operator follows"),
            (&["value=15ms", "value!=15 ms", "ratio=-0,5", "ret=0x14", "values=1k"], "the values are numbers"),
            (&["wait>1"], "such as \"15ms\""),
        ] {
            for condition in conditions {
                let error = count(condition, &[PAIRS, r#"{"wait": "15ms"}"#]).unwrap_err().to_string();
                assert!(error.contains(cause), "{condition}: {error}");
            }
        }
    }

    #[test]
    fn the_same_words_are_a_condition_where_an_event_has_them_or_they_are_quoted() {
        let events = [PAIRS, r#"{"value": "15ms", "value 15": 1}"#];
        for condition in ["value 15", "value=15ms", "value=\"15ms\"", "value>1", "errno=\"ENOENT\""] {
            assert_eq!(count(condition, &events).unwrap(), 1, "{condition}");
        }
        for condition in ["\"value 15\"", "value=\"15ms\"", "value=None", "value.max", "value_2", "other 15"] {
            assert_eq!(count(condition, &[PAIRS]).unwrap(), 0, "{condition}");
        }
    }

    #[test]
    fn what_cannot_be_parsed_is_refused() {
        let conditions = " >1 =1 value> value>abc value>15ms value>NaN value<inf value>1,5 value>>1 value<>1 value==15 \
            value=>15 value≥15 value:15 value~15 \"value \"value\"~1";
        for condition in conditions.split(' ') {
            assert_eq!(holds(condition).unwrap_err().code, Code::InvalidRequest, "{condition}");
        }
    }
}
