//! Error responses, in Airtable's shapes and words.

use serde_json::{Value as Json, json};

/// The result of handling a call: by default the body of a 200, or else any other response.
pub type Outcome<T = Json> = Result<T, Failure>;

#[derive(Debug)]
pub struct Failure {
    pub status: u16,
    pub body: Json,
}

impl Failure {
    pub fn new(status: u16, kind: &str, message: impl Into<String>) -> Self {
        Self { status, body: json!({ "error": { "type": kind, "message": message.into() } }) }
    }

    pub fn invalid(kind: &str, message: impl Into<String>) -> Self {
        Self::new(422, kind, message)
    }

    pub fn bad_request(what: &str) -> Self {
        Self::invalid(
            "INVALID_REQUEST_UNKNOWN",
            format!("Invalid request: {what}. Check your request data."),
        )
    }

    pub fn no_route() -> Self {
        Self { status: 404, body: json!({ "error": "NOT_FOUND" }) }
    }

    pub fn no_model() -> Self {
        let message = "Invalid permissions, or the requested model was not found.";
        Self::new(403, "INVALID_PERMISSIONS_OR_MODEL_NOT_FOUND", message)
    }

    pub fn unknown_field(name: &str) -> Self {
        Self::invalid("UNKNOWN_FIELD_NAME", format!("Unknown field name: \"{name}\""))
    }

    pub fn no_row(id: &str) -> Self {
        Self::invalid("ROW_DOES_NOT_EXIST", format!("Record ID {id} does not exist"))
    }

    /// Unlike every other error, a 429 has a list of errors in its body.
    pub fn too_many_calls(kind: &str, message: &str) -> Self {
        Self { status: 429, body: json!({ "errors": [{ "error": kind, "message": message }] }) }
    }
}

impl From<crate::error::Error> for Failure {
    fn from(error: crate::error::Error) -> Self {
        Self::new(500, "SERVER_ERROR", error.message)
    }
}
