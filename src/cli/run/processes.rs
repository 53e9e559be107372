//! Finds the Tracy programs among a process's descendants, through Linux's `/proc`. Elsewhere it finds none.
//!
//! Processes come and go while they are looked at, so whatever cannot be read is taken to be gone.

use std::fs;
use std::ops::RangeInclusive;
use std::path::PathBuf;

/// Every release gives its network thread this name.
const TRACY_THREAD: &str = "Tracy Profiler";
/// Without `TRACY_PORT` a client takes the first of these that is free.
const DEFAULT_PORTS: RangeInclusive<u16> = 8086..=8105;

/// The ids of those that have Tracy's thread. What an inner `tracedock run` starts is left to it.
pub fn tracy_programs(root: u32) -> Vec<u32> {
    let (mut found, mut unvisited, ours) = (Vec::new(), vec![root], name("self"));
    while let Some(pid) = unvisited.pop() {
        if name(pid) == ours {
            continue;
        }
        for task in entries(format!("/proc/{pid}/task")) {
            let read = |file| fs::read_to_string(task.join(file)).unwrap_or_default();
            unvisited.extend(read("children").split_whitespace().filter_map(|child| child.parse::<u32>().ok()));
            found.extend((read("comm").trim_end() == TRACY_THREAD).then_some(pid));
        }
    }
    found
}

pub fn name(pid: impl std::fmt::Display) -> String {
    fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default().trim_end().to_owned()
}

/// The port on which this very process listens for a profiler. None of its other ports is ever dialled.
pub fn tracy_port(pid: u32) -> Option<u16> {
    const LISTENING: &str = "0A";
    let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
    let chosen = environment.split(|byte| *byte == 0).find_map(|pair| pair.strip_prefix(b"TRACY_PORT="));
    let chosen: Option<u16> = chosen.and_then(|port| str::from_utf8(port).ok()?.parse().ok());
    let sockets: Vec<_> = entries(format!("/proc/{pid}/fd")).filter_map(|link| link.read_link().ok()).collect();
    let tables = ["tcp", "tcp6"].map(|table| fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default());
    tables.iter().flat_map(|table| table.lines()).find_map(|row| {
        let [_, address, _, LISTENING, _, _, _, _, _, inode, ..] = *row.split_whitespace().collect::<Vec<_>>() else {
            return None;
        };
        let port = u16::from_str_radix(address.rsplit(':').next()?, 16).ok()?;
        let is_tracy = chosen.map_or(DEFAULT_PORTS.contains(&port), |chosen| chosen == port);
        (is_tracy && sockets.contains(&format!("socket:[{inode}]").into())).then_some(port)
    })
}

fn entries(folder: String) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
