//! Clients for a sync's destination, which lead to the embedded sandbox where the config has one.

use std::sync::Arc;

use super::connection::Connection;
use super::session::Session;
use crate::config::{EMBEDDED_SERVER, SyncConfig};
use crate::connectors::{ConnectContext, Destination, DestinationSettings, SandboxAccess};
use crate::error::{Error, Result};
use crate::model::Address;
use crate::sandbox::{self, Sandbox};

impl<'a> Session<'a> {
    pub async fn connect(&self, sync: &'a SyncConfig) -> Result<Connection<'a>> {
        let engine = self.engine;
        let parsed = &**sync.parsed.as_ref().map_err(Error::clone)?;
        let destination = self.reach(&*parsed.destination).await?;
        let mut limits = destination.limits();
        if engine.store.cache.needs_small_batches(destination.address())? {
            limits.creates_per_call = limits.writes_per_call;
        }
        let twin = self.twin(destination.address(), &*parsed.destination);
        let schema = twin.map(|twin| Arc::clone(&twin.schema)).unwrap_or_default();
        let number = engine.number(sync);
        let new = Connection {
            sync,
            number,
            parsed,
            settings: &parsed.settings,
            destination,
            limits,
            schema,
        };
        self.adopt_table(&new).map(|()| new)
    }

    /// A connection that sees the same schema as `settings` do.
    pub fn twin(
        &self,
        address: &Address,
        settings: &dyn DestinationSettings,
    ) -> Option<&Connection<'a>> {
        let key = settings.schema_key()?;
        self.connections().find(|other| {
            other.address() == address && other.parsed.destination.schema_key() == Some(key)
        })
    }

    pub async fn reach(&self, settings: &dyn DestinationSettings) -> Result<Arc<dyn Destination>> {
        let (mut address, mut access) = (settings.table_address().address, None);
        if let Some((sandbox, token)) = self.embedded().await? {
            let url = sandbox.url().parse().map_err(|cause| Error::new(format!("{cause}")))?;
            access = Some(SandboxAccess { url, token, base: sandbox.base_id() });
            address.server = EMBEDDED_SERVER.to_owned();
        }
        settings.connect(ConnectContext {
            address,
            limiters: &self.engine.limiters,
            events: &self.engine.events,
            sandbox: access,
        })
    }

    async fn embedded(&self) -> Result<Option<&(Sandbox, String)>> {
        if self.engine.config.sandbox.is_none() {
            return Ok(None);
        }
        let start = || async {
            let token = format!("{:032x}", fastrand::u128(..));
            let options =
                sandbox::Options { token: Some(token.clone()), ..sandbox::Options::default() };
            Ok::<_, Error>((self.engine.sandbox(options).await?, token))
        };
        self.engine.embedded.get_or_try_init(start).await.map(Some)
    }
}
