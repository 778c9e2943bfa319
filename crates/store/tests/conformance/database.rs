//! Creates a database for each test on the server that `.ci/postgres.sh` starts.

use std::process::Command;
use std::sync::Arc;

use slack_triage_store::{Store, StoreError, open_postgres};
use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use tokio_postgres::{Client, NoTls};

/// A restart waits until no other test uses the server.
static SERVER_LOCK: RwLock<()> = RwLock::const_new(());

pub fn get_setting(name: &str) -> String {
    let name = format!("CONFORMANCE_DATABASE_{name}");
    std::env::var(&name).unwrap_or_else(|_| panic!("{name} is not set; see .ci/postgres.sh"))
}

pub async fn open_store(url: &str) -> Result<Arc<dyn Store>, StoreError> {
    open_postgres(&url.into()).await
}

pub struct TestDatabase {
    name: String,
    server_guard: Option<RwLockReadGuard<'static, ()>>,
}

impl TestDatabase {
    pub async fn create() -> Self {
        let database = Self {
            name: format!("store_{}", fastrand::u64(..)),
            server_guard: Some(SERVER_LOCK.read().await),
        };
        let admin = connect_client(&get_setting("URL")).await;
        // Sets defaults that the store must not depend on: a locale collation and the isolation
        // level.
        let name = &database.name;
        let create = format!(
            "CREATE DATABASE {name} TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US'"
        );
        admin.batch_execute(&create).await.unwrap();
        let alter =
            format!("ALTER DATABASE {name} SET default_transaction_isolation = 'repeatable read'");
        admin.batch_execute(&alter).await.unwrap();
        database
    }

    pub fn build_url(&self, query: &str) -> String {
        format!("{}/{}?{query}", get_setting("URL").rsplit_once('/').unwrap().0, self.name)
    }

    pub async fn connect_admin(&self) -> Client {
        connect_client(&self.build_url("")).await
    }

    /// Returns the number of store connections to this database, and the number that use TLS.
    pub async fn count_connections(&self) -> (i64, i64) {
        let sql = "SELECT count(*), count(*) FILTER (WHERE ssl) FROM pg_stat_activity JOIN pg_stat_ssl USING (pid)
                   WHERE datname = current_database() AND application_name = 'slack-triage'";
        let row = self.connect_admin().await.query_one(sql, &[]).await.unwrap();
        (row.get(0), row.get(1))
    }

    /// Waits until no other test uses the server, and excludes them until the result is dropped.
    pub async fn lock_server(&mut self) -> RwLockWriteGuard<'static, ()> {
        self.server_guard = None;
        SERVER_LOCK.write().await
    }

    pub async fn restart_server(&mut self) {
        let write_guard = self.lock_server().await;
        let run_restart_command =
            || Command::new("sh").arg("-c").arg(get_setting("RESTART")).status().unwrap();
        assert!(tokio::task::spawn_blocking(run_restart_command).await.unwrap().success());
        self.server_guard = Some(write_guard.downgrade());
    }
}

async fn connect_client(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}
