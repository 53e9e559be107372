//! One span "request" with three spans "query{table=…}" inside it, an event in each, and one plot point.

use tracing_subscriber::layer::SubscriberExt;
use tracing_tracy::TracyLayer;
use tracing_tracy::client::plot;

fn main() {
    let subscriber = tracing_subscriber::registry().with(TracyLayer::default());
    tracing::subscriber::set_global_default(subscriber).expect("it is the first subscriber");

    let _request = tracing::info_span!("request").entered();
    for table in ["users", "users", "orders"] {
        let _query = tracing::info_span!("query", table).entered();
        tracing::info!("reading {table}");
    }
    plot!("rows", 3.0);
}
