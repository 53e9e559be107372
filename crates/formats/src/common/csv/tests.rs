use std::io::Cursor;
use std::rc::Rc;

use tracedock_model::limits::Limits;

use super::*;
use crate::testing::{self, Loaded};

/// The rows of a table whose second column is free text, each as its cells joined by `|`.
fn read(bytes: impl AsRef<[u8]>) -> (Vec<String>, Loaded) {
    read_as(bytes, |row| row.cells().collect::<Vec<_>>().join("|"))
}

fn read_as<T>(bytes: impl AsRef<[u8]>, take: impl Fn(&Row) -> T) -> (Vec<T>, Loaded) {
    let mut rows = Vec::new();
    let loaded = testing::record(Limits::default(), |recorder| {
        let mut input = Input::open(None, Box::new(Cursor::new(bytes.as_ref().to_vec())), recorder, Rc::default())?;
        let mut table = Table::open(&mut input, recorder, |header| header.has(&["kernelname"]))?.unwrap();
        table.text_column = Some(1);
        while let Some(row) = table.next_row() {
            rows.push(take(row));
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
fn markdown_is_refused_by_name() {
    for (text, cause) in [
        ("| Name | Calls | TotalDurationNs |\n|---|--:|--:|\n| f | 2 | 30 |\n", "Markdown table"),
        ("```csv\nName,Calls,TotalDurationNs\nf,2,30\n```\n", "Markdown code fence"),
    ] {
        let refusal = testing::read(text).err().unwrap().to_string();
        assert!(refusal.contains(cause), "{refusal}");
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

/// The numbers of a table that has one in each row, and how many of them were in doubt.
fn numbers(separator: char, cells: &[&str]) -> (Vec<f64>, u64) {
    let rows: String = cells.iter().map(|cell| format!("1|0.5|\"{cell}\"\n")).collect();
    let text = format!("Id|KernelName|Value\n{rows}").replace('|', &separator.to_string());
    let (numbers, loaded) = read_as(text, |row| row.number(2).unwrap());
    (numbers, loaded.reported("ambiguous_number"))
}

#[test]
fn any_row_decides_the_number_format_for_all() {
    for separator in [',', ';', '\t'] {
        assert_eq!(numbers(separator, &["4.096", "1,250", "61,5"]), (vec![4096.0, 1.25, 61.5], 0));
        assert_eq!(numbers(separator, &["4.096", "1,250", "61.5"]), (vec![4.096, 1250.0, 61.5], 0));
        assert_eq!(numbers(separator, &["1,000,000", "1,250"]), (vec![1e6, 1250.0], 0));
    }
}

#[test]
fn another_column_decides_the_number_format_unless_a_column_shows_its_own() {
    for (rows, expected) in [("1;f;4.096;7\n2;f;8;0.5\n", 4.096), ("1;f;4.096;0.25\n2;f;1.000.000;0.5\n", 4096.0)] {
        let (numbers, loaded) = read_as(format!("Id;KernelName;Value;Share\n{rows}"), |row| row.number(2));
        assert_eq!((numbers[0], loaded.reported("ambiguous_number")), (Some(expected), 0), "{rows}");
    }
}

#[test]
fn a_number_format_that_no_row_decides_follows_the_separator_and_is_named() {
    assert_eq!(numbers(',', &["4.096", "7"]), (vec![4.096, 7.0], 0));
    assert_eq!(numbers(',', &["4,096", "7"]), (vec![4096.0, 7.0], 1));
    assert_eq!(numbers(';', &["4.096", "7"]), (vec![4096.0, 7.0], 1));
    let (_, loaded) = read("Id;KernelName;Value\n1;f;7\n2;f;4.096\n");
    assert!(loaded.diagnostics[0].message.starts_with("line 3 of the file has \"4.096\", which was read as 4096 and"));
}

#[test]
fn integers_and_times_need_all_their_digits() {
    let mut row = Row::default();
    row.split("9007199254740993.0,\"1,234\",8.1097E+14,9007199254740993.5,1.2345e3,6.40E+01", ',');
    let integers: Vec<_> = (0..6).map(|column| row.integer(column)).collect();
    assert_eq!(integers, [Some(9_007_199_254_740_993), Some(1234), None, None, None, Some(64)]);
    let times: Vec<_> = (2..5).map(|column| row.nanoseconds(column)).collect();
    assert_eq!(times, [None, Some(9_007_199_254_740_994), Some(1235)]);
}
