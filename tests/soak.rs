//! The daemon over 2,000 ticks of a simulated clock. It has a process to itself, which it measures.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use rowplan::Options;
use rowplan::daemon::{Clock, Daemon, DaemonEvent};
use rowplan::model::Condition;
use tokio_util::sync::CancellationToken;

const TICKS: usize = 2000;
const WARM_UP: usize = 200;

/// Each sleep takes a millisecond, and moves the time on by an hour.
struct Racing(Mutex<Timestamp>);

impl Clock for Racing {
    fn now(&self) -> Timestamp {
        *self.0.lock().unwrap()
    }

    async fn sleep(&self, _: Duration) {
        tokio::time::sleep(Duration::from_millis(1)).await;
        *self.0.lock().unwrap() += Duration::from_secs(3600);
    }
}

#[derive(Debug, Clone, Copy)]
struct Use {
    kilobytes: usize,
    files: usize,
    journal_bytes: i64,
}

fn measure(folder: &Path) -> Use {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let resident = status.split_once("VmRSS:").unwrap().1.split_whitespace().next().unwrap();
    let journal = rusqlite::Connection::open(folder.join(".rowplan/journal.db")).unwrap();
    let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
    Use {
        kilobytes: resident.parse().unwrap(),
        files: std::fs::read_dir("/proc/self/fd").unwrap().count(),
        journal_bytes: journal.query_row(size, [], |row| row.get(0)).unwrap(),
    }
}

#[tokio::test]
#[ignore = "measures memory, which depends on the allocator"]
async fn memory_open_files_and_the_journal_stay_flat() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, text| std::fs::write(folder.path().join(name), text).unwrap();
    write(
        "base.json",
        r#"{"id": "appSoak0000000001", "tables": [{"name": "Items", "fields": [{"name": "SKU", "type": "singleLineText"}]}]}"#,
    );
    write("items.csv", "SKU\nA1\nB2\n");
    write(
        "sync.yaml",
        "sandbox: base.json
syncs:
  items:
    source: {file: items.csv}
    destination: {airtable: {base_id: appSoak0000000001, table: Items, request_interval_ms: 0}}
    key: SKU
    schedule: 0 * * * *
    timezone: Europe/Oslo",
    );
    let (done, mut ticks, mut uses) = (CancellationToken::new(), 0, Vec::new());
    let report = |news| match news {
        DaemonEvent::Loaded(_) => {}
        DaemonEvent::Passed(pass) if pass.interrupted => {}
        DaemonEvent::Passed(pass) if pass.syncs[0].standing.state == Condition::Ok => {
            ticks += 1;
            if [WARM_UP, WARM_UP + TICKS].contains(&ticks) {
                uses.push(measure(folder.path()));
            }
            if uses.len() == 2 {
                done.cancel();
            }
        }
        other => panic!("{other:?}"),
    };
    let daemon = Daemon::open(Options::new(folder.path().join("sync.yaml"))).unwrap();
    daemon.run(Racing(Timestamp::now().into()), done.cancelled(), report).await;

    let (before, after) = (uses[0], uses[1]);
    println!("{before:?}\n{after:?}");
    assert!(after.kilobytes < before.kilobytes + 2000 && after.files <= before.files + 4);
    assert_eq!(after.journal_bytes, before.journal_bytes);
}
