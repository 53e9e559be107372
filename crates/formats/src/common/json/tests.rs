use std::io::{Cursor, Read};

use serde_json::{Value, json};
use tracedock_model::limits::Limits;

use super::*;
use crate::common::input::read_with;
use crate::testing::{self, Loaded};

/// Parses text that arrives one byte at a time, so that every token straddles a refill.
fn trickle(text: &[u8], limits: Limits, parse: impl FnOnce(&mut Json)) -> std::result::Result<Loaded, ReadError> {
    testing::record(limits, |recorder| {
        let mut text = Cursor::new(text.to_vec());
        let source = Box::new(read_with(move |out| text.read(&mut out[..1])));
        parse(&mut Json::new(&mut Input::open(None, source, recorder, Default::default())?));
        Ok("json")
    })
}

/// The value as strict JSON, which must not depend on how the bytes arrive.
fn raw(mut text: &[u8]) -> Result<String> {
    let mut trickled = None;
    trickle(text, Limits::default(), |json| trickled = Some(json.raw().map(str::to_owned))).unwrap();
    let whole = Json::new(&mut text).raw().map(str::to_owned);
    assert_eq!(Some(&whole), trickled.as_ref());
    whole
}

const DOCUMENT: &str =
    r#" { "a" : [1, -2.5e+3, true, null, {}], "long enough for two words": "é\n\"\ud83d\ude00", "c":{"d":[[]]} }"#;

#[test]
fn a_copy_means_what_the_original_does() {
    let copy = raw(DOCUMENT.as_bytes()).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&copy).unwrap(), serde_json::from_str::<Value>(DOCUMENT).unwrap());
}

#[test]
fn the_short_way_through_members_agrees_with_the_general_one_wherever_the_text_is_cut() {
    let members = |mut text: &[u8], is_short: bool| {
        let mut json = Json::new(&mut text);
        let mut members = Vec::new();
        let ending = (|| -> Result<u64> {
            json.begin_object()?;
            loop {
                json.take_plain_members(|key, value| {
                    let is_taken = is_short && key != b"no";
                    members.extend(is_taken.then(|| (key.to_vec(), Some(value.to_vec()))));
                    is_taken
                });
                let Some(key) = json.next_key_bytes()?.map(Vec::from) else { return Ok(json.offset()) };
                members.push((key, json.scalar_bytes()?.map(Vec::from)));
            }
        })();
        (members, ending)
    };
    for text in [
        r#"{"a":1,"b": "x", "no":2,"c":1.50,"d":-1,"e":1e3,"f":"\"","é":"é","g":[1], "h" : 7 ,"":"",} "#,
        r#"{"a":1"b":2}"#,
        r#"{,"a":1}"#,
        r#"{"a":1,5,"b":,"c":2,25}"#,
        r#"{"a":12x,"b":2}"#,
    ] {
        for text in (0..=text.len()).map(|length| &text.as_bytes()[..length]) {
            assert_eq!(members(text, true), members(text, false), "{}", text.escape_ascii());
        }
    }
}

#[test]
fn keys_and_elements_are_walked() {
    let text = br#"{"skip": {"x": ["\"]"]}, "ts" : "1.0005", "list": [1, 2,], "name": "n", "n": 1e3, "f": -inf}"#;
    trickle(text, Limits::default(), |json| {
        let mut list = Vec::new();
        json.begin_object().unwrap();
        while let Some(key) = json.next_key().unwrap() {
            match key {
                "skip" => json.skip().unwrap(),
                "ts" => assert_eq!(json.scaled(3), Ok(Some(1001))),
                "list" => json.each_element(|json| json.integer().map(|value| list.extend(value))).unwrap(),
                "name" => assert_eq!(json.scalar(), Ok(Some("n"))),
                "n" => assert_eq!(json.scalar(), Ok(Some("1e3"))),
                _ => assert_eq!(json.float(), Ok(Some(f64::NEG_INFINITY))),
            }
        }
        assert_eq!(list, [1, 2]);
        assert!(json.is_at_end());
    })
    .unwrap();
}

#[test]
fn every_prefix_is_a_cut_at_its_end() {
    for length in 0..DOCUMENT.len() {
        let mut prefix = &DOCUMENT.as_bytes()[..length];
        assert_eq!(raw(prefix), Err(Error::Truncated { offset: length as u64 }));
        assert_eq!(Json::new(&mut prefix).skip(), Err(Error::Truncated { offset: length as u64 }));
    }
}

#[test]
fn a_syntax_error_gives_its_byte() {
    assert_eq!(raw(b"[1 2]").unwrap_err().to_string(), "expected ',' or ']' at byte 3, found '2'");
    assert_eq!(raw(b"{\"a\": 1.2.3}").unwrap_err().to_string(), "expected a value at byte 6, found '1'");
    assert_eq!(raw(b"{\"a\": [}").unwrap_err().to_string(), "expected a value at byte 7, found '}'");
}

#[test]
fn damaged_strings_are_repaired_with_one_warning() {
    let text = b"[\"ok\", \"C:\\dir\\users\", \"\xff\", \"\\ud800\\u0041\", \"a\tb\"]";
    let loaded = trickle(text, Limits::default(), |json| {
        assert_eq!(json.deserialize(), Ok(json!(["ok", "C:\\dir\\users", "\u{fffd}", "\u{fffd}A", "a\tb"])));
    });
    let diagnostics = loaded.unwrap().diagnostics;
    assert_eq!((diagnostics.len(), diagnostics[0].count), (1, 3));
    assert!(diagnostics[0].message.ends_with("at byte 7"));
    assert_eq!(raw(b"[\"a\tb\"]").unwrap(), r#"["a\tb"]"#);
}

#[test]
fn numbers_that_json_lacks_are_accepted() {
    assert_eq!(raw(b"[NaN, -Infinity, nan, inf, .5, 007]").unwrap(), "[null,null,null,null,0.5,7.0]");
    assert_eq!(Json::new(&mut &b"{\"loss\": NaN}"[..]).attributes().unwrap().as_json(), r#"{"loss":"NaN"}"#);
}

#[test]
fn a_value_of_the_wrong_shape_is_passed_over() {
    let mut text = &b"[\"x\", 2]"[..];
    let mut json = Json::new(&mut text);
    json.begin_array().unwrap();
    let refusal = "the value at byte 1 is not valid: invalid type: string \"x\", expected u8";
    for expected in [Err(refusal.to_owned()), Ok(2)] {
        assert_eq!(json.next_element(), Ok(true));
        assert_eq!(json.deserialize::<u8>().map_err(|error| error.to_string()), expected);
    }
    assert_eq!(json.next_element(), Ok(false));
}

#[test]
fn only_what_is_kept_counts_against_the_record_limit() {
    let limits = Limits { max_record_size: 100, ..Limits::default() };
    for text in [format!("\"{}\"", "x".repeat(200)), format!("[{}]", "1,".repeat(200))] {
        assert!(trickle(text.as_bytes(), limits.clone(), |json| json.skip().unwrap()).is_ok());
        let refusal = trickle(text.as_bytes(), limits.clone(), |json| assert!(json.raw().is_err())).err().unwrap();
        assert!(refusal.to_string().contains("--max-record-size"));
    }
}

#[test]
fn endless_nesting_is_an_error() {
    assert!(matches!(Json::new(&mut &vec![b'['; 100_000][..]).skip(), Err(Error::Syntax { offset: 65_536, .. })));
}

#[test]
fn a_head_shows_the_keys_that_start_in_it() {
    let keys = |bytes| top_level_keys(&Head { bytes, is_whole: false });
    assert_eq!(keys(br#"{"a": {"inner": 1}, "b": [1, 2"#), ["a", "b"]);
    assert!(keys(b"[1]").is_empty());
}

#[test]
fn a_value_with_too_many_parts_is_not_copied_but_such_text_in_a_string_is() {
    let objects = "{},".repeat(100_000);
    let copy = |text: String| Json::new(&mut text.as_bytes()).raw().map(drop).map_err(|error| error.to_string());
    assert!(copy(format!("[{objects}0]")).unwrap_err().contains("one JSON value exceeds the limit of 64.0 MiB"));
    assert_eq!(copy(format!(r#"["\"{objects}"]"#)), Ok(()));
}

#[test]
fn a_string_with_an_unknown_escape_keeps_all_its_backslashes() {
    let text = br#"["\\host\tools\new\bin\app.py", "tab\there"]"#;
    let strings: Vec<String> = serde_json::from_str(&raw(text).unwrap()).unwrap();
    assert_eq!(strings, [r"\\host\tools\new\bin\app.py", "tab\there"]);
}

#[test]
fn a_comma_before_a_digit_is_a_members_decimal_mark() {
    let copy = raw(br#"{"a":-0,25,"b": 1234567,5, "list":[1,2],"c":{"d":1,5e-3},"e":7}"#).unwrap();
    assert_eq!(copy, r#"{"a":-0.25,"b":1234567.5,"list":[1,2],"c":{"d":1.5e-3},"e":7}"#);
    let loaded = testing::read(r#"[{"ph":"X","dur":1,250,"ts":7}]"#).unwrap();
    assert_eq!((loaded.events.spans[0].duration_ns, loaded.reported("localised_numbers")), (Some(1250), 1));
}

#[test]
fn thousands_separators_are_refused_by_name() {
    for number in ["1,000,000", "1.000,5", "1,000.5"] {
        let refusal = testing::read(format!(r#"[{{"ph":"X","ts":{number},"dur":2}}]"#)).err().unwrap().to_string();
        assert_eq!(refusal, "expected a number without thousands separators at byte 16, found '1'");
    }
}

#[test]
fn a_key_with_no_value_has_null() {
    assert_eq!(raw(br#"{"a": ,"b":{"c":}}"#).unwrap(), r#"{"a":null,"b":{"c":null}}"#);
    assert!(raw(br#"{"a":[,1]}"#).is_err());
}
