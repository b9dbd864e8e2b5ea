//! Clients for a sync's destination, which lead to the embedded sandbox where the config has one.

use std::sync::Arc;

use secrecy::SecretString;
use url::Url;

use super::connection::Connection;
use super::session::Session;
use crate::config::{self, SyncConfig};
use crate::destination::{Airtable, Destination, Socrata};
use crate::error::{Error, Result};
use crate::http::{Limiter, given};
use crate::model::Address;
use crate::sandbox::{self, Sandbox};

impl<'a> Session<'a> {
    pub async fn connect(&self, sync: &'a SyncConfig) -> Result<Connection<'a>> {
        let engine = self.engine;
        let settings = sync.settings.as_ref().map_err(Error::clone)?;
        let (destination, _): (Arc<dyn Destination>, _) = match &settings.destination {
            config::Destination::Airtable(it) => {
                self.reach(it).await.map(|(base, limiter)| (Arc::new(base) as _, limiter))?
            }
            config::Destination::Socrata(it) => self
                .reach_socrata(it)
                .await
                .map(|(dataset, limiter)| (Arc::new(dataset) as _, limiter))?,
        };
        let mut limits = destination.limits();
        if engine.journal.needs_small_batches(destination.address())? {
            limits.creates_per_call = limits.writes_per_call;
        }
        let twin =
            settings.destination.airtable().and_then(|it| self.twin(destination.address(), it));
        let schema = twin.map(|twin| Arc::clone(&twin.schema)).unwrap_or_default();
        let number = engine.number(sync);
        let new = Connection { sync, number, settings, destination, limits, schema };
        self.adopt_table(&new).map(|()| new)
    }

    /// A connection that reaches `address` with the token of `settings`, and so sees the same schema.
    pub fn twin(&self, address: &Address, settings: &config::Airtable) -> Option<&Connection<'a>> {
        let has_token =
            |it: &config::Airtable| given(it.token.as_ref()) == given(settings.token.as_ref());
        self.connections().find(|it| {
            it.address() == address && it.settings.destination.airtable().is_some_and(has_token)
        })
    }

    /// A client for the base, with the limiter that all of them share.
    pub async fn reach(&self, settings: &config::Airtable) -> Result<(Airtable, Arc<Limiter>)> {
        let mut settings = settings.clone();
        if let Some((sandbox, _)) =
            self.embedded().await?.filter(|(it, _)| it.base_id() != settings.base_id)
        {
            return Err(Error::new(format!(
                "the sandbox holds base {}, not {}",
                sandbox.base_id(),
                settings.base_id
            ))
            .hint("to reach a real base, remove the line `sandbox:` from the config"));
        }
        let (address, limiter) = self
            .locate(&settings.base_id, &mut settings.api_base_url, [&mut settings.token])
            .await?;
        Ok((
            Airtable::new(
                address,
                settings,
                Arc::clone(&limiter),
                Arc::clone(&self.engine.events),
            )?,
            limiter,
        ))
    }

    async fn reach_socrata(&self, settings: &config::Socrata) -> Result<(Socrata, Arc<Limiter>)> {
        let mut settings = settings.clone();
        let credentials = [&mut settings.key_id, &mut settings.key_secret, &mut settings.app_token];
        let (address, limiter) = self.locate("", &mut settings.domain, credentials).await?;
        Ok((
            Socrata::new(address, settings, Arc::clone(&limiter), Arc::clone(&self.engine.events))?,
            limiter,
        ))
    }

    /// Where the config has a sandbox, this leads `url` to it, and replaces the credentials by its own.
    async fn locate<const N: usize>(
        &self,
        base: &str,
        url: &mut Url,
        credentials: [&mut Option<SecretString>; N],
    ) -> Result<(Address, Arc<Limiter>)> {
        let embedded = self.embedded().await?;
        let address = config::address_of(url, base, embedded.is_some());
        if let Some((sandbox, token)) = embedded {
            *url = sandbox.url().parse().map_err(|cause| Error::new(format!("{cause}")))?;
            credentials.into_iter().for_each(|it| *it = Some(token.as_str().into()));
        }

        let limiter = self.engine.limiters.of(&address);
        Ok((address, limiter))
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
