//! `plan`: what would change, with no lock and no write to a table.

use super::Engine;
use super::planning::plan_unlocked;
use crate::blocking::run_off_workers;
use crate::error::Result;
use crate::model::Plan;
use crate::session::Session;

impl Engine {
    /// Works out what would make each table match its source, and stores the plan under its id. A sync that
    /// cannot be planned is blocked in the plan, as are the syncs that need its new records.
    pub async fn plan(&self) -> Result<Plan> {
        let engine = self.clone();
        run_off_workers(Box::pin(async move {
            let session = Session::open(&engine.workspace).await;
            let plan = plan_unlocked(&session).await;
            session.close().await;
            let plan = plan?;
            engine.store().plans.save(&plan)?;
            Ok(plan)
        }))
        .await
    }
}
