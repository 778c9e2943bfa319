//! PostgreSQL-specific tests: replicas, restarts, certificates and invalid URLs.

use std::cell::Cell;
use std::time::Duration;

use futures_util::future::join_all;
use slack_triage_store::{CopyStats, Lock, Store, StoreError, copy_store, open_embedded};

use crate::child::{self, ChildProcess};
use crate::database::{TestDatabase, get_setting, open_store};
use crate::suite::{get_value, increment_counter, put_value};

async fn wait_for_lock(store: &dyn Store, name: &str, seconds: u64) -> Lock {
    for _ in 0..seconds * 10 {
        if let Some(lock) = store.try_lock(name).await.unwrap() {
            return lock;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    panic!("{name} is still held");
}

async fn get_open_error(url: &str) -> String {
    open_store(url).await.err().expect("the URL was accepted").to_string()
}

#[tokio::test]
async fn concurrent_replicas_create_one_schema() {
    for _ in 0..3 {
        let database = TestDatabase::create().await;
        let url = database.build_url("");
        let mut counts =
            join_all((0..8).map(async |_| {
                increment_counter(&*open_store(&url).await.unwrap()).await.unwrap()
            }))
            .await;
        counts.sort();
        assert_eq!(counts, Vec::from_iter(1..=8));
    }
}

#[tokio::test]
async fn newer_format_is_rejected() {
    let database = TestDatabase::create().await;
    open_store(&database.build_url("")).await.unwrap();
    database
        .connect_admin()
        .await
        .batch_execute("UPDATE slack_triage_meta SET format = 3")
        .await
        .unwrap();
    assert_eq!(open_store(&database.build_url("")).await.err(), Some(StoreError::NewerFormat(3)));
}

#[tokio::test]
async fn concurrent_replicas_upgrade_format_1_and_older_replica_cannot_commit() {
    let database = TestDatabase::create().await;
    let (older_replica, url) = (database.connect_admin().await, database.build_url(""));
    let commit = "SELECT slack_triage_commit('{}', '{}', '{claim}', '{sent}')";
    older_replica.batch_execute(include_str!("../../src/postgres/schema.sql")).await.unwrap();
    older_replica.batch_execute(commit).await.unwrap();

    for store in join_all((0..8).map(async |_| open_store(&url).await.unwrap())).await {
        assert_eq!(get_value(&*store, "claim").await.unwrap(), "sent");
        increment_counter(&*store).await.unwrap();
    }
    let row = older_replica.query_one("SELECT format FROM slack_triage_meta", &[]).await.unwrap();
    assert_eq!(row.get::<_, i32>(0), 2);
    older_replica.batch_execute(commit).await.unwrap_err();
}

#[tokio::test]
async fn truncated_record_is_reported_by_name() {
    let database = TestDatabase::create().await;
    let store = open_store(&database.build_url("")).await.unwrap();
    store.put_record("run", "12345").await.unwrap();
    let truncate = "UPDATE slack_triage_records SET body = substr(body, 1, length(body) - 1)";
    database.connect_admin().await.batch_execute(truncate).await.unwrap();
    assert_eq!(store.get_record("run").await, Err(StoreError::CorruptRecord("run".into())));
}

#[tokio::test]
async fn migration_from_embedded_store_succeeds_once() {
    let (dir, database) = (tempfile::tempdir().unwrap(), TestDatabase::create().await);
    let (embedded, store) = (
        open_embedded(dir.path()).await.unwrap(),
        open_store(&database.build_url("")).await.unwrap(),
    );
    put_value(&*embedded, "claim", "sent").await;
    embedded.put_record("run", "text").await.unwrap();
    assert_eq!(
        copy_store(&*embedded, &*store).await,
        Ok(CopyStats { entry_count: 1, record_count: 1, ..Default::default() })
    );
    assert_eq!(get_value(&*store, "claim").await.unwrap(), "sent");
    assert_eq!(copy_store(&*embedded, &*store).await, Err(StoreError::TargetNotEmpty));
}

#[tokio::test]
async fn server_restart_preserves_writes_and_locks() {
    let mut database = TestDatabase::create().await;
    let (store, other_store) = (
        open_store(&database.build_url("")).await.unwrap(),
        open_store(&database.build_url("")).await.unwrap(),
    );
    let _lock = store.try_lock("team").await.unwrap().unwrap();
    let restarted = Cell::new(false);
    let writing = async {
        let (mut acknowledged_count, mut unknown_count) = (0, 0);
        while !restarted.get() {
            *if increment_counter(&*store).await.is_ok() {
                &mut acknowledged_count
            } else {
                &mut unknown_count
            } += 1;
        }
        (acknowledged_count, unknown_count)
    };
    let ((acknowledged_count, unknown_count), ()) = tokio::join!(writing, async {
        database.restart_server().await;
        restarted.set(true);
    });

    assert!(unknown_count <= 1, "only a commit in flight may fail");
    let count = increment_counter(&*other_store).await.unwrap() - 1;
    assert!((acknowledged_count..=acknowledged_count + unknown_count).contains(&count));
    assert!(store.try_lock("another").await.unwrap().is_some());
    assert!(other_store.try_lock("team").await.unwrap().is_none());
}

#[tokio::test]
async fn lock_is_released_for_killed_or_paused_process_but_not_idle_process() {
    if let Some(argument) = child::get_argument() {
        let (name, url) = argument.split_once(' ').unwrap();
        let store = open_store(url).await.unwrap();
        let _lock = store.try_lock(name).await.unwrap().unwrap();
        child::send_message("locked");
        return std::future::pending().await;
    }
    let database = TestDatabase::create().await;
    let store = open_store(&database.build_url("")).await.unwrap();
    let [_idle, killed, paused] = ["idle", "killed", "paused"].map(|name| {
        let mut process = ChildProcess::spawn(format!("{name} {}", database.build_url("")));
        process.read_message().unwrap();
        process
    });
    paused.pause_process();
    assert!(store.try_lock("killed").await.unwrap().is_none());
    drop(killed);
    drop(wait_for_lock(&*store, "killed", 10).await);

    assert!(store.try_lock("paused").await.unwrap().is_none());
    drop(wait_for_lock(&*store, "paused", 30).await);
    assert!(store.try_lock("idle").await.unwrap().is_none());
}

#[tokio::test]
async fn locks_share_one_connection_and_are_released_on_close() {
    let database = TestDatabase::create().await;
    let store = open_store(&database.build_url("")).await.unwrap();
    let _locks = join_all(
        (0..50).map(async |index| store.try_lock(&index.to_string()).await.unwrap().unwrap()),
    )
    .await;
    assert_eq!(database.count_connections().await.0, 1);
    store.close().await;
    assert!(
        open_store(&database.build_url("")).await.unwrap().try_lock("49").await.unwrap().is_some()
    );
}

#[tokio::test]
async fn sslmode_and_sslrootcert_match_libpq() {
    let ca = get_setting("CA");
    let leaf = ca.replace("ca.crt", "server.crt");
    // The certificate names 127.0.0.1 and not localhost.
    for (host, query, encrypted) in [
        ("127.0.0.1", String::new(), 1),
        ("127.0.0.1", "sslmode=disable".into(), 0),
        ("localhost", "sslmode=require".into(), 1),
        ("localhost", format!("sslmode=verify-ca&sslrootcert={ca}"), 1),
        ("127.0.0.1", format!("sslmode=verify-full&sslrootcert={leaf}&channel_binding=require"), 1),
    ] {
        let database = TestDatabase::create().await;
        let _store =
            open_store(&database.build_url(&query).replace("127.0.0.1", host)).await.unwrap();
        assert_eq!(database.count_connections().await, (1, encrypted), "{query}");
    }

    let database = TestDatabase::create().await;
    for (host, query, cause) in [
        ("127.0.0.1", "sslmode=verify-full".into(), "UnknownIssuer"),
        ("127.0.0.1", "sslrootcert=system".into(), "UnknownIssuer"),
        ("localhost", format!("sslmode=verify-full&sslrootcert={ca}"), "not valid for name"),
        ("127.0.0.1", format!("sslrootcert={ca}.missing"), "cannot read"),
    ] {
        let message = get_open_error(&database.build_url(&query).replace("127.0.0.1", host)).await;
        assert!(message.contains(cause) && message.contains("sslrootcert"), "{message}");
    }
}

#[tokio::test]
async fn invalid_url_error_has_remediation_and_omits_password() {
    let database = TestDatabase::create().await;
    let url = database.build_url("");
    let (login, address) = url.split_once('@').unwrap();
    let password = login.rsplit_once(':').unwrap().1;
    let unused_address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    database
        .connect_admin()
        .await
        .batch_execute("CREATE ROLE guest LOGIN PASSWORD 'fake-secret'")
        .await
        .unwrap();
    for (url, expected_text) in [
        (format!("postgres://postgres:fake-secret@{address}"), "check the user, password"),
        (format!("postgres://postgres@{address}"), "add the password"),
        (format!("postgres://guest:fake-secret@{address}"), "owner of the database"),
        (format!("postgres://postgres:a@fake-secret@{address}"), "percent-encode"),
        (format!("postgres://postgres@{address}password=a&fake-secret=b"), "percent-encode"),
        (format!("{login}@{unused_address}/x"), "check that it is running"),
        (url.replace("/store_", "/absent_"), "create the database"),
        (url.replace("postgres://", "mysql://"), "postgres://USER"),
        (database.build_url("sslmode=on"), "verify-full"),
        (database.build_url("colour=red"), "colour"),
    ] {
        let message = get_open_error(&url).await;
        assert!(message.contains(expected_text), "{message}");
        assert!(!message.contains(password) && !message.contains("fake-secret"), "{message}");
    }
    database.connect_admin().await.batch_execute("DROP ROLE guest").await.unwrap();
}
