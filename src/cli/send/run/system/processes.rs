//! Processes and threads, as Linux's `/proc` shows them.
//!
//! They come and go while they are looked at, so whatever cannot be read is taken to be gone.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::Duration;

use rustix::process::Signal;

use super::network::Network;

/// The process name of a supervisor. Linux allows at most 15 bytes.
const SUPERVISOR_NAME: &str = "tracedock-super";

/// Threads sort oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Thread {
    /// In clock ticks since boot. With it, a thread is not mistaken for a later one of the same number.
    started_at: u64,
    /// In `/proc` this number can stand for `pid`, whose entry shows little once the main thread has ended.
    pub tid: u32,
    pub pid: u32,
}

impl Thread {
    /// Gives the thread with its state's letter.
    fn read(pid: u32, tid: u32) -> Option<(Self, char)> {
        let stat = read(pid, &format!("task/{tid}/stat"));
        // The name comes before these fields, and may hold spaces and brackets.
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        let state = fields.next()?.chars().next()?;
        Some((Self { started_at: fields.nth(18)?.parse().ok()?, tid, pid }, state))
    }

    pub fn is_alive(self) -> bool {
        Self::read(self.pid, self.tid).is_some_and(|(now, state)| now == self && !matches!(state, 'Z' | 'X'))
    }

    /// Whether a signal or a debugger has stopped the thread.
    pub fn is_stopped(self) -> bool {
        Self::read(self.pid, self.tid).is_some_and(|(_, state)| matches!(state, 'T' | 't'))
    }

    /// Whether another thread waits for this one to end.
    ///
    /// `pthread_join` waits on a futex that holds the thread's number, and that is the call's third argument.
    pub fn is_being_joined(self) -> bool {
        let Some(number) = self.status_field("NSpid") else { return false };
        let number = format!("{number:#x}");
        thread_ids(self.pid)
            .any(|tid| read(self.pid, &format!("task/{tid}/syscall")).split(' ').nth(3) == Some(&number))
    }

    /// How often it has gone to sleep.
    pub fn sleeps(self) -> Option<u32> {
        self.status_field("voluntary_ctxt_switches")
    }

    fn status_field(self, field: &str) -> Option<u32> {
        last_number(&read(self.pid, &format!("task/{}/status", self.tid)), field)
    }
}

/// A device and an inode.
pub type FileId = (u64, u64);

pub fn can_list_children() -> bool {
    let is_our_namespace = |own: &Path| own.as_os_str() == std::process::id().to_string().as_str();
    Path::new("/proc/thread-self/children").exists()
        && fs::read_link("/proc/self").is_ok_and(|own| is_our_namespace(&own))
}

/// Renames this process, so that an outer `tracedock run` leaves its descendants alone.
pub fn mark_as_supervisor() {
    // Without `/proc` no other run can find them either.
    fs::write("/proc/self/comm", SUPERVISOR_NAME).ok();
}

pub fn is_supervisor(pid: u32) -> bool {
    name(pid) == SUPERVISOR_NAME
}

/// Every process below `root`, but for those that another supervisor looks after.
pub fn descendants(root: u32) -> Vec<u32> {
    let mut found = Vec::new();
    let mut unvisited = children(root);
    while let Some(pid) = unvisited.pop() {
        if !is_supervisor(pid) {
            found.push(pid);
            unvisited.extend(children(pid));
        }
    }
    found
}

fn children(pid: u32) -> Vec<u32> {
    let lists: String = thread_ids(pid).map(|tid| read(pid, &format!("task/{tid}/children"))).collect();
    lists.split_whitespace().filter_map(|child| child.parse().ok()).collect()
}

/// The threads with this name. The main thread is left out, since a child inherits the name of the forking thread.
pub fn threads_named(pid: u32, name: &str) -> impl Iterator<Item = Thread> {
    let has_name = move |tid: &u32| *tid != pid && read(pid, &format!("task/{tid}/comm")).trim_end() == name;
    thread_ids(pid).filter(has_name).filter_map(move |tid| Thread::read(pid, tid)).map(|(thread, _)| thread)
}

/// The number that the newest process or thread got. While it stays the same, nothing has started.
pub fn newest_pid() -> Option<u32> {
    fs::read_to_string("/proc/loadavg").ok()?.split_whitespace().last()?.parse().ok()
}

pub fn name(pid: u32) -> String {
    read(pid, "comm").trim_end().to_owned()
}

pub fn exists(pid: u32) -> bool {
    Path::new(&format!("/proc/{pid}")).exists()
}

/// The numbers of a process and its parent. `id` is that of the process or of one of its threads.
pub fn process_and_parent(id: u32) -> Option<(u32, u32)> {
    let status = read(id, "status");
    Some((last_number(&status, "Tgid")?, last_number(&status, "PPid")?))
}

pub fn open_executable(pid: u32) -> Option<(FileId, File)> {
    let file = File::open(format!("/proc/{pid}/exe")).ok()?;
    let metadata = file.metadata().ok()?;
    Some(((metadata.dev(), metadata.ino()), file))
}

/// Whether the process has mapped a file with this in its name, in any letter case.
pub fn has_library(pid: u32, name: &str) -> bool {
    let maps = read(pid, "maps").to_lowercase();
    maps.lines().filter_map(|line| line.rsplit_once('/')).any(|(_, file)| file.contains(name))
}

/// Whether a thread is in a sleep of exactly this length. Only x86-64 is recognised.
pub fn has_thread_sleeping_for(pid: u32, time: Duration) -> bool {
    let requested = |tid| {
        let call = read(pid, &format!("task/{tid}/syscall"));
        // These are `nanosleep` and `clock_nanosleep`, with the address of a `timespec`.
        let (["35", address, ..] | ["230", _, _, address, ..]) = *call.split(' ').collect::<Vec<_>>() else {
            return None;
        };
        let address = u64::from_str_radix(address.strip_prefix("0x")?, 16).ok()?;
        let mut timespec = [[0; 8]; 2];
        File::open(format!("/proc/{pid}/mem")).ok()?.read_exact_at(timespec.as_flattened_mut(), address).ok()?;
        Some(timespec.map(u64::from_ne_bytes))
    };
    let expected = [time.as_secs(), time.subsec_nanos().into()];
    cfg!(target_arch = "x86_64") && thread_ids(pid).any(|tid| requested(tid) == Some(expected))
}

/// Whether this process started with the signal ignored, as under `nohup`. It is true where that is not known.
pub fn may_ignore(signal: Signal) -> bool {
    let status = read(std::process::id(), "status");
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_none_or(|mask| mask & (1 << (signal.as_raw() - 1)) != 0)
}

/// The number that a process has in its own PID namespace.
pub fn inner_pid(pid: u32) -> u32 {
    last_number(&read(pid, "status"), "NSpid").unwrap_or(pid)
}

/// The user that owns the sockets which the process makes.
pub fn uid(pid: u32) -> Option<u32> {
    last_number(&read(pid, "status"), "Uid")
}

/// A variable as it was when the process started its program.
pub fn variable(pid: u32, name: &str) -> Option<String> {
    let environment = read(pid, "environ");
    environment.split('\0').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')).map(str::to_owned)
}

/// The inodes of a process's sockets. A process with more privileges than ours does not show them.
pub fn sockets(pid: u32) -> io::Result<HashSet<u32>> {
    // This link needs the same permission as those in `fd`, so it reports a refusal that the loop below would skip.
    fs::read_link(format!("/proc/{pid}/ns/net"))?;
    let targets = fs::read_dir(format!("/proc/{pid}/fd"))?.flatten().filter_map(|link| link.path().read_link().ok());
    let inode = |target: &Path| target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok();
    Ok(targets.filter_map(|target| inode(&target)).collect())
}

/// The network namespace of a process. One that does not show its namespace is taken to be in ours.
pub fn network(pid: u32) -> Network {
    match (fs::read_link("/proc/self/ns/net"), fs::read_link(format!("/proc/{pid}/ns/net"))) {
        (Ok(ours), Ok(theirs)) if ours != theirs => Network::Of(pid),
        _ => Network::Ours,
    }
}

/// The file descriptors of this process.
pub fn open_files() -> Vec<u32> {
    let mut listed: Vec<_> = numbers_in("/proc/self/fd".to_owned()).collect();
    // The list includes the descriptor that read the folder, which is closed by now.
    listed.retain(|file| fs::symlink_metadata(format!("/proc/self/fd/{file}")).is_ok());
    listed
}

pub fn thread_ids(pid: u32) -> impl Iterator<Item = u32> {
    numbers_in(format!("/proc/{pid}/task"))
}

fn numbers_in(folder: String) -> impl Iterator<Item = u32> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The last number on a line of a `status` file.
fn last_number(status: &str, field: &str) -> Option<u32> {
    status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?.split_whitespace().last()?.parse().ok()
}

fn read(pid: u32, file: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default()).into_owned()
}
