//! What docs/sql.md says.

use serde_json::{Value, json};

use crate::gate::game::{GAME, Game};
use crate::harness::{Database, Server, on_both, path};

fn manual() -> String {
    std::fs::read_to_string(path("docs/sql.md")).unwrap()
}

/// With fractions to six places, since the order of a sum changes the last.
fn rounded(value: &Value) -> Value {
    match value {
        Value::Array(values) => values.iter().map(rounded).collect(),
        Value::Number(number) if number.is_f64() => json!((number.as_f64().unwrap() * 1e6).round() / 1e6),
        other => other.clone(),
    }
}

#[test]
fn each_recipe_gives_the_right_answer() {
    on_both(|server| {
        let hitches = Game { hitch_every: 10, stray_draws: 1, ..GAME };
        let hangs = Game { physics_us: 300, leaked_bytes: 500, hangs: true, ..GAME };
        for (game, branch, commit, gpu) in
            [(GAME, "main", "c1", "a100"), (hitches, "main", "c2", "rx7900"), (hangs, "topic", "c3", "a100")]
        {
            let labels = json!({"labels": {"branch": branch, "commit": commit, "gpu": gpu}});
            server.send("PATCH", &game.record(server, branch), labels.to_string()).expect(200);
        }
        let strace = "1.000000 open(\"a\", O_RDONLY) = -1 ENOENT (No such file or directory) <0.000010>\n\
                      1.000100 open(\"b\", O_RDONLY) = -1 ENOENT (No such file or directory) <0.000010>\n\
                      1.000200 close(9) = -1 EBADF (Bad file descriptor) <0.000010>\n\
                      1.000300 close(0) = 0 <0.000010>\n1.000400 +++ exited with 0 +++\n";
        server.upload(strace);
        let profile = server.upload_fixture("pprof/go-cpu.pb.gz");
        let top = server.get(&format!("{profile}/top?metric=cpu&limit=1"));
        let own = top["items"][0]["self"].as_i64().unwrap();
        let percent = (1000.0 * own as f64 / top["total"].as_f64().unwrap()).round() / 10.0;

        // The first rows of each answer.
        let expected = [
            json!([["ai", 103.8, 100.0], ["draw", 20.5, 2050.0], ["physics", 20.0, 100.0], ["poll", 0.2, 100.0]]),
            json!([["update", 20_202_000, "c2", "main", 9 * 2_010_000]]),
            json!([["c1", 100, 2.0, 2.0, 0], ["c2", 100, 2.01, 21.97, 10], ["c3", 100, 2.1, 2.1, 0]]),
            json!([["ai", 19.96], ["draw", 0.0]]),
            json!([["physics", 1.5]]),
            json!([["render", 6000, 60_000_000], [null, 100, 1_000_000]]),
            json!([["c3", "main", "physics", "update", 100]]),
            json!([["open", "ENOENT", 2], ["close", "EBADF", 1]]),
            json!([[top["items"][0]["name"], own, percent]]),
            json!([["c3", "memory.default", null, 50_000], ["c1", "memory.default", null, 10_000]]),
        ];
        let manual = manual();
        let recipes: Vec<_> = manual.split("```sql\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
        assert_eq!(recipes.len(), expected.len());
        for (recipe, expected) in recipes.into_iter().zip(expected) {
            let rows = rounded(&server.sql(recipe));
            let expected = expected.as_array().unwrap();
            assert_eq!(rows.as_array().unwrap().get(..expected.len()), Some(&expected[..]), "{recipe}{rows}");
        }
    });
}

#[test]
fn the_manual_lists_the_columns_that_information_schema_does() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let tables = server.sql(
        "SELECT table_name, string_agg('`' || column_name || '`', ', ' ORDER BY ordinal_position)
         FROM information_schema.columns WHERE table_schema = 'public' AND column_name <> 'session_id' GROUP BY 1",
    );
    assert_eq!(tables.as_array().unwrap().len(), 12);
    for table in tables.as_array().unwrap() {
        let [name, columns] = [0, 1].map(|index| table[index].as_str().unwrap());
        let is_its_line =
            |line: &str| line.starts_with(&format!("| `{name}` |")) && line.ends_with(&format!("| {columns} |"));
        assert!(manual().lines().any(is_its_line), "{name}: {columns}");
    }
}
