//! The engine inside another program.

use rowplan::{Approval, Engine, Options};

use crate::api::{ALL_ROWS, Api, documented};
use crate::paging::github;
use crate::support::{Env, TOKEN};

#[test]
fn a_sync_and_its_revert_can_run_as_a_spawned_task() {
    let env = Env::new();
    Api::start(&env, github).configure(&env, documented("Link header"));
    env.replace("sync.yaml", "table: Items", &format!("table: Items, token: {TOKEN}"));
    let engine = || Engine::open(Options::new(env.path("sync.yaml"))).unwrap();

    let first = engine();
    let apply = async move { first.prepare().await?.apply(Approval::ReadyOnly).await };
    env.runtime.block_on(env.runtime.spawn(apply)).unwrap().unwrap();
    assert_eq!(env.items("SKU,Stock"), ALL_ROWS);

    let second = engine();
    let revert =
        async move { second.prepare_revert("last", false).await?.apply(Approval::ReadyOnly).await };
    env.runtime.block_on(env.runtime.spawn(revert)).unwrap().unwrap();
    assert_eq!(env.items("SKU"), "");
}
