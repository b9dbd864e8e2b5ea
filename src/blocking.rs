//! Work that would hold up the other tasks.

use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

use crate::error::{Error, Result};

/// Runs `work` on a thread of its own. Unlike Tokio's blocking pool, that does not keep the runtime
/// from shutting down if the work never ends, as a read of a named pipe may not.
pub async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = oneshot::channel();
    // Boxed, so that the code that starts a thread is compiled only once.
    let work: Box<dyn FnOnce() + Send> = Box::new(move || drop(sender.send(work())));
    std::thread::Builder::new()
        .spawn(work)
        .map_err(|cause| Error::new(format!("cannot start a thread: {cause}")).hint("try again"))?;
    receiver.await.map_err(|_| ended_early())?
}

/// Runs `work`, which mixes calls with blocking steps such as SQLite commits and planning, on a thread of
/// Tokio's blocking pool, so that it never holds up other tasks. Dropping the future drops `work`.
///
/// A current-thread runtime is chosen to keep work on one thread, so there it runs in place.
pub async fn run_off_workers<T: Send + 'static>(work: BoxFuture<'static, Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Handle::current();
    if runtime.runtime_flavor() == tokio::runtime::RuntimeFlavor::CurrentThread {
        return work.await;
    }
    let (mut sender, receiver) = oneshot::channel();
    let until_dropped: BoxFuture<'static, ()> = Box::pin(async move {
        let result = tokio::select! {
            biased;
            () = sender.closed() => return,
            result = work => result,
        };
        // The caller may have gone just now.
        _ = sender.send(result);
    });
    spawn_off_workers(runtime, until_dropped);
    receiver.await.map_err(|_| ended_early())?
}

fn spawn_off_workers(runtime: tokio::runtime::Handle, work: BoxFuture<'static, ()>) {
    tokio::task::spawn_blocking(move || runtime.block_on(work));
}

fn ended_early() -> Error {
    Error::new("a thread ended before its work was done")
}
