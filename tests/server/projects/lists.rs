//! A list among several projects is right whichever index leads the search.

use serde_json::{Value, json};

use super::Teams;
use crate::harness::{Random, column, on_both_databases};

type LabelTest = fn(&Value) -> bool;

#[test]
fn a_list_has_exactly_the_matching_sessions_of_the_chosen_projects() {
    on_both_databases(|database| {
        let Teams { root, server: _server, .. } = Teams::start(database);
        let mut random = Random(20);
        for _ in 0..80 {
            let project = ["red", "red", "red", "blue", "default"][random.below(5)];
            let branch = if random.below(10) == 0 { "rare" } else { "main" };
            root.create(json!({"project": project, "labels": {"branch": branch, "host": random.below(3).to_string()}}));
        }
        let all = root.items("sessions");
        let selectors: [(&str, LabelTest); 5] = [
            ("{}", |_| true),
            (r#"{branch="main"}"#, |labels| labels["branch"] == "main"),
            (r#"{branch="rare"}"#, |labels| labels["branch"] == "rare"),
            (r#"{branch!="rare"}"#, |labels| labels["branch"] != "rare"),
            (r#"{branch="main",host=~"1|2"}"#, |labels| labels["branch"] == "main" && labels["host"] != "0"),
        ];
        // So many are searched together, and fewer one by one.
        let names = Vec::from_iter((0..20).map(|number| format!("empty-{number}")));
        let many = Vec::from_iter(names.iter().map(String::as_str).chain(["blue", "red"]));
        database.token_in("many", "read", &many);
        for projects in [&["red"][..], &["blue"], &["blue", "default"], &many] {
            for (selector, matches) in selectors {
                let is_wanted =
                    |it: &&Value| projects.iter().any(|name| it["project"] == *name) && matches(&it["labels"]);
                let expected = Vec::from_iter(all.iter().filter(is_wanted).cloned());
                let query = format!("sessions?limit=7&selector={selector}&project={}", projects.join("&project="));
                assert_eq!(column(&root.items(&query), "id"), column(&expected, "id"), "{query}");
            }
        }
    });
}
