//! How the web page's files are served. The second tier drives the page in a browser.

use std::fs;

use crate::harness::{Database, Reply, Server, path};

#[test]
fn every_file_of_the_page_is_served_under_a_strict_policy_and_revalidated() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let root = path("web");
    let files = glob::glob(&format!("{}/**/*", glob::Pattern::escape(root.to_str().unwrap()))).unwrap();
    let assets: Vec<_> = files
        .map(Result::unwrap)
        .filter(|file| file.extension().is_some_and(|ending| ending == "js" || ending == "css" || ending == "svg"))
        .collect();
    assert!(assets.contains(&root.join("main.js")));
    for file in assets {
        let route = format!("/assets/{}", file.strip_prefix(&root).unwrap().display());
        assert_eq!(server.fetch(&route).text(), fs::read_to_string(&file).unwrap(), "{route}");
    }
    server.fetch("/assets/types.d.ts").expect_problem(404, "not_found", "no route");
    server.fetch("/assets/tsconfig.json").expect_problem(404, "not_found", "no route");
    server.fetch("/assets/index.html").expect_problem(404, "not_found", "no route");

    for (route, script) in [("/", "\"./assets/main.js"), ("/sessions/any?view=flame", "\"../assets/main.js")] {
        let response = server.request("GET", route).send().unwrap();
        let headers = response.headers().clone();
        let policy = headers["content-security-policy"].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none';") && !policy.contains("unsafe"), "{policy}");
        assert!(response.text().unwrap().contains(script));
        let again = Reply::from(server.request("GET", route).header("if-none-match", &headers["etag"]));
        assert_eq!((again.status, again.text()), (304, String::new()));
    }
}
