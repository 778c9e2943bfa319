//! The dependencies of the pipeline and the jobs, constructed once for each process.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use triage_feeds::Fetcher;
use triage_slack::client::ApiClient;
use triage_slack::workspace::Workspace;
use triage_store::Store;

use crate::clock::Clock;
use crate::config::{Config, Environment, Secret};
use crate::diagnostics::Topic;
use crate::error::{Error, Result, UserError};
use crate::outbox::Outbox;
use crate::prefetch_state::PrefetchState;
use crate::repository::Repositories;
use crate::stages::{ModelClient, RankingService};

pub struct Engine {
    pub config: Config,
    pub repositories: Repositories,
    pub slack: Arc<Workspace>,
    pub feeds: Fetcher,
    pub ranking: RankingService,
    /// By digest name, for each digest with a watch.
    pub watch_rankings: BTreeMap<String, RankingService>,
    pub outbox: Outbox,
    pub clock: Clock,
    pub shutdown: CancellationToken,
    /// Whether this process handles button clicks.
    pub is_serving: AtomicBool,
    pub prefetch: PrefetchState,
    pub(crate) directory_import: OnceCell<()>,
    /// By digest, the owner notices that the store could not record.
    pub(crate) unsaved_notices: Mutex<BTreeMap<String, BTreeMap<Topic, String>>>,
}

/// The external dependencies of an [`Engine`]. Tests supply fakes.
pub struct Dependencies {
    pub repositories: Repositories,
    pub slack: Workspace,
    pub model: ModelClient,
    pub clock: Clock,
    pub shutdown: CancellationToken,
}

impl Engine {
    pub fn new(config: Config, dependencies: Dependencies) -> Self {
        let Dependencies { repositories, slack, model, clock, shutdown } = dependencies;
        let slack = Arc::new(slack);
        let deliveries = repositories.deliveries.clone();
        let create_ranking =
            |client| RankingService::new(&config, client, repositories.clone(), shutdown.clone());
        Self {
            watch_rankings: (config.digests.iter().filter(|digest| digest.watch.is_some()))
                .map(|digest| {
                    (digest.name.clone(), create_ranking(model.to_watch_client(&digest.name)))
                })
                .collect(),
            ranking: create_ranking(model),
            outbox: Outbox::new(deliveries, slack.clone(), clock.clone(), shutdown.clone()),
            feeds: Fetcher::new(),
            is_serving: false.into(),
            prefetch: PrefetchState::default(),
            directory_import: OnceCell::new(),
            unsaved_notices: Mutex::default(),
            config,
            repositories,
            slack,
            clock,
            shutdown,
        }
    }

    /// Opens the store last, so that an invalid token or credential changes no state.
    pub async fn connect(
        config: Config,
        environment: &Environment,
        use_model: bool,
        shutdown: CancellationToken,
    ) -> Result<Self> {
        let model = ModelClient::new(&config, environment, use_model)?;
        let slack = connect_slack(&config, environment).await?;
        let repositories = Repositories::open(open_store(&config, environment).await?).await?;
        let clock = Clock::system();
        Ok(Self::new(config, Dependencies { repositories, slack, model, clock, shutdown }))
    }
}

pub async fn connect_slack(config: &Config, environment: &Environment) -> Result<Workspace> {
    let token = environment.require_secret(Secret::BotToken)?;
    let client = ApiClient::from_url(&config.slack.api_url, token).map_err(UserError::new)?;
    Workspace::connect(client).await.map_err(|error| match error.is_auth_error() {
        true => Error::TokenRejected(error),
        false => Error::from_slack("connect to Slack")(error),
    })
}

pub async fn open_store(config: &Config, environment: &Environment) -> Result<Arc<dyn Store>> {
    Ok(match environment.get_secret(Secret::DatabaseUrl)? {
        Some(url) => triage_store::open_postgres(&url).await?,
        None => triage_store::open_embedded(&config.state_dir).await?,
    })
}
