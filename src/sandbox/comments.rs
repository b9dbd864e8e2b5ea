//! A record's comments.

use serde_json::{Value as Json, json};

use super::base::Base;
use super::failure::{Failure, Outcome};
use super::ids::random_id;
use super::request::Request;

/// Newest first. Unlike a list of records, the last page has a null offset.
pub fn list(base: &Base, table: usize, id: &str, request: &Request) -> Outcome {
    let comments = &base.tables[table].records.get(id).ok_or_else(Failure::no_model)?.comments;
    let number = |name| request.text(name).and_then(|text| text.parse::<usize>().ok());
    let skipped = number("offset").unwrap_or(0);
    let size = number("pageSize").unwrap_or(100).clamp(1, 100);
    let next = skipped.saturating_add(size);
    let offset = (next < comments.len()).then(|| next.to_string());
    Ok(
        json!({ "comments": comments.iter().rev().skip(skipped).take(size).collect::<Vec<_>>(), "offset": offset }),
    )
}

/// The author is the token's user, unless the body names an `author`. Only the sandbox allows that.
pub fn add(base: &mut Base, table: usize, id: &str, request: &Request) -> Outcome {
    let body = request.body()?;
    let text = body["text"]
        .as_str()
        .filter(|text| !text.is_empty())
        .ok_or_else(|| Failure::bad_request("a comment needs `text`"))?;
    let user =
        json!({ "id": "usrSandboxToken01", "email": "token@example.com", "name": "Sandbox token" });
    let mut comment = json!({
        "id": random_id("com"),
        "author": body.get("author").unwrap_or(&user),
        "text": text,
        "createdTime": format!("{:.3}", jiff::Timestamp::now()),
        "lastUpdatedTime": null,
    });
    let mentions =
        text.split("@[").skip(1).filter_map(|rest| rest.split_once(']')).map(|(user_id, _)| {
            let name = base
                .collaborators
                .iter()
                .find(|person| person["id"] == user_id)
                .map_or(&Json::Null, |person| &person["name"]);
            (user_id, json!({ "id": user_id, "type": "user", "displayName": name }))
        });
    let mentioned: Json = mentions.collect();
    if mentioned != json!({}) {
        comment["mentioned"] = mentioned;
    }
    base.tables[table]
        .records
        .get_mut(id)
        .ok_or_else(Failure::no_model)?
        .comments
        .push(comment.clone());
    base.dirty.insert((table, id.to_owned()));
    Ok(comment)
}
