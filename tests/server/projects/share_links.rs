//! Listing and withdrawing share links.

use serde_json::{Value, json};

use super::{Teams, id_of, one_span};
use crate::harness::{Api, assert_has, column, on_both_databases};

#[test]
fn a_link_is_listed_and_withdrawn_by_its_maker_and_by_the_project_s_admin() {
    on_both_databases(|database| {
        let teams = Teams::start(database);
        let Teams { server, red, blue, .. } = &teams;
        let [maker, other] = ["maker", "other"].map(|name| teams.member(name, "read", &["red"]));
        let [session, second] = [(); 2].map(|()| red.record(json!({}), one_span(1)));
        let share = |api: &Api, session: &str, seconds: u32| {
            api.send("POST", &format!("{session}/shares"), json!({"expires_in_seconds": seconds}).to_string())
                .expect(201)
        };
        let links = [share(&maker, &session, 9000), share(&maker, &second, 6000), share(&other, &session, 3000)];

        let listed = maker.items("shares");
        assert_eq!(column(&listed, "id"), column(&links[..2], "id"));
        assert_has(&listed[0], json!({"session": id_of(&session), "project": "red", "made_by": "maker"}));
        assert!(listed[0]["secret"].is_null() && listed[0]["path"].is_null());
        assert_eq!(
            column(&red.items(&format!("shares?session={}", id_of(&session))), "made_by"),
            json!(["maker", "other"])
        );

        let guest = |link: &Value| server.with_token(link["secret"].as_str().unwrap());
        assert_has(&guest(&links[0]).get(&session), json!({"sent_by": null}));
        assert_eq!(guest(&links[0]).fetch("shares").status, 403);
        let withdraw = |api: &Api, id: &str| api.send("DELETE", &format!("shares/{id}"), "").status;
        let [first, _, others] = links.each_ref().map(|link| link["id"].as_str().unwrap());
        assert_eq!([withdraw(&other, first), withdraw(blue, first), withdraw(&maker, &first[..6])], [404; 3]);
        assert_eq!([withdraw(&maker, first), withdraw(&maker, first), withdraw(red, others)], [204, 404, 204]);
        let status =
            |link: &Value| guest(link).fetch(&format!("sessions/{}", link["session"].as_str().unwrap())).status;
        assert_eq!(links.each_ref().map(status), [401, 200, 401]);
    });
}
