//! Store tests that need no external service.

mod copying;
mod corruption;
mod directory;
mod embedded;
mod processes;

use std::sync::Arc;
use test_support::store::{child, suite};

use slack_triage_store::{MemoryStore, Store, open_embedded};

suite::define_store_tests!(memory, {
    let store: Arc<dyn Store> = Arc::new(MemoryStore::default());
    (store.clone(), store, ())
});

suite::define_store_tests!(embedded_server, {
    let dir = tempfile::tempdir().unwrap();
    let server = open_embedded(dir.path()).await.unwrap();
    (server, open_embedded(dir.path()).await.unwrap(), dir)
});

suite::define_store_tests!(embedded_client, {
    let dir = tempfile::tempdir().unwrap();
    let server = open_embedded(dir.path()).await.unwrap();
    (open_embedded(dir.path()).await.unwrap(), server, dir)
});
