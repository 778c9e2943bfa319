//! A bounded cache of the ids of accepted deliveries.

use std::hash::{BuildHasher, RandomState};

use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{OptionsBuilder, UnitWeighter};

/// Slack sends at most 30,000 events an hour, and makes its last retry after about six minutes.
const CAPACITY: usize = 50_000;

/// Stores hashes, so that the size of an entry does not depend on the id.
pub struct DeliveryIdCache {
    hasher: RandomState,
    hashes: Cache<u64, (), UnitWeighter, RandomState>,
}

impl DeliveryIdCache {
    pub fn new() -> Self {
        let mut options = OptionsBuilder::new();
        options.estimated_items_capacity(CAPACITY).weight_capacity(CAPACITY as u64).shards(1);
        // By default, old ids would fill the hot segment, and new ids would be evicted first.
        let options = options.hot_allocation(0.01).build().expect("the options are constant");
        let hashes = Cache::with_options(
            options,
            UnitWeighter,
            RandomState::new(),
            DefaultLifecycle::default(),
        );
        Self { hasher: RandomState::new(), hashes }
    }

    /// Returns `true` if `id` was not present.
    pub fn insert(&self, id: &str) -> bool {
        let mut is_new = false;
        let _ = self.hashes.get_or_insert_with(&self.hasher.hash_one(id), || {
            is_new = true;
            Ok::<_, ()>(())
        });
        is_new
    }

    pub fn remove(&self, id: &str) {
        self.hashes.remove(&self.hasher.hash_one(id));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn full_cache_retains_recent_ids() {
        let (cache, id_count) = (DeliveryIdCache::new(), 2 * CAPACITY);
        assert!((0..id_count).all(|id| cache.insert(&id.to_string())));
        assert!((id_count - 30_000..id_count).all(|id| !cache.insert(&id.to_string())));
        assert!(cache.hashes.len() <= CAPACITY);
    }
}
