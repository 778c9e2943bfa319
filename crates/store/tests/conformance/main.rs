//! Tests the store against a real PostgreSQL and a full disk. Run as root, after `start_postgres`.

mod certificates;
mod database;
mod disk;
mod postgres;

use database::{TestDatabase, open_store};
use test_support::store::{child, suite};

suite::define_store_tests!(postgres_plain, {
    let database = TestDatabase::create().await;
    let url = database.build_url("sslmode=disable");
    (open_store(&url).await.unwrap(), open_store(&url).await.unwrap(), database)
});

suite::define_store_tests!(postgres_tls, {
    let database = TestDatabase::create().await;
    let url = database
        .build_url(&format!("sslmode=verify-full&sslrootcert={}", database::get_setting("CA")));
    (open_store(&url).await.unwrap(), open_store(&url).await.unwrap(), database)
});
