//! Ends a command together with every process that it has started.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::process::{Child, Command};

/// The groups whose commands are running, by their leaders' process ids.
static RUNNING: Mutex<Vec<u32>> = Mutex::new(Vec::new());

/// Kills the group when it is dropped, unless it was [released](Self::release).
pub struct ProcessGroup(Option<u32>);

impl ProcessGroup {
    pub fn spawn(command: &mut Command) -> std::io::Result<(Child, Self)> {
        #[cfg(unix)]
        command.process_group(0);
        let mut running = running();
        let child = command.kill_on_drop(true).spawn()?;
        running.extend(child.id());
        let group = Self(child.id());
        Ok((child, group))
    }

    /// Call this when the command has ended by itself. Any process that it left in the background
    /// keeps running.
    pub fn release(mut self) {
        let leader = self.0.take();
        running().retain(|other| Some(*other) != leader);
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            kill(leader);
            running().retain(|other| *other != leader);
        }
    }
}

/// Kills every running command. Call this before an exit that runs no destructors. Each command
/// has its own process group, so the terminal's Ctrl-C does not reach it.
pub fn kill_all_commands() {
    for leader in running().drain(..) {
        kill(leader);
    }
}

fn running() -> MutexGuard<'static, Vec<u32>> {
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(unix)]
fn kill(leader: u32) {
    use rustix::process::{Pid, Signal, kill_process_group};
    if let Some(leader) = leader.try_into().ok().and_then(Pid::from_raw) {
        // This fails only if the group is gone already.
        _ = kill_process_group(leader, Signal::KILL);
    }
}

#[cfg(not(unix))]
fn kill(_leader: u32) {}
