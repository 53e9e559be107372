//! Text in the encodings that Windows saves it in.

use std::io::Cursor;

use crate::FORMATS;
use crate::testing::{read, read_from, read_growing};

const TRACE: &str = r#"[{"ph":"X","name":"größe","ts":0,"dur":1}]"#;

fn in_utf16(text: &str) -> [Vec<u8>; 2] {
    [u16::to_le_bytes, u16::to_be_bytes].map(|encode| text.encode_utf16().flat_map(encode).collect())
}

#[test]
fn a_byte_order_mark_is_honoured_however_the_bytes_arrive() {
    let marked = format!("\u{feff}{TRACE}");
    for bytes in in_utf16(&marked).into_iter().chain([marked.into_bytes()]) {
        let (_, trickled) = read_growing(&crate::chrome::ChromeJson, &Vec::from_iter(bytes.chunks(1)));
        for loaded in [read(&bytes).unwrap(), trickled] {
            assert_eq!(Vec::from_iter(loaded.stats().into_keys()), ["größe"]);
        }
    }
}

#[test]
fn utf16_with_no_mark_is_refused_whichever_format_is_named() {
    let table = "Name,Calls,TotalDurationNs\r\nf,2,30\r\n";
    let texts = [TRACE, table, "Запуск\nclose(3) = 0\nclose(4) = 0\n", "a;b 1\n"];
    for bytes in texts.into_iter().flat_map(in_utf16) {
        for hint in FORMATS.iter().copied().map(Some).chain([None]) {
            let read = read_from(Cursor::new(bytes.clone()), hint, Default::default());
            assert!(read.err().unwrap().to_string().contains("UTF-16 with no byte order mark"));
        }
    }
}
