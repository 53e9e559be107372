//! The OpenAPI document has a snapshot, so that a change to the API shows in a diff. The web page's types are generated
//! from that snapshot.

use crate::harness::{Database, Server, path};

/// After an intended change, run this test with `UPDATE_EXPECT=1`, and then `scripts/lint-js`.
#[test]
fn the_served_document_equals_its_snapshot() {
    let database = Database::sqlite();
    let document = Server::start(&database, &[]).get("/api/openapi.json");
    expect_test::expect_file![path("docs/openapi.json")].assert_eq(&format!("{document:#}\n"));
}
