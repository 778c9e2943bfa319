//! JSON values and optimistic concurrency over the store.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use triage_store::{Commit, CommitResult, Store, Version};

use crate::error::{Error, Result};

/// Each conflict means that another commit succeeded, so only a faulty store reaches this limit.
const MAX_CONFLICTS: usize = 1_000;

#[derive(Clone)]
pub struct Database {
    pub(super) store: Arc<dyn Store>,
}

/// A value with the version that it had when it was read.
pub(super) struct Versioned<T> {
    pub key: String,
    pub version: Option<Version>,
    pub value: T,
}

impl<T> Versioned<T> {
    /// Makes `commit` conflict if the value has changed since it was read.
    pub fn add_expectation(&self, commit: Commit) -> Commit {
        commit.expect(self.key.clone(), self.version)
    }

    pub fn add_deletion(&self, commit: Commit) -> Commit {
        self.add_expectation(commit).delete(self.key.clone())
    }
}

impl<T: Serialize> Versioned<T> {
    pub fn add_write(&self, commit: Commit) -> Commit {
        self.add_expectation(commit).put(self.key.clone(), encode_value(&self.value))
    }
}

pub(super) fn encode_value(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored types have only string keys")
}

pub(super) fn decode_value<T: DeserializeOwned>(key: &str, json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|cause| Error::CorruptValue { key: key.to_owned(), cause })
}

/// Repeats `attempt` while it returns `None`, which indicates a commit conflict.
pub(super) async fn retry_on_conflict<R, F: Future<Output = Result<Option<R>>>>(
    mut attempt: impl FnMut() -> F,
) -> Result<R> {
    for _ in 0..MAX_CONFLICTS {
        if let Some(result) = attempt().await? {
            return Ok(result);
        }
    }
    Err(Error::ConflictLimit(MAX_CONFLICTS))
}

impl Database {
    /// Returns the default value if `key` is absent.
    pub(super) async fn load_value<T: DeserializeOwned + Default>(
        &self,
        key: String,
    ) -> Result<Versioned<T>> {
        let entry = self.store.get(&key).await?;
        let value = entry.as_ref().map(|entry| decode_value(&key, &entry.value)).transpose()?;
        let version = entry.map(|entry| entry.version);
        Ok(Versioned { key, version, value: value.unwrap_or_default() })
    }

    /// Returns the values whose keys start with `prefix` and are at least `from`, in key order.
    pub(super) async fn list_versioned<T: DeserializeOwned>(
        &self,
        prefix: &str,
        from: &str,
    ) -> Result<Vec<Versioned<T>>> {
        let entries = self.store.list(prefix, from).await?.into_iter();
        let values = entries.map(|entry| {
            let value = decode_value(&entry.key, &entry.value)?;
            Ok(Versioned { key: entry.key, version: Some(entry.version), value })
        });
        values.collect()
    }

    pub(super) async fn list_values<T: DeserializeOwned>(
        &self,
        prefix: &str,
        from: &str,
    ) -> Result<Vec<T>> {
        Ok(self.list_versioned(prefix, from).await?.into_iter().map(|entry| entry.value).collect())
    }

    /// Returns each key that starts with `prefix`, without that prefix.
    pub(super) async fn list_key_suffixes(&self, prefix: &str) -> Result<Vec<String>> {
        let entries = self.store.list(prefix, "").await?.into_iter();
        Ok(entries.map(|entry| entry.key[prefix.len()..].to_owned()).collect())
    }

    /// Returns `false` on a conflict.
    pub(super) async fn commit(&self, commit: Commit) -> Result<bool> {
        Ok(matches!(self.store.commit(commit).await?, CommitResult::Applied(_)))
    }

    /// Changes one value atomically. `update` may run more than once.
    pub(super) async fn update_value<T, R>(
        &self,
        key: String,
        update: impl Fn(&mut T) -> R,
    ) -> Result<R>
    where
        T: Serialize + DeserializeOwned + Default,
    {
        retry_on_conflict(|| async {
            let mut stored = self.load_value::<T>(key.clone()).await?;
            let before = encode_value(&stored.value);
            let result = update(&mut stored.value);
            let is_applied = encode_value(&stored.value) == before
                || self.commit(stored.add_write(Commit::default())).await?;
            Ok(is_applied.then_some(result))
        })
        .await
    }

    /// Deletes the values under `prefix` that match `predicate`. If one of them changes
    /// concurrently, nothing is deleted until the next call.
    pub(super) async fn delete_values<T: DeserializeOwned>(
        &self,
        prefix: &str,
        predicate: impl Fn(&Versioned<T>) -> bool,
    ) -> Result<()> {
        let mut matching = self.list_versioned(prefix, "").await?;
        matching.retain(predicate);
        if !matching.is_empty() {
            let deletions =
                matching.iter().fold(Commit::default(), |commit, entry| entry.add_deletion(commit));
            self.commit(deletions).await?;
        }
        Ok(())
    }
}
