//! Ctrl-C and SIGTERM while a plan is applied. At any other time they end the process, harmlessly.

use super::output::{Output, tell};

/// Ready at the first signal. A second one ends the process at once, as a crash would.
pub async fn interrupted(output: &Output) {
    signal().await;
    output.progress.clear();
    tell(
        "Stopping: waiting for the calls in flight. Interrupt again to leave them to the next run.",
    );
    tokio::spawn(async {
        signal().await;
        std::process::exit(4);
    });
}

/// Never ready if the handlers cannot be set, which leaves the default of ending the process.
async fn signal() {
    #[cfg(unix)]
    let terminated = async {
        use tokio::signal::unix::{SignalKind, signal};
        signal(SignalKind::terminate()).ok()?.recv().await
    };
    #[cfg(not(unix))]
    let terminated = std::future::ready(None);
    tokio::select! {
        Ok(()) = tokio::signal::ctrl_c() => {}
        Some(()) = terminated => {}
        else => std::future::pending().await,
    }
}
