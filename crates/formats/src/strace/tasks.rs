//! Which task a line belongs to, which process that task is in, and which call it is in.

use std::collections::BTreeMap;

use foldhash::HashMap;
use tracedock_model::{Attributes, SiteId, Span, Track, TrackId};

use crate::Recorder;

/// Stands for the id of a task whose lines have had none so far.
const UNNAMED: i64 = -1;
/// A line with no id is matched against this many tasks, so that the time to read a log stays linear.
const MAX_TASKS_SEARCHED: usize = 1024;

/// A call that has started.
pub struct Call {
    pub name: String,
    pub args: String,
    pub track: TrackId,
    pub site: SiteId,
    pub start_ns: Option<i64>,
}

impl Call {
    pub fn open_span(&self) -> Span {
        let args = self.args.trim_end_matches([',', ' ']);
        let span = Span { depth: Some(0), ..Span::open(self.track, self.site, self.start_ns) };
        span.with_attributes(Attributes::new().with("args", args))
    }
}

#[derive(Clone, Default)]
struct Process {
    name: String,
    pid: Option<i64>,
}

pub struct Task {
    pub track: TrackId,
    /// The call that the task left `<unfinished ...>`.
    pub unfinished: Option<Call>,
    /// The task has called `exit`. With `-qq` no line follows to say that it is gone.
    pub is_exiting: bool,
    tid: Option<i64>,
    command: Option<String>,
    process: Process,
}

pub struct Tasks {
    recorder: Recorder,
    live: BTreeMap<i64, Task>,
    /// The tasks that a `clone` or a notice has named, and that have no line yet.
    children: HashMap<i64, Process>,
    /// The task that lines without an id belong to, until a line has an id. The name of a file of `-ff` gives it.
    pub default_key: Option<i64>,
    /// The task that began with a line without an id, until a line gives it one.
    first: Option<i64>,
    /// The id that the first task turned out to have, which is the pid of the threads that it started before then.
    first_pid: Option<i64>,
}

impl Tasks {
    pub fn new(recorder: &Recorder) -> Self {
        Self {
            recorder: recorder.clone(),
            live: BTreeMap::new(),
            children: HashMap::default(),
            default_key: None,
            first: None,
            first_pid: None,
        }
    }

    /// Finds or adds the task of a line, and gives its key. `resumed` names the call that the line goes on with.
    ///
    /// On standard error, lines have an id only while several tasks are traced.
    pub fn resolve(&mut self, id: Option<i64>, resumed: Option<&str>) -> i64 {
        let is_resumed_by = |task: &Task| task.unfinished.as_ref().map(|call| &*call.name) == resumed;
        let key = id.or(self.default_key).unwrap_or_else(|| {
            let tasks = self.live.iter().take(MAX_TASKS_SEARCHED);
            let likeliest = tasks.min_by_key(|(_, task)| (!is_resumed_by(task), task.is_exiting));
            likeliest.map_or(UNNAMED, |(key, _)| *key)
        });
        self.default_key = id.is_none().then_some(key);
        self.first = self.first.filter(|first| id != Some(*first));
        if self.live.contains_key(&key) {
            return key;
        }
        let tid = (key != UNNAMED).then_some(key);
        let is_first_task = |task: &Task| task.tid == tid || (!self.children.contains_key(&key) && is_resumed_by(task));
        let first = self.first.take_if(|first| self.live.get(first).is_some_and(is_first_task));
        let task = first.and_then(|first| self.live.remove(&first)).unwrap_or_else(|| {
            self.recorder.retain(size_of::<Task>());
            let process = self.children.remove(&key).unwrap_or_default();
            let track = self.recorder.new_track();
            Task { track, unfinished: None, is_exiting: false, tid, command: None, process }
        });
        self.live.insert(key, task);
        if id.is_none() {
            self.first = Some(key);
        }
        self.update(key, |task| {
            task.tid = tid;
            task.process.pid = task.process.pid.filter(|_| first.is_none()).or(Some(key));
        });
        if first.is_some() {
            self.name_first_process(key);
        }
        key
    }

    pub fn get(&mut self, key: i64) -> Option<&mut Task> {
        self.live.get_mut(&key)
    }

    pub fn count(&self) -> usize {
        self.live.len()
    }

    pub fn unfinished_calls(&self) -> impl Iterator<Item = &Call> {
        self.live.values().filter_map(|task| task.unfinished.as_ref())
    }

    /// Notes that strace began to follow a task.
    pub fn attach(&mut self, id: i64) {
        if self.live.is_empty() && self.default_key.is_none() {
            self.default_key = Some(id);
        } else if !self.live.contains_key(&id) && !self.children.contains_key(&id) {
            self.expect_child(id, Process::default());
        }
    }

    pub fn remove(&mut self, key: i64) -> Option<Task> {
        self.default_key = None;
        self.live.remove(&key).inspect(|_| self.recorder.release(size_of::<Task>()))
    }

    pub fn remove_all(&mut self) -> Vec<Task> {
        let keys: Vec<_> = self.live.keys().copied().collect();
        keys.into_iter().filter_map(|key| self.remove(key)).collect()
    }

    /// Names a task as `-Y` does.
    pub fn set_command(&mut self, key: i64, command: &str) {
        if self.live.get(&key).is_some_and(|task| task.command.as_deref() != Some(command)) {
            self.update(key, |task| task.command = Some(command.to_owned()));
        }
    }

    /// Learns ids, parentage and names from a call that succeeded.
    pub fn note_result(&mut self, key: i64, call: &Call, value: i64) {
        let Some(task) = self.live.get(&key) else { return };
        match &*call.name {
            "clone" | "clone3" | "fork" | "vfork" if value > 0 => {
                let pid = if call.args.contains("CLONE_THREAD") { task.process.pid } else { Some(value) };
                let name = task.process.name.clone();
                if !self.live.contains_key(&value) {
                    return self.expect_child(value, Process { name, pid });
                }
                // The child ran before its parent's call returned, and may have a program of its own by now.
                self.update(value, |child| {
                    child.process.pid = pid;
                    if child.process.name.is_empty() {
                        child.process.name = name;
                    }
                });
            }
            "execve" | "execveat" => {
                let program = call.args.split('"').nth(1).and_then(|path| path.rsplit('/').next());
                self.update(key, |task| task.process.name = program.unwrap_or_default().to_owned());
            }
            "set_tid_address" | "gettid" if task.tid.is_none() => {
                self.update(key, |task| task.tid = Some(value));
                self.name_first_process(value);
            }
            _ => {}
        }
    }

    fn name_first_process(&mut self, pid: i64) {
        if self.first_pid.replace(pid).is_none() {
            let keys: Vec<_> = self.live.keys().copied().collect();
            keys.into_iter().for_each(|key| self.update(key, |_| {}));
        }
    }

    fn expect_child(&mut self, id: i64, process: Process) {
        self.recorder.retain(size_of::<Process>() + process.name.len());
        self.children.insert(id, process);
    }

    /// Changes a task and describes its track again.
    fn update(&mut self, key: i64, change: impl FnOnce(&mut Task)) {
        let Some(task) = self.live.get_mut(&key) else { return };
        change(task);
        let Process { name: process, pid } = task.process.clone();
        let pid = if pid == Some(UNNAMED) { self.first_pid } else { pid };
        let label = task.command.as_deref().unwrap_or(if process.is_empty() { "task" } else { &process });
        let name = task.tid.map_or_else(|| label.to_owned(), |tid| format!("{label} {tid}"));
        self.recorder.define_track(task.track, Track { name, process, pid, tid: task.tid, ..Track::default() });
    }
}

/// The id in the name that `-ff -o NAME` gives a file, `NAME.1234`, also if it was compressed afterwards.
pub fn task_of_file(name: &str) -> Option<i64> {
    let name = name.trim_end_matches(".gz").trim_end_matches(".zst");
    name.rsplit_once('.')?.1.parse::<u32>().ok().map(i64::from)
}
