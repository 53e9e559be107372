//! The threads of one statement.

use std::io;

use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

/// Planning recurses as deep as a statement is nested, in code that is built without optimisation.
const STACK_BYTES: usize = 32 << 20;
/// Each partition of each scan has a blocking thread, and one that waited for a thread could hold up the others.
const MAX_BLOCKING_THREADS: usize = 8192;

/// An [`crate::Answer`] must be started and read on these. A join can keep its thread for minutes, so statements share
/// none with each other or with the server. Dropping this ends their tasks.
pub struct Threads {
    /// `None` only while it is dropped.
    runtime: Option<Runtime>,
}

impl Threads {
    /// `on_start` may lower the priority of the thread that calls it.
    pub fn start(on_start: fn()) -> io::Result<Self> {
        let runtime = Builder::new_multi_thread()
            .thread_name("sql")
            .thread_stack_size(STACK_BYTES)
            .max_blocking_threads(MAX_BLOCKING_THREADS)
            .on_thread_start(on_start)
            .build()?;
        Ok(Self { runtime: Some(runtime) })
    }

    pub fn spawn<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.runtime.as_ref().expect("it is taken only by drop").spawn(task)
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        // A runtime's own drop blocks, which is not allowed within another runtime.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
