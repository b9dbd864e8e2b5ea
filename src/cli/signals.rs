//! Ctrl-C and SIGTERM. While a plan is being applied, the first signal stops further writes from being
//! sent. A second signal, or a signal at any other time, ends the process at once, as a crash would.

use std::sync::{Mutex, PoisonError};

use tokio::sync::oneshot;

use super::output::Output;
use super::stderr::tell;
use crate::connectors::kill_all_commands;

const SIGINT: i32 = 2;
const PARTLY_APPLIED: i32 = 4;

/// Wakes the task that is waiting in [`interrupted`], if there is one.
static LISTENER: Mutex<Option<oneshot::Sender<()>>> = Mutex::new(None);

/// Takes over both signals for the rest of the process. If that fails, they keep their default of ending it.
pub fn handle() {
    let Ok(mut signals) = Signals::new() else { return };
    tokio::spawn(async move {
        // Shells report a process that a signal has ended as 128 plus the signal's number.
        let mut code = 128 + signals.next().await;
        let listener = LISTENER.lock().unwrap_or_else(PoisonError::into_inner).take();
        if listener.is_some_and(|listener| listener.send(()).is_ok()) {
            signals.next().await;
            code = PARTLY_APPLIED;
        }
        kill_all_commands();
        std::process::exit(code);
    });
}

/// Completes when the first signal arrives.
pub async fn interrupted(output: &Output) {
    let (sender, receiver) = oneshot::channel();
    *LISTENER.lock().unwrap_or_else(PoisonError::into_inner) = Some(sender);
    if receiver.await.is_err() {
        return std::future::pending().await;
    }
    output.progress.clear();
    tell(
        "Stopping: waiting for the calls in flight. Interrupt again to leave them to the next run.",
    );
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn new() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    /// The number of the next signal.
    async fn next(&mut self) -> i32 {
        const SIGTERM: i32 = 15;
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => SIGINT,
            _ = terminate.recv() => SIGTERM,
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> std::io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) -> i32 {
        self.0.recv().await;
        SIGINT
    }
}
