//! The upgrade from format 1: in PostgreSQL, and under a kill at each write of a state directory.
//!
//! `KILL_STRIDE=1` tests every write.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use triage_engine::repository::Repositories;

use crate::database::PostgresServer;
use crate::read_size_from_env;
use crate::strace::kill_at_write;
use crate::support::cli_harness::CliHarness;
use crate::support::saved_workspace::{
    FORMAT_1_FIXTURE, assert_records_replay, assert_service_resumes, copy_recursively,
    get_fixture_path,
};

#[tokio::test]
async fn format_1_database_opens_without_data_loss() {
    let (server, mut harness) = (PostgresServer::acquire_lock().await, CliHarness::new().await);
    let url = server.create_database().await;
    let mut psql = Command::new("psql");
    psql.args([&url, "-qX", "--set=ON_ERROR_STOP=1", "--output=/dev/null", "--file"]);
    assert!(
        psql.arg(get_fixture_path(FORMAT_1_FIXTURE, "postgres.sql")).status().unwrap().success()
    );

    harness.set_env("SLACK_TRIAGE_DATABASE_URL", &url);
    assert_records_replay(&harness).await;
    let store = triage_store::open_postgres(&url.into()).await.unwrap();
    assert_service_resumes(FORMAT_1_FIXTURE, store).await;
}

/// Completes the upgrade of `directory`, and returns the value of each entry and record.
async fn read_upgraded_state(directory: &Path) -> BTreeMap<String, String> {
    let store = triage_store::open_embedded(directory).await.unwrap();
    Repositories::open(store.clone()).await.unwrap();
    let entries = store.list("", "").await.unwrap();
    let mut values: BTreeMap<_, _> = entries.into_iter().map(|it| (it.key, it.value)).collect();
    for name in store.list_record_names().await.unwrap() {
        values.insert(name.clone(), store.get_record(&name).await.unwrap().unwrap());
    }
    store.close().await;
    values
}

#[tokio::test]
async fn kill_at_any_write_of_upgrade_loses_nothing() {
    let harness = CliHarness::new().await;
    let directory = harness.resolve_path("state");
    let copy_fixture =
        || copy_recursively(&get_fixture_path(FORMAT_1_FIXTURE, "state"), &directory);
    copy_fixture();
    // The scenarios show that the result of an uninterrupted upgrade is complete.
    let expected = read_upgraded_state(&directory).await;

    let mut kills_by_format = BTreeMap::<String, usize>::new();
    for write_number in (1..).step_by(read_size_from_env("KILL_STRIDE", 7)) {
        std::fs::remove_dir_all(&directory).unwrap();
        copy_fixture();
        // `runs` upgrades the state and writes nothing else.
        let was_killed = kill_at_write(&harness, &["runs"], write_number).await.was_killed;
        let format = std::fs::read_to_string(directory.join("format")).unwrap();
        if format == "1\n" {
            let original_log = std::fs::read(get_fixture_path(FORMAT_1_FIXTURE, "state/sled/db"));
            let log = std::fs::read(directory.join("sled/db"));
            assert!(
                log.unwrap() == original_log.unwrap(),
                "write {write_number} precedes the marker"
            );
        }
        assert!(read_upgraded_state(&directory).await == expected, "kill at write {write_number}");
        if !was_killed {
            break;
        }
        *kills_by_format.entry(format).or_default() += 1;
    }
    println!("kills by format marker: {kills_by_format:?}");
    assert_eq!(kills_by_format.len(), 2);
}
