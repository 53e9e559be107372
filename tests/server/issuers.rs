//! What the server takes from an issuer: which tokens, which keys, and how often it asks.

use serde_json::{Value, json};

use crate::harness::browser::{Browser, person, serve};
use crate::harness::provider::{CLIENT_ID, CLIENT_SECRET, Key, Provider, encode};
use crate::harness::{Api, Database, Reply, wait_for};
use crate::sign_in::expect_text;

/// The callback's answer when the provider hands over the token that `sign` makes of valid claims.
fn sign_in_with(server: &Api, provider: &Provider, sign: impl FnOnce(Value) -> String) -> Reply {
    let mut browser = Browser::default();
    let token = |nonce: &str| sign(provider.claims(&json!({"nonce": nonce})));
    let back = provider.approve(&browser.begin(server, ""), token, json!({"sub": "subject"}));
    browser.come_back(server, &back)
}

#[test]
fn a_token_that_is_wrong_in_any_way_signs_nobody_in() {
    let database = Database::sqlite();
    let provider = Provider::start();
    let server = serve(&database, &provider.url, &[]);
    let now = jiff::Timestamp::now().as_second();
    let cases = [
        (json!({"exp": now - 1}), "it has expired"),
        (json!({"nbf": now + 3600}), "not valid yet"),
        (json!({"aud": "other"}), "another audience"),
        (json!({"aud": [CLIENT_ID, "other"]}), "another client"),
        (json!({"azp": "other"}), "another client"),
        (json!({"iss": "https://other.example"}), "another issuer"),
        (json!({"nonce": "other"}), "another attempt"),
        (json!({"nonce": null}), "another attempt"),
    ];
    for (claims, reason) in cases {
        expect_text(&Browser::default().try_sign_in(&server, &provider, &claims, json!({})), 401, reason);
    }
    expect_text(&sign_in_with(&server, &provider, |claims| Key::new("first").sign(&claims)), 401, "its signature");
    for algorithm in ["none", "HS256"] {
        let sign = |claims: Value| {
            let message = format!("{}.{}", encode(json!({"alg": algorithm}).to_string()), encode(claims.to_string()));
            let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, CLIENT_SECRET.as_bytes());
            format!("{message}.{}", encode(ring::hmac::sign(&key, message.as_bytes())))
        };
        expect_text(&sign_in_with(&server, &provider, sign), 401, "its signature");
    }
    assert_eq!(database.sql("SELECT count(*) FROM people"), 0);
    Browser::signed_in(&server, &provider, &json!({"sub": "a", "aud": [CLIENT_ID, "other"], "azp": CLIENT_ID}));
}

#[test]
fn a_new_key_works_at_once_and_unknown_keys_share_their_fetches() {
    let database = Database::sqlite();
    let provider = Provider::start();
    let server = serve(&database, &provider.url, &[]);
    for _ in 0..3 {
        Browser::signed_in(&server, &provider, &person("viewer", &[]));
    }
    assert_eq!(provider.key_fetches(), 1);

    let old = std::mem::replace(&mut provider.settings().keys[0], Key::new("second"));
    Browser::signed_in(&server, &provider, &person("viewer", &[]));
    assert_eq!(provider.key_fetches(), 2);

    let began = std::time::Instant::now();
    std::thread::scope(|scope| {
        for _ in 0..30 {
            scope.spawn(|| expect_text(&sign_in_with(&server, &provider, |it| old.sign(&it)), 401, "its signature"));
        }
    });
    assert!(provider.key_fetches() as u64 <= 3 + began.elapsed().as_secs() / 2, "{}", provider.key_fetches());
}

#[test]
fn a_withdrawn_key_stops_working_and_known_keys_outlast_an_outage() {
    let database = Database::sqlite();
    let provider = Provider::start();
    provider.settings().cache_control = "public, max-age=1";
    let server = serve(&database, &provider.url, &[]);
    Browser::signed_in(&server, &provider, &person("viewer", &[]));

    let old = std::mem::replace(&mut provider.settings().keys[0], Key::new("second"));
    let status = || sign_in_with(&server, &provider, |claims| old.sign(&claims)).status;
    wait_for("the old key to stop", || (status() == 401).then_some(()));

    provider.settings().discovery["jwks_uri"] = format!("{}/gone", provider.url).into();
    wait_for("two fetches to fail", || {
        Browser::signed_in(&server, &provider, &person("viewer", &[]));
        (provider.settings().requests.iter().filter(|path| *path == "/gone").count() >= 2).then_some(())
    });
    assert_eq!(server.log().matches("cannot read the issuer's keys").count(), 1);
}

#[test]
fn tokens_and_sign_ins_work_while_the_provider_is_down() {
    let database = Database::sqlite();
    let provider = Provider::start();
    let token = database.token("reader", "read");
    provider.settings().is_down = true;
    let server = serve(&database, &provider.url, &[]);
    expect_text(&server.fetch("/auth/sign-in"), 503, "answers 503");
    server.with_token(&token).get("sessions");

    provider.settings().is_down = false;
    let browser = Browser::signed_in(&server, &provider, &person("viewer", &[]));
    drop(provider);
    assert_eq!(browser.access(&server)["name"], "viewer@example.com");
}

#[test]
fn a_discovery_document_cannot_name_another_issuer_or_plain_http_elsewhere() {
    let cases = [
        ("issuer", json!("https://other.example"), "calls itself https://other.example"),
        ("jwks_uri", json!("http://keys.invalid/"), "must use https"),
        ("authorization_endpoint", json!("http://login.invalid/"), "no authorization endpoint"),
        ("authorization_endpoint", Value::Null, "no authorization endpoint"),
    ];
    for (field, value, mention) in cases {
        let database = Database::sqlite();
        let provider = Provider::start();
        provider.settings().discovery[field] = value;
        let server = serve(&database, &format!("{}/", provider.url), &[]);
        expect_text(&Reply::from(Browser::default().request(&server, "GET", "/auth/sign-in")), 503, mention);
    }
}
