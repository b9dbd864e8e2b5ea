//! Attachments, by URL and by upload.

use rowplan::sandbox::{Effect, Operation};
use serde_json::json;

use crate::support::{Env, field};

fn with_files() -> Env {
    let env = Env::with_fields(json!([field("Files", "multipleAttachments")]));
    env.configure("fields: {Files: {files_dir: files}}");
    std::fs::create_dir(env.path("files")).unwrap();
    for name in ["a", "b", "c"] {
        env.write(&format!("files/{name}.txt"), name.to_uppercase());
    }
    env
}

#[test]
fn after_a_change_the_cell_holds_exactly_the_wanted_files_and_only_new_ones_are_sent() {
    let env = with_files();
    env.apply("SKU,Files\nA1,a.txt; b.txt\n").exits(0).says("2 uploaded");
    env.apply("SKU,Files\nA1,b.txt; c.txt; https://example.com/d.png\n")
        .exits(0)
        .says("1 to update");
    assert_eq!(env.items("Files"), "b.txt=B+c.txt=C+d.png=https://example.com/d.png");
    assert_eq!(env.calls(Operation::Upload).len(), 3);
    env.assert_converged();
}

#[test]
fn a_file_whose_source_changes_under_the_same_name_and_size_is_replaced_and_can_come_back() {
    let env = with_files();
    env.apply("SKU,Files\nA1,a.txt\nB2,https://example.com/1/x.png\n").exits(0);
    let before = env.items("Files");
    env.write("files/a.txt", "Z");
    env.apply("SKU,Files\nA1,a.txt\nB2,https://example.com/2/x.png\n").exits(0);
    assert_eq!(env.items("Files"), "a.txt=Z; x.png=https://example.com/2/x.png");
    env.run("revert last --yes").exits(0);
    assert_eq!(env.items("Files"), before);
    env.run("plan").says("2 to update");
}

#[test]
fn with_no_journal_files_match_by_name_and_later_changes_are_still_seen() {
    let env = with_files();
    env.apply("SKU,Files\nA1,a.txt; logo.png (https://example.com/1)\n").exits(0);
    env.run_dry("--state fresh apply --yes").exits(0).says("No changes.");
    env.write("files/a.txt", "Z");
    env.run("--state fresh apply --yes").exits(0);
    assert_eq!(env.items("Files"), "a.txt=Z+logo.png=https://example.com/1");
}

#[test]
fn a_url_that_did_not_arrive_is_reported_and_sent_again_by_apply() {
    let env = with_files();
    env.apply("SKU,Files\nA1,https://example.com/404.png\n").exits(0);
    env.run("plan").says("1 to update").says("https://example.com/404.png could not be fetched");
}

#[test]
fn the_old_file_stays_when_the_new_url_is_dead_and_passes_report_it_without_writing() {
    let env = with_files();
    env.apply("SKU,Name,Files\nA1,,https://example.com/good.png\n").exits(0);
    env.write("items.csv", "SKU,Files\nA1,https://example.com/404.png?sig=9f8e7d6c\n");
    env.run("run")
        .exits(4)
        .says("https://example.com/404.png could not be fetched")
        .lacks("9f8e7d6c");
    env.run_dry("run")
        .exits(4)
        .says("https://example.com/404.png could not be fetched")
        .lacks("1 updated");

    let journal = rusqlite::Connection::open(env.path(".rowplan/journal.db")).unwrap();
    journal
        .execute("UPDATE fetches SET sent_at = strftime('%FT%TZ', sent_at, '-2 hours')", [])
        .unwrap();
    env.run("run").exits(4).says("it is sent again");
    assert_eq!(env.items("Files"), "good.png=https://example.com/good.png");

    env.write("items.csv", "SKU,Files\nA1,https://example.com/better.png\n");
    env.run("run").exits(0);
    assert_eq!(env.items("Files"), "better.png=https://example.com/better.png");
}

#[test]
fn the_old_file_goes_with_the_first_pass_after_a_slow_one_has_arrived() {
    let env = with_files();
    env.apply("SKU,Files\nA1,a.txt\n").exits(0);
    env.write("items.csv", "SKU,Files\nA1,https://example.com/slow.png\n");
    env.run("run").exits(4).says("has not been fetched yet, so the old files stay");
    env.run_dry("run").exits(0);
    assert_eq!(env.records("Items")[0]["fields"]["Files"].as_array().unwrap().len(), 2);

    env.sandbox.release();
    env.run("run").exits(0).says("1 updated");
    assert_eq!(env.items("Files"), "slow.png=https://example.com/slow.png");
    env.assert_converged();
}

#[test]
fn the_old_file_stays_when_the_upload_of_the_new_one_fails() {
    let env = with_files();
    env.apply("SKU,Files\nA1,a.txt\n").exits(0);
    env.fail(Operation::Upload, 0, 1, Effect::Refuse(422, "INVALID_ATTACHMENT_OBJECT".into()));
    env.apply("SKU,Files\nA1,b.txt\n").exits(4);
    assert_eq!(env.items("Files"), "a.txt=A");
}

#[test]
fn no_path_or_symlink_leads_out_of_the_folder_and_without_one_only_urls_are_taken() {
    let env = with_files();
    env.write("secret.txt", "secret");
    #[cfg(unix)]
    std::os::unix::fs::symlink(env.path("secret.txt"), env.path("files/link.txt")).unwrap();
    env.write("files/big.bin", vec![0; (5 << 20) + 1]);
    let outside = env.path("secret.txt");
    env.write("items.csv", format!("SKU,Files\nA,../secret.txt\nB,{}\nC,link.txt\nD,file:///etc/hostname\nE,big.bin\nF,gone.txt\n", outside.display()));
    env.run_dry("apply --yes")
        .exits(4)
        .says("6 skipped")
        .says("which leads out of files")
        .says("larger than the 5 MB");
    env.configure("");
    env.plan("SKU,Files\nA,files/a.txt\n").says("for local files, set `files_dir`");
}

#[test]
fn a_file_that_changed_after_the_plan_is_not_uploaded() {
    let env = with_files();
    let id = env.plan_id("SKU,Files\nA1,a.txt; b.txt\n");
    env.write("files/a.txt", "Z");
    env.run(&format!("apply {id} --yes"))
        .exits(4)
        .says("`a.txt` has changed since the plan was made");
    assert_eq!(env.items("Files"), "b.txt=B");
}

#[test]
fn a_plan_file_applied_twice_uploads_each_file_once() {
    let env = with_files();
    env.write("items.csv", "SKU,Files\nA1,a.txt; https://example.com/d.png\n");
    env.run("plan --out plan.json").exits(0);
    env.run("--state one apply plan.json --yes").exits(0);
    env.run_dry("--state two apply plan.json --yes").exits(0);
}

#[test]
fn a_file_that_a_revert_brought_back_is_not_sent_again() {
    let env = with_files();
    let first = "SKU,Files\nA1,https://example.com/1/x.png\n";
    env.apply(first).exits(0);
    env.apply("SKU,Files\nA1,https://example.com/2/x.png\n").exits(0).says("x.png (sent again");
    env.run("revert last --yes").exits(0);
    env.plan(first).says("No changes.");
}

#[test]
fn rows_that_differ_only_in_their_files_pair_with_their_own_records() {
    let env = with_files();
    env.configure("mode: truncate\nkey: []");
    env.apply(&(0..6).fold("SKU,Files\n".to_owned(), |csv, n| {
        csv + &format!("A1,https://example.com/{n}/x.png\n")
    }))
    .exits(0);
    env.assert_converged();
}

#[test]
fn a_revert_keeps_a_colleagues_file_that_has_the_name_of_the_runs_own() {
    let env = with_files();
    env.apply("SKU,Files\nA1,\n").exits(0);
    env.apply("SKU,Files\nA1,https://example.com/1/x.png\nB2,https://example.com/1/x.png\n")
        .exits(0);
    for sku in ["A1", "B2"] {
        env.edit(sku, json!({ "Files": [{ "url": "https://example.com/2/x.png" }] }));
    }
    env.run_dry("revert last --yes").says("B2: edited since (Files)");
}
