//! What `/metrics` reports. Every label's values come from a fixed set.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use tracedock_model::ScrapedProfile;

use crate::error::Code;

/// A metric with `N` labels.
type By<const N: usize, M> = Family<[(&'static str, String); N], M>;

pub struct Metrics {
    pub events: Counter,
    pub compacted_events: Counter,
    pub received_bytes: Counter,
    pub commit_seconds: Histogram,
    pub commit_queue_depth: Gauge,
    pub writers: Gauge,
    pub tracy_captures: Gauge,
    pub scrapes: By<2, Counter>,
    pub live_sessions: Gauge,
    pub stored_bytes: Gauge,
    pub database_up: Gauge,
    pub sessions_ended: By<1, Counter>,
    pub parts_deleted: By<1, Counter>,
    pub refusals: By<1, Counter>,
    pub rejections: Counter,
    pub requests: By<3, Counter>,
    pub request_seconds: By<1, Histogram>,
    registry: Registry,
}

impl Default for Metrics {
    fn default() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let seconds: fn() -> Histogram = || Histogram::new(exponential_buckets(0.001, 2.0, 15));
        let timings = By::new_with_constructor(seconds);
        let mut registry = Registry::with_prefix("tracedock");
        let r = &mut registry;
        let metrics = Self {
            events: add(r, "ingested_events", "Events taken in", Counter::default()),
            compacted_events: add(r, "compacted_events", "Events moved from batches into blocks", Counter::default()),
            received_bytes: add(r, "received_bytes", "Bytes of batches, pushes and uploads", Counter::default()),
            commit_seconds: add(r, "commit_duration_seconds", "Time that a group commit takes", seconds()),
            commit_queue_depth: add(r, "commit_queue_depth", "Changes that wait to be committed", Gauge::default()),
            writers: add(r, "writers", "Captures, uploads and compactions under way", Gauge::default()),
            tracy_captures: add(r, "tracy_captures", "Tracy programs that this server is capturing", Gauge::default()),
            scrapes: add(r, "scrapes", "Scrapes of Go services, by profile and result", By::default()),
            live_sessions: add(r, "live_sessions", "Live sessions in the database", Gauge::default()),
            stored_bytes: add(r, "stored_bytes", "Size of all sessions in the database", Gauge::default()),
            database_up: add(r, "database_up", "Whether the database answered this scrape", Gauge::default()),
            sessions_ended: add(r, "sessions_ended", "Sessions that ended, by state", By::default()),
            parts_deleted: add(r, "parts_deleted", "Parts of recordings that were deleted, by cause", By::default()),
            refusals: add(r, "refusals", "Requests answered with an error, by its code", By::default()),
            rejections: add(r, "rejections", "Uploads, batches and pushes refused in any part", Counter::default()),
            requests: add(r, "http_requests", "Requests, by method, route and status", By::default()),
            request_seconds: add(r, "http_request_duration_seconds", "Time to answer", timings),
            registry,
        };
        // These counters start at 0, because Prometheus sees no increase in a series whose first sample is already 1.
        for state in ["complete", "partial", "empty"] {
            drop(metrics.sessions_ended.get_or_create(&[("state", state.to_owned())]));
        }
        for cause in ["keep_seconds", "max_recording_size", "retention_size", "low_disk", "quota"] {
            drop(metrics.parts_deleted.get_or_create(&[("cause", cause.to_owned())]));
        }
        for profile in ScrapedProfile::ALL {
            metrics.scrapes_of(profile, "stored");
            metrics.scrapes_of(profile, "failed");
        }
        let refused =
            [Code::InvalidRequest, Code::Unauthorized, Code::LimitExceeded, Code::Unreadable, Code::QuotaOfBytes];
        let failed = [Code::Overloaded, Code::Internal, Code::DamagedData, Code::Unavailable, Code::StorageFull];
        for code in refused.into_iter().chain(failed) {
            drop(metrics.refusals.get_or_create(&[("code", code.describe().0.to_owned())]));
        }
        metrics
    }
}

impl Metrics {
    pub fn scrapes_of(&self, profile: ScrapedProfile, result: &'static str) -> Counter {
        self.scrapes.get_or_create(&[("profile", profile.name().to_owned()), ("result", result.to_owned())]).clone()
    }

    /// Returns all metrics in Prometheus's text format, which every scraper reads.
    pub fn render(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::prometheus_text::encode(&mut text, &self.registry)
            .expect("a string takes any text");
        text
    }
}
