//! What the gate makes of new pools, and of a run with more frames.

use serde_json::json;

use super::game::{GAME, Game};
use super::{check, item};
use crate::across::timed;
use crate::harness::{assert_has, on_both};

#[test]
fn a_new_pool_fails_unless_it_is_small_renamed_or_the_first() {
    let using = |pools: &[(&str, i64)]| {
        let mut batch = timed(&[("step", &[1000; 10])]);
        let counter =
            |(name, mib): &(&str, i64)| json!({"name": format!("memory.{name}"), "unit": "bytes", "value": mib << 20});
        batch["counters"] = pools.iter().map(counter).collect();
        batch
    };
    on_both(|server| {
        let main = json!({"labels": {"branch": "main"}});
        let judge = |pools: &[(&str, i64)]| check(server, &server.record(json!({}), using(pools)), "last=1");
        server.record(main.clone(), using(&[]));
        assert_eq!(judge(&[("heap", 100)])["verdict"], "pass");
        server.record(main, using(&[("heap", 100)]));
        assert_eq!(judge(&[("heap", 100), ("fonts", 5)])["verdict"], "pass");
        assert_eq!(judge(&[("arena", 100)])["verdict"], "pass");
        let cause = json!({"name": "memory.textures", "stat": "peak", "base": null, "added": 50 << 20});
        assert_has(&judge(&[("heap", 100), ("textures", 50)]), json!({"verdict": "regression", "cause": cause}));
    });
}

#[test]
fn more_frames_do_not_vouch_for_much_more_memory() {
    let game = Game { leaked_bytes: 1 << 20, ..GAME };
    on_both(|server| {
        game.record(server, "main");
        let gate = check(server, &Game { frames: 200, ..game }.record(server, "topic"), "");
        assert!(
            gate["verdict"] == "cannot_tell" && gate["reason"].as_str().unwrap().contains("too few frames"),
            "{gate}"
        );
        assert_has(item(&gate, "memory.default"), json!({"verdict": "noisy", "base": 100 << 20, "head": 200 << 20}));
        assert_eq!(check(server, &Game { frames: 130, ..game }.record(server, "topic"), "")["verdict"], "pass");
    });
}
