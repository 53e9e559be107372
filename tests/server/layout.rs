//! Rules about the repository itself.

use std::path::PathBuf;

use crate::harness::path;

const LEAVES: &[&str] = &["crypto", "error", "limits", "metrics", "spill"];

/// What each module may use besides the leaves. docs/architecture.md gives the reasons.
const LAYERS: &[(&str, &[&str])] = &[
    ("model", &[]),
    ("wire", &["model"]),
    ("tracy", &["model"]),
    ("formats", &["model", "wire", "tracy"]),
    ("store", &["model", "wire"]),
    ("ingest", &["model", "wire", "formats", "tracy", "store"]),
    ("query", &["model", "formats", "store"]),
    ("access", &["model", "store"]),
    ("api", &["model", "wire", "formats", "store", "ingest", "query", "access"]),
    ("server", &["store", "ingest", "query", "access", "api"]),
    ("client", &["model", "wire"]),
];

fn files(pattern: &str) -> Vec<(PathBuf, String)> {
    let paths = glob::glob(path(pattern).to_str().unwrap()).unwrap().map(Result::unwrap);
    let files: Vec<_> = paths.map(|file| (file.clone(), std::fs::read_to_string(file).unwrap())).collect();
    assert!(!files.is_empty(), "{pattern}");
    files
}

#[test]
fn modules_depend_one_way_and_only_the_store_knows_sql() {
    for (module, allowed) in LAYERS {
        for (file, text) in files(&format!("src/{module}/**/*.rs")) {
            if file.to_str().unwrap().rsplit("src/").next().unwrap().contains("test") {
                continue;
            }
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            for used in code.split("crate::").skip(1).filter_map(|rest| rest.split([':', ';']).next()) {
                assert!(used == *module || LEAVES.contains(&used) || allowed.contains(&used), "{file:?} uses {used}");
            }
            assert!(*module == "store" || !code.contains("sqlx::"), "{file:?} uses sqlx");
            let is_pure = ["model", "wire", "formats", "tracy"].contains(module);
            assert!(!is_pure || !(code.contains("tokio::") || code.contains("axum::")), "{file:?} is not free of I/O");
        }
    }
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
                let page =
                    std::fs::read_to_string(target).unwrap().to_lowercase().replace([',', '`'], "").replace(' ', "-");
                assert!(page.contains(&format!("#-{anchor}\n")), "{file:?} links to {link}");
            }
        }
    }
}
