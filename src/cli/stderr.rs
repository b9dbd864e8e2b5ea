//! Messages for the user, which go to stderr so that stdout has only the command's result.

use std::io::Write;

/// Prints one message. A failure is ignored, because if stderr is closed there is nowhere to report it.
pub fn tell(message: &str) {
    let _ = writeln!(anstream::stderr(), "{message}");
}
