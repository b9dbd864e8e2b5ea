//! The checks that a call passes before it reaches the base: the rate limit and injected faults.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::Options;
use super::failure::{Failure, Outcome};
use super::request::Request;

/// A call that has arrived.
#[derive(Debug, Clone, Serialize)]
pub struct Call {
    pub operation: Operation,
    /// The HTTP status of the response, or 0 until there is a response.
    pub status: u16,
    /// The combined size of the URL, the request's body and the response's body.
    pub bytes: usize,
    /// Kept for the first thousand calls only, so that a long run does not fill the memory.
    #[serde(skip)]
    pub body: Json,
}

/// The kind of a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Schema,
    /// Creating or changing a table, a field or a dataset.
    Define,
    Read,
    Create,
    Update,
    Delete,
    Upload,
    Comment,
    ReadComments,
    /// Listing webhooks, or their payloads.
    ReadFeed,
    /// Creating or deleting a webhook.
    Webhook,
}

/// A user's permission level in a base.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Read,
    Comment,
    Edit,
    Create,
}

impl Operation {
    /// The lowest role that may do this.
    pub(super) fn role(self) -> Role {
        match self {
            Self::Schema | Self::Read | Self::ReadComments | Self::ReadFeed => Role::Read,
            Self::Comment => Role::Comment,
            Self::Create | Self::Update | Self::Delete | Self::Upload => Role::Edit,
            Self::Define | Self::Webhook => Role::Create,
        }
    }
    /// The scope that an Airtable token needs for this operation.
    pub(super) fn scope(self) -> &'static str {
        match self {
            Self::Schema => "schema.bases:read",
            Self::Define => "schema.bases:write",
            Self::Read => "data.records:read",
            Self::Create | Self::Update | Self::Delete | Self::Upload => "data.records:write",
            Self::Comment => "data.recordComments:write",
            Self::ReadComments => "data.recordComments:read",
            Self::ReadFeed | Self::Webhook => "webhook:manage",
        }
    }

    pub fn writes(self) -> bool {
        !matches!(
            self,
            Self::Schema | Self::Read | Self::ReadComments | Self::ReadFeed | Self::Webhook
        )
    }
}

/// A fault to inject into calls of one kind.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    pub on: Operation,
    /// How many such calls are let through before the fault begins.
    #[serde(default)]
    pub skip: usize,
    /// How many calls the fault affects.
    pub times: usize,
    pub effect: Effect,
}

/// What a fault does to a call.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    RateLimited,
    QuotaSpent,
    OffsetExpired,
    /// The call fails with this status and type of error, and no work is done.
    Refuse(u16, String),
    /// The work is done, and then the call fails with this status.
    FailAfter(u16),
    /// The call fails with a 504 at once, and the work is done on [`super::Sandbox::release`].
    Hold,
    /// The work is done, and the connection then breaks.
    HangUp,
    /// The response is a 200 that says that only a part of the work was done. Socrata skips the last row.
    Partial,
    /// The work is done, and the response is Socrata's 202.
    Accepted,
    /// The work is done, and the response is Socrata's error "Row data was saved".
    Saved,
    /// The work and the response are this many milliseconds late, even if the caller has gone.
    Delay(u64),
}

#[derive(Default)]
pub struct Gate {
    pub calls: Vec<Call>,
    pub faults: Vec<Fault>,
    /// The requests that [`Effect::Hold`] has held back.
    pub held: Vec<Request>,
    arrivals: VecDeque<Instant>,
    locked_until: Option<Instant>,
}

impl Gate {
    /// Logs the call and returns its index in the log.
    pub fn log(&mut self, operation: Operation, body: Option<&Json>, bytes: usize) -> usize {
        let body =
            if self.calls.len() < 1000 { body.cloned().unwrap_or_default() } else { Json::Null };
        self.calls.push(Call { operation, status: 0, bytes, body });
        self.calls.len() - 1
    }

    /// Refuses the call or lets it in. A call that is let in may come with an effect, which the caller
    /// has to apply. The rate limit is enforced only if `limits` is given.
    pub fn admit(
        &mut self,
        operation: Operation,
        limits: Option<&Options>,
    ) -> Outcome<Option<Effect>> {
        let effect = if limits.is_some_and(|limits| self.is_too_fast(limits)) {
            Some(Effect::RateLimited)
        } else {
            self.next_effect(operation)
        };
        Err(match effect {
            Some(Effect::RateLimited) => Failure::too_many_calls(
                "RATE_LIMIT_REACHED",
                "Rate limit exceeded. Please try again later",
            ),
            Some(Effect::QuotaSpent) => Failure::too_many_calls(
                "PUBLIC_API_BILLING_LIMIT_EXCEEDED",
                "API billing plan limit exceeded.",
            ),
            Some(Effect::OffsetExpired) => Failure {
                status: 422,
                body: json!({ "error": { "type": "LIST_RECORDS_ITERATOR_NOT_AVAILABLE" } }),
            },
            Some(Effect::Refuse(status, kind)) => Failure::new(status, &kind, "An injected fault"),
            later => return Ok(later),
        })
    }

    /// A call during the lockout restarts the lockout, which is the worst that Airtable may do.
    fn is_too_fast(&mut self, options: &Options) -> bool {
        let Some(limit) = options.rate_limit else { return false };
        let now = Instant::now();
        self.arrivals.retain(|arrival| now - *arrival < Duration::from_secs(1));
        let is_too_fast =
            self.arrivals.len() >= limit || self.locked_until.is_some_and(|until| now < until);
        if is_too_fast {
            self.locked_until = Some(now + options.lockout);
            self.arrivals.clear();
        } else {
            self.arrivals.push_back(now);
        }
        is_too_fast
    }

    fn next_effect(&mut self, operation: Operation) -> Option<Effect> {
        let fault =
            self.faults.iter_mut().find(|fault| fault.on == operation && fault.times > 0)?;
        if fault.skip > 0 {
            fault.skip -= 1;
            return None;
        }
        fault.times -= 1;
        Some(fault.effect.clone())
    }
}
