//! A TTL cache in which concurrent requests for one key share one API call.

use std::convert::Infallible;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use quick_cache::sync;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::client::ApiError;

/// A result and its fetch time. Empty while the call is in flight.
type CacheEntry<V> = Arc<OnceCell<(Instant, Result<V, ApiError>)>>;

/// An error is returned to all concurrent callers, and is not cached.
pub(super) struct Cache<K, V>(sync::Cache<K, CacheEntry<V>>);

impl<K: Clone + Eq + Hash, V: Clone> Cache<K, V> {
    pub fn new(capacity: usize) -> Self {
        Self(sync::Cache::new(capacity))
    }

    pub fn get(&self, key: &K, max_age: Duration) -> Option<V> {
        get_unexpired_value(&self.0.get(key)?, max_age).cloned()
    }

    /// Inserts a value that was fetched `age` ago.
    pub fn insert(&self, key: K, value: V, age: Duration) {
        if let Some(fetched_at) = Instant::now().checked_sub(age) {
            self.0.insert(key, Arc::new(OnceCell::from((fetched_at, Ok(value)))));
        }
    }

    /// Iterates over the entries that are younger than `max_age`, each with its age.
    pub fn iter_entries(&self, max_age: Duration) -> impl Iterator<Item = (K, V, Duration)> {
        self.0.iter().filter_map(move |(key, entry)| {
            Some((key, get_unexpired_value(&entry, max_age)?.clone(), entry.get()?.0.elapsed()))
        })
    }

    pub async fn get_or_fetch(
        &self,
        key: &K,
        max_age: Duration,
        fetch: impl Future<Output = Result<V, ApiError>>,
    ) -> Result<V, ApiError> {
        self.0.remove_if(key, |entry| {
            entry.initialized() && get_unexpired_value(entry, max_age).is_none()
        });
        let entry = get_or_insert(&self.0, key, CacheEntry::default);
        let fetch_with_timestamp = || async {
            let result = fetch.await;
            (Instant::now(), result)
        };
        entry.get_or_init(fetch_with_timestamp).await.1.clone()
    }

    pub fn count_entries(&self) -> usize {
        self.0.len()
    }

    pub fn clear(&self) {
        self.0.clear();
    }
}

pub(super) fn get_or_insert<K: Clone + Eq + Hash, V: Clone>(
    cache: &sync::Cache<K, V>,
    key: &K,
    create_value: impl FnOnce() -> V,
) -> V {
    let Ok(value) = cache.get_or_insert_with(key, || Ok::<_, Infallible>(create_value()));
    value
}

fn get_unexpired_value<V>(entry: &CacheEntry<V>, max_age: Duration) -> Option<&V> {
    let (fetched_at, result) = entry.get()?;
    result.as_ref().ok().filter(|_| fetched_at.elapsed() < max_age)
}
