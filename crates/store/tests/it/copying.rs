//! Backing up, restoring and migrating.

use std::fs;

use slack_triage_store::{
    Backup, CopyStats, MemoryStore, Store, StoreError, copy_store, open_embedded, verify_store,
};
use tempfile::tempdir;

use crate::directory::{copy_directory, get_fixture_path, read_files};
use crate::suite::{get_value, put_value};

async fn create_store() -> MemoryStore {
    let store = MemoryStore::default();
    put_value(&store, "a", "1").await;
    put_value(&store, "b", "2").await;
    store.put_record("run", "text").await.unwrap();
    store
}

#[tokio::test]
async fn backup_is_restored_and_not_modified() {
    let (existing, parent) = (tempdir().unwrap(), tempdir().unwrap());
    for directory in [existing.path(), &parent.path().join("backups/monday")] {
        let stats = Ok(CopyStats { entry_count: 2, record_count: 1, ..Default::default() });
        assert_eq!(Backup::create(&create_store().await, directory).await, stats);
        let (files, restored) = (read_files(directory), MemoryStore::default());
        assert!(files.keys().all(|path| !path.to_string_lossy().contains("partial")));

        assert_eq!(Backup::open(directory).await.unwrap().restore_into(&restored).await, stats);
        assert_eq!(get_value(&restored, "b").await.unwrap(), "2");
        assert_eq!(restored.get_record("run").await.unwrap().unwrap(), "text");
        assert!(read_files(directory) == files);
    }
}

#[tokio::test]
async fn format_1_backup_is_restored_and_not_modified() {
    let (directory, restored) = (copy_directory(&get_fixture_path()), MemoryStore::default());
    let stats = Backup::open(directory.path()).await.unwrap().restore_into(&restored).await;
    assert_eq!(stats, Ok(CopyStats { entry_count: 2, record_count: 1, ..Default::default() }));
    assert!(read_files(directory.path()) == read_files(&get_fixture_path()));
}

#[tokio::test]
async fn backup_that_was_used_as_state_directory_is_restored_with_its_changes() {
    let directory = tempdir().unwrap();
    Backup::create(&create_store().await, directory.path()).await.unwrap();
    let store = open_embedded(directory.path()).await.unwrap();
    put_value(&*store, "c", "3").await;
    store.close().await;
    assert_eq!(Backup::open(directory.path()).await.unwrap().get_stats().entry_count, 3);
}

#[tokio::test]
async fn backup_with_missing_record_is_rejected() {
    let directory = tempdir().unwrap();
    Backup::create(&create_store().await, directory.path()).await.unwrap();
    fs::remove_file(directory.path().join("records/run.record")).unwrap();
    let error = Backup::open(directory.path()).await.err().unwrap();
    assert!(error.to_string().contains("the record \"run\" is missing"), "{error}");
}

#[tokio::test]
async fn failed_backup_leaves_nothing() {
    let (state, parent) = (tempdir().unwrap(), tempdir().unwrap());
    let store = open_embedded(state.path()).await.unwrap();
    fs::create_dir(state.path().join("records/unreadable.record")).unwrap();
    Backup::create(&*store, &parent.path().join("monday")).await.unwrap_err();
    assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn corrupt_record_is_named_and_does_not_prevent_backup() {
    let (state, backup) = (tempdir().unwrap(), tempdir().unwrap());
    let store = open_embedded(state.path()).await.unwrap();
    copy_store(&create_store().await, &*store).await.unwrap();
    fs::write(state.path().join("records/run.record"), "").unwrap();
    let stats =
        CopyStats { entry_count: 2, record_count: 0, corrupt_record_names: vec!["run".into()] };
    assert_eq!(verify_store(&*store).await, Ok(stats.clone()));
    assert_eq!(Backup::create(&*store, backup.path()).await, Ok(stats));
}

#[tokio::test]
async fn non_empty_target_is_rejected() {
    let [source, with_entry, with_record] = [(); 3].map(|()| MemoryStore::default());
    put_value(&source, "a", "1").await;
    put_value(&with_entry, "b", "2").await;
    with_record.put_record("run", "text").await.unwrap();
    for target in [with_entry, with_record] {
        assert_eq!(copy_store(&source, &target).await, Err(StoreError::TargetNotEmpty));
        assert_eq!(get_value(&target, "a").await, None);
    }
}
