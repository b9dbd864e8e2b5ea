//! What another task can ask of a running daemon. Pausing needs no command, since it goes through the journal.

use tokio::sync::{mpsc, oneshot};

use crate::error::{Error, Result};

pub(super) enum Command {
    RunNow { sync: String, accepted: oneshot::Sender<Result<()>> },
}

/// Sends commands to a [`Daemon`](super::Daemon). It can be cloned, and used from any task.
#[derive(Clone)]
pub struct DaemonHandle(pub(super) mpsc::UnboundedSender<Command>);

impl DaemonHandle {
    /// Asks for a pass of `sync`, whatever its schedule. The pass starts as soon as the sync's base is free, and
    /// its result is reported like any other. Returns once the daemon has accepted the request.
    pub async fn run_now(&self, sync: &str) -> Result<()> {
        let stopped = || Error::new("the scheduler has stopped").hint("start it again");
        let (accepted, response) = oneshot::channel();
        self.0.send(Command::RunNow { sync: sync.to_owned(), accepted }).map_err(|_| stopped())?;
        response.await.map_err(|_| stopped())?
    }
}
