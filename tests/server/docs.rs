//! The manual.

use std::path::PathBuf;

use strum::{EnumMessage, IntoEnumIterator};
use tracedock_model::DiagnosticCode;

use crate::harness::path;

fn files(pattern: &str) -> Vec<(PathBuf, String)> {
    let paths = glob::glob(path(pattern).to_str().unwrap()).unwrap().map(Result::unwrap);
    let files: Vec<_> = paths.map(|file| (file.clone(), std::fs::read_to_string(file).unwrap())).collect();
    assert!(!files.is_empty(), "{pattern}");
    files
}

#[test]
fn links_between_the_docs_lead_somewhere() {
    for (file, text) in [files("README.md"), files("docs/*.md")].concat() {
        for link in
            text.split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|link| !link.contains("://"))
        {
            let (target, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if target.is_empty() { file.clone() } else { file.with_file_name(target) };
            assert!(target.exists(), "{file:?} links to {link}");
            if !anchor.is_empty() {
                let page = std::fs::read_to_string(target)
                    .unwrap()
                    .to_lowercase()
                    .replace([',', '`', '/'], "")
                    .replace(' ', "-");
                assert!(page.contains(&format!("#-{anchor}\n")), "{file:?} links to {link}");
            }
        }
    }
}

#[test]
fn the_table_of_diagnostic_codes_is_made_from_the_enum() {
    const HEADER: &str = "| Code | Meaning |\n|---|---|\n";
    let file = path("docs/diagnostics.md");
    let page = std::fs::read_to_string(&file).unwrap();
    let mut expected = page.split(HEADER).next().unwrap().to_owned() + HEADER;
    for code in DiagnosticCode::iter().filter(|code| !matches!(code, DiagnosticCode::Other(_))) {
        let meaning = code.get_documentation().expect("every code has a doc comment").trim().replace('\n', " ");
        expected += &format!("| `{code}` | {} |\n", meaning.trim_end_matches('.'));
    }
    expect_test::expect_file![file].assert_eq(&expected);
}
