//! Work that would hold up the other tasks.

use tokio::sync::oneshot;

use crate::error::{Error, Result};

/// Runs `work` on a thread of its own. Unlike Tokio's blocking pool, that does not keep the runtime
/// from shutting down if the work never ends, as a read of a named pipe may not.
pub async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = oneshot::channel();
    std::thread::Builder::new()
        .spawn(move || sender.send(work()).is_ok())
        .map_err(|cause| Error::new(format!("cannot start a thread: {cause}")).hint("try again"))?;
    receiver.await.map_err(|_| Error::new("a thread ended before its work was done"))?
}
