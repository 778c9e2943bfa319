//! A connection pool that reconnects after a database restart and applies a timeout to every call.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use deadpool_postgres::{
    Hook, HookError, Manager, ManagerConfig, Object, Pool, RecyclingMethod, Runtime,
};
use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};

use super::failure::PostgresError;
use super::settings::Settings;
use super::tls;
use crate::StoreError;

const POOL_SIZE: usize = 4;
const TIMEOUT: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(3);
const RETRY_POLICY: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(250)).with_max_times(40);

/// A commit must see rows committed while it waited for the row lock, regardless of the server's
/// default isolation level.
const SESSION_SETUP: &str =
    "SET default_transaction_isolation = 'read committed'; SET statement_timeout = '20s'";

type Params<'a> = [(&'a (dyn ToSql + Sync), Type)];

#[derive(Clone)]
pub(super) struct ConnectionPool {
    pool: Pool,
    server: String,
}

impl ConnectionPool {
    pub fn new(settings: Settings) -> Result<Self, StoreError> {
        let server = settings.format_server_address();
        // A ping before each use detects a closed connection before a statement is sent, when a
        // retry is still safe.
        let manager_config = ManagerConfig { recycling_method: RecyclingMethod::Verified };
        let pool = Pool::builder(Manager::from_config(
            settings.config,
            tls::build_connector(&settings.trust_policy)?,
            manager_config,
        ))
        .max_size(POOL_SIZE)
        .runtime(Runtime::Tokio1)
        .create_timeout(Some(CONNECT_TIMEOUT))
        .recycle_timeout(Some(PING_TIMEOUT))
        .post_create(Hook::async_fn(|client, _| {
            Box::pin(async move {
                client.batch_execute(SESSION_SETUP).await.map_err(HookError::Backend)
            })
        }))
        .build()
        .expect("a runtime is set");
        Ok(Self { pool, server })
    }

    pub async fn get_client(&self) -> Result<Object, PostgresError> {
        Ok(self.pool.get().await?)
    }

    /// Runs the idempotent statement `sql`, with retries on transient errors.
    pub async fn query_with_retry(
        &self,
        sql: &str,
        params: &Params<'_>,
    ) -> Result<Vec<Row>, StoreError> {
        let run_query = || async { Ok(self.get_client().await?.query_typed(sql, params).await?) };
        run_with_timeout(retry_with_backoff(run_query))
            .await
            .map_err(|failure| self.to_store_error(failure))
    }

    /// Sends a statement at most once.
    pub async fn query_once(&self, sql: &str, params: &Params<'_>) -> Result<Vec<Row>, StoreError> {
        let attempt = async {
            Ok(retry_with_backoff(|| self.get_client()).await?.query_typed(sql, params).await?)
        };
        run_with_timeout(attempt).await.map_err(|failure| self.to_store_error(failure))
    }

    pub fn to_store_error(&self, failure: PostgresError) -> StoreError {
        failure.into_store_error(&self.server)
    }

    pub fn close(&self) {
        self.pool.close();
    }
}

/// Retries `attempt` on transient errors, as configured by `RETRY_POLICY`.
pub(super) async fn retry_with_backoff<T, F>(attempt: impl FnMut() -> F) -> Result<T, PostgresError>
where
    F: Future<Output = Result<T, PostgresError>>,
{
    attempt.retry(RETRY_POLICY).when(PostgresError::is_transient).await
}

pub(super) async fn run_with_timeout<T>(
    future: impl Future<Output = Result<T, PostgresError>>,
) -> Result<T, PostgresError> {
    tokio::time::timeout(TIMEOUT, future).await.unwrap_or(Err(PostgresError::TimedOut))
}
