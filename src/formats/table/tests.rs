use std::io::Cursor;
use std::rc::Rc;

use super::*;
use crate::formats::testing::{self, Loaded};
use crate::limits::Limits;

/// The rows of a table whose second column is free text, each as its cells joined by `|`.
fn read(bytes: impl AsRef<[u8]>) -> (Vec<String>, Loaded) {
    let mut rows = Vec::new();
    let loaded = testing::record(Limits::default(), |recorder| {
        let mut input = Input::open(None, Box::new(Cursor::new(bytes.as_ref().to_vec())), recorder, Rc::default())?;
        let mut table = Table::open(&mut input, recorder, |header| header.has(&["kernelname"])).unwrap();
        table.text_column = Some(1);
        while let Some(row) = table.next_row() {
            rows.push(row.cells().collect::<Vec<_>>().join("|"));
        }
        Ok("table")
    });
    (rows, loaded.unwrap())
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    for text in [
        "Id,Kernel_Name,Time\n1,\"f(a, b)\",5\n",
        "Id,Kernel_Name,Time\n1,f(a, b),5\n",
        "\"ID\";\"KERNEL NAME\";\"TIME\"\r\n\"1\";\"f(a, b)\";\"5\"\r\n",
        "sep=;\nNightly run;;\n;;\nid;kernel-name;time;;\n\n1;f(a, b);5;;\n;;\n",
        "```csv\nId,KernelName,Time\n1,\"f(a, b)\",5\n```\n",
        "Id\tKernelName\tTime\r1\tf(a, b)\t5\r",
        "Id! KernelName! Time\n1! f(a, b)!    5",
        "Id,KernelName,Time\n1;f(a, b);5\n# a note\nId;KernelName;Time\n",
    ] {
        let (rows, loaded) = read(text);
        assert_eq!(rows, ["1|f(a, b)|5"], "{text:?}");
        assert_eq!(loaded.diagnostics.first_loss(), None, "{text:?}");
    }
}

#[test]
fn quotes_and_line_breaks_survive_whether_or_not_they_were_escaped() {
    let rows = read("Id,KernelName,Time\n1,\"a \"\"b\"\"\",5\n2,\"a \"b\"\",5\n3,\"\"a\",\"b\"\",5\n4,\"a\nb\",5\n").0;
    assert_eq!(rows, ["1|a \"b\"|5", "2|a \"b\"|5", "3|\"a\",\"b\"|5", "4|a\nb|5"]);
}

#[test]
fn a_bad_row_is_reported_and_costs_no_other() {
    let (rows, loaded) = read(b"Id,KernelName,Time\n1,\"torn\n2,g\xff,6\n3,h,7,5\n4,\"f(a, b, c");
    assert_eq!(rows, ["2|g\u{fffd}|6"]);
    assert_eq!(["bad_row", "truncated", "invalid_text"].map(|code| loaded.reported(code)), [2, 1, 1]);
}

#[test]
fn numbers_are_read_in_any_locale_and_rounded_integers_are_refused() {
    let mut row = Row::default();
    row.split("0,410;1.234,5;1 234,5;1,234.5;1.00000000e-01;1,2,3;NA", ';');
    let numbers: Vec<_> = (0..7).map(|column| row.number(column)).collect();
    assert_eq!(numbers, [Some(0.41), Some(1234.5), Some(1234.5), Some(1234.5), Some(0.1), None, None]);
    for (line, number) in [("4.096;61,5", 4096.0), ("4.096;1.000.000", 4096.0), ("4.096;61.5", 4.096)] {
        row.split(line, ';');
        assert_eq!(row.number(0), Some(number), "{line}");
    }
    row.split("9007199254740993.0,\"1,234\",\"1.234.567\",8.1097E+14,1.5", ',');
    let integers: Vec<_> = (0..5).map(|column| row.integer(column)).collect();
    assert_eq!(integers, [Some(9_007_199_254_740_993), Some(1234), Some(1_234_567), None, None]);
}
