//! Sends what earlier commands left in the spool.

use std::io;
use std::path::Path;
use std::time::Duration;

use tracedock_model::Project;

use super::Delivery;
use super::destination::Route;
use super::outbox::Outbox;
use super::report::Report;
use super::retry::retry;
use super::spool::Spool;
use crate::Error;

/// What became of one command's folder in the spool.
pub enum Flushed {
    Tried(Report),
    /// It was left alone, because it is meant for the server with this URL.
    ForOtherServer(String),
}

/// Goes through the folders of the commands that have ended, oldest first, and tells `on_folder` of each.
///
/// Each goes to its own project. `fallback` is for those that have none, or one that their own token is refused.
pub fn flush<E: From<Error>>(
    delivery: &Delivery,
    any_server: bool,
    fallback: Option<&Project>,
    mut on_folder: impl FnMut(&Path, Flushed) -> Result<(), E>,
) -> Result<(), E> {
    let Delivery { client, spool_root, .. } = delivery;
    let unreadable =
        |error: io::Error| Error::Invalid(format!("cannot read the spool {}: {error}", spool_root.display()));
    let mut max_wait = delivery.max_wait;
    for folder in Spool::folders(spool_root).map_err(unreadable)? {
        let Some(spool) = Spool::claim(folder.clone()).map_err(unreadable)? else { continue };
        let requests = spool.names().map_err(unreadable)?;
        if requests.is_empty() {
            spool.discard();
            continue;
        }
        if spool.url != client.url() && !any_server {
            on_folder(&folder, Flushed::ForOtherServer(spool.url))?;
            continue;
        }
        let report = match retry(max_wait, || Route::find(delivery, spool.destination.as_ref(), fallback)) {
            Ok(route) => Outbox::resume(route, spool, requests).close(max_wait, |_| false),
            Err(error) => Report {
                held_up_by: Some(error.to_string()),
                is_server_away: error.is_transient(),
                ..Report::default()
            },
        };
        if report.is_server_away {
            // A server that is down is not waited for again for each of the other folders.
            max_wait = Duration::ZERO;
        }
        on_folder(&folder, Flushed::Tried(report))?;
    }
    Ok(())
}
