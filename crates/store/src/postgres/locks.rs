//! Implements all locks of a process as advisory locks on one session.
//!
//! The server closes the session, which releases the locks, when the process exits or stops sending
//! heartbeats. After losing its session, a process reacquires each lock that no other process has
//! acquired.

use std::collections::HashSet;
use std::time::Duration;

use deadpool_postgres::{ClientWrapper, Object};
use sha2::{Digest, Sha256};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::{MissedTickBehavior, interval};
use tokio_postgres::types::Type;

use super::connections::{ConnectionPool, retry_with_backoff, run_with_timeout};
use super::failure::PostgresError;
use crate::{Lock, StoreError};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);
const SET_IDLE_TIMEOUT_SQL: &str = "SET idle_session_timeout = '25s'";
// Advisory locks are database-wide, and each schema can contain a separate installation.
const ACQUIRE_LOCK_SQL: &str =
    "SELECT pg_try_advisory_lock(hashtextextended(current_schema(), $1))";
const RELEASE_LOCK_SQL: &str = "SELECT pg_advisory_unlock(hashtextextended(current_schema(), $1))";

type LockKey = i64;

/// Commands are processed in order, so a dropped lock can be reacquired immediately.
enum LockCommand {
    Acquire(
        LockKey,
        mpsc::UnboundedSender<LockCommand>,
        oneshot::Sender<Result<Option<Lock>, StoreError>>,
    ),
    Release(LockKey),
    Close(oneshot::Sender<()>),
}

pub(super) struct AdvisoryLocks(mpsc::UnboundedSender<LockCommand>);

impl AdvisoryLocks {
    pub fn start(connections: ConnectionPool) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        tokio::spawn(
            LockManager { connections, held_keys: HashSet::new(), session: Mutex::new(None) }
                .process_commands(receiver),
        );
        Self(sender)
    }

    pub async fn try_acquire_lock(&self, name: &str) -> Result<Option<Lock>, StoreError> {
        let key = Sha256::digest(name)
            .iter()
            .take(size_of::<LockKey>())
            .fold(0, |key, &byte| key << 8 | LockKey::from(byte));
        let (reply_sender, reply_receiver) = oneshot::channel();
        let _ = self.0.send(LockCommand::Acquire(key, self.0.clone(), reply_sender));
        reply_receiver.await.unwrap_or(Err(StoreError::Closed))
    }

    pub async fn close(&self) {
        let (reply_sender, reply_receiver) = oneshot::channel();
        let _ = self.0.send(LockCommand::Close(reply_sender));
        let _ = reply_receiver.await;
    }
}

struct LockGuard(LockKey, mpsc::UnboundedSender<LockCommand>);

impl Drop for LockGuard {
    fn drop(&mut self) {
        let _ = self.1.send(LockCommand::Release(self.0));
    }
}

struct LockManager {
    connections: ConnectionPool,
    /// The keys of the locks that callers in this process hold.
    held_keys: HashSet<LockKey>,
    /// Removed while in use and restored on success, so any failure or timeout closes the session.
    session: Mutex<Option<Session>>,
}

struct Session {
    client: ClientWrapper,
    acquired_keys: HashSet<LockKey>,
}

impl LockManager {
    async fn process_commands(mut self, mut receiver: mpsc::UnboundedReceiver<LockCommand>) {
        let mut heartbeat = interval(HEARTBEAT_INTERVAL);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                command = receiver.recv() => match command {
                    // If the receiver was dropped, the unsent lock is dropped, which releases it.
                    Some(LockCommand::Acquire(key, sender, reply_sender)) => {
                        let result = self.acquire_lock(key).await;
                        let _ = reply_sender.send(result.map(|is_acquired| is_acquired.then(|| Lock::new(LockGuard(key, sender)))));
                    }
                    Some(LockCommand::Release(key)) => self.release_lock(key).await,
                    Some(LockCommand::Close(reply_sender)) => {
                        for key in self.held_keys.clone() {
                            self.release_lock(key).await;
                        }
                        let _ = reply_sender.send(());
                        return;
                    }
                    None => return,
                },
                _ = heartbeat.tick() => self.send_heartbeat().await,
            }
        }
    }

    async fn acquire_lock(&mut self, key: LockKey) -> Result<bool, StoreError> {
        if self.held_keys.contains(&key) {
            return Ok(false);
        }
        let try_acquire_lock = || async {
            let mut session = self.take_session().await?;
            let is_acquired = session.acquire_lock(key).await?;
            *self.session.lock().await = Some(session);
            Ok(is_acquired)
        };
        let is_acquired = run_with_timeout(retry_with_backoff(try_acquire_lock))
            .await
            .map_err(|failure| self.connections.to_store_error(failure))?;
        Ok(is_acquired && self.held_keys.insert(key))
    }

    async fn release_lock(&mut self, key: LockKey) {
        self.held_keys.remove(&key);
        if let Some(mut session) = self.session.get_mut().take() {
            session.acquired_keys.remove(&key);
            let result = run_with_timeout(session.run_lock_query(RELEASE_LOCK_SQL, key)).await;
            *self.session.get_mut() = result.ok().map(|_| session);
        }
    }

    async fn send_heartbeat(&mut self) {
        if self.held_keys.is_empty() {
            *self.session.get_mut() = None;
            return;
        }
        let ping = run_with_timeout(async {
            let session = self.take_session().await?;
            session.client.batch_execute("SELECT").await?;
            Ok(session)
        });
        *self.session.get_mut() = ping.await.ok();
    }

    /// Returns the current or a new session, after trying to reacquire each key in `held_keys` that
    /// the session lacks.
    async fn take_session(&self) -> Result<Session, PostgresError> {
        let current =
            self.session.lock().await.take().filter(|session| !session.client.is_closed());
        let mut session = match current {
            Some(session) => session,
            None => {
                let client = Object::take(self.connections.get_client().await?);
                client.batch_execute(SET_IDLE_TIMEOUT_SQL).await?;
                Session { client, acquired_keys: HashSet::new() }
            }
        };
        for lost_key in &self.held_keys - &session.acquired_keys {
            session.acquire_lock(lost_key).await?;
        }
        Ok(session)
    }
}

impl Session {
    async fn acquire_lock(&mut self, key: LockKey) -> Result<bool, PostgresError> {
        Ok(self.run_lock_query(ACQUIRE_LOCK_SQL, key).await? && self.acquired_keys.insert(key))
    }

    async fn run_lock_query(&self, sql: &str, key: LockKey) -> Result<bool, PostgresError> {
        Ok(self.client.query_typed_one(sql, &[(&key, Type::INT8)]).await?.try_get(0)?)
    }
}
