//! The tasks that the threads of one scan share. A task may lead to more.

use parking_lot::{Condvar, Mutex};

pub struct Queue<T> {
    state: Mutex<State<T>>,
    changed: Condvar,
}

struct State<T> {
    /// The newest is taken first, so that a session is finished before the next is opened.
    tasks: Vec<T>,
    /// How many of the running tasks may lead to more.
    sources: usize,
}

/// Counts a running task among the sources until it ends, also if it panics.
struct Running<'a, T>(&'a Queue<T>);

impl<T> Drop for Running<'_, T> {
    fn drop(&mut self) {
        self.0.state.lock().sources -= 1;
        self.0.changed.notify_all();
    }
}

impl<T> Queue<T> {
    pub fn new(first: T) -> Self {
        Self { state: Mutex::new(State { tasks: vec![first], sources: 0 }), changed: Condvar::new() }
    }

    /// Runs tasks until there can be no more, or one fails. `run` returns the tasks that follow, with the first last.
    pub fn work<E>(&self, leads_to_more: fn(&T) -> bool, mut run: impl FnMut(T) -> Result<Vec<T>, E>) -> Result<(), E> {
        loop {
            let mut state = self.state.lock();
            self.changed.wait_while(&mut state, |state| state.tasks.is_empty() && state.sources > 0);
            let Some(task) = state.tasks.pop() else { return Ok(()) };
            let is_source = leads_to_more(&task);
            state.sources += usize::from(is_source);
            drop(state);

            let _running = is_source.then(|| Running(self));
            let following = run(task)?;
            self.state.lock().tasks.extend(following);
        }
    }
}
