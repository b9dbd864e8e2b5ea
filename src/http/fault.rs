//! A call that failed.

use crate::error::Error;

/// A failed call. The client branches on `cause`, whose type is specific to its service. The user sees `error`.
#[derive(Debug)]
pub struct Fault<Cause> {
    pub cause: Cause,
    pub error: Error,
}
