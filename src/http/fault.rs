//! A call that failed.

use crate::error::Error;

/// `cause` is what the client branches on, in the terms of its own service. `error` is what a person reads.
#[derive(Debug)]
pub struct Fault<Cause> {
    pub cause: Cause,
    pub error: Error,
}
