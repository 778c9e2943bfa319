//! Flips a byte of each file of a state directory and of a backup, or truncates the file. The
//! result must be an error that names the corruption, or all of the data.
//!
//! `STORE_CORRUPTION_OFFSETS` sets the number of offsets in each file.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use slack_triage_store::{
    Backup, Commit, MemoryStore, Store, StoreError, open_embedded, verify_store,
};
use tempfile::{TempDir, tempdir};

use crate::directory::{copy_directory, get_fixture_path, read_files, write_file};
use crate::suite::{apply_commit, put_value};

/// The value of each entry and record.
type Contents = BTreeMap<String, String>;

async fn read_contents(store: &dyn Store) -> Result<Contents, StoreError> {
    let entries = store.list("", "").await?;
    let mut contents: Contents = entries.into_iter().map(|it| (it.key, it.value)).collect();
    for name in store.list_record_names().await? {
        contents.insert(format!("record {name}"), store.get_record(&name).await?.unwrap());
    }
    Ok(contents)
}

async fn read_state_directory(directory: &Path) -> Result<Contents, StoreError> {
    let store = open_embedded(directory).await?;
    let contents = read_contents(&*store).await;
    store.close().await;
    contents
}

async fn read_backup(directory: &Path) -> Result<Contents, StoreError> {
    let (backup, store) = (Backup::open(directory).await?, MemoryStore::default());
    backup.restore_into(&store).await.expect("the restore of a verified backup failed");
    read_contents(&store).await
}

/// The log spans two segments, and has commits both before and after sled's last snapshot.
async fn create_state_directory() -> TempDir {
    let (directory, mut random) = (tempdir().unwrap(), fastrand::Rng::with_seed(3));
    for session in 0..2 {
        let store = open_embedded(directory.path()).await.unwrap();
        for index in 0..30 {
            let value = (0..random.usize(..18_000)).map(|_| random.alphanumeric()).collect();
            let commit = Commit::default().delete(format!("item/{}", random.u8(..40)));
            apply_commit(&*store, commit.put(format!("item/{}", session * 20 + index), value))
                .await;
        }
        store.put_record(&format!("{session}.json"), r#"{"text": "Refunds fail"}"#).await.unwrap();
        store.close().await;
    }
    directory
}

async fn assert_corruption_is_detected(
    original: &Path,
    read_directory: impl AsyncFn(&Path) -> Result<Contents, StoreError>,
) {
    let offset_count =
        std::env::var("STORE_CORRUPTION_OFFSETS").map_or(4, |count| count.parse().unwrap());
    let expected = read_directory(copy_directory(original).path()).await.unwrap();
    let (mut random, mut rejected_count, mut intact_count) = (fastrand::Rng::with_seed(5), 0, 0);
    for (name, bytes) in read_files(original) {
        // One random offset in each of `count` equal ranges.
        let count = bytes.len().min(offset_count);
        for index in 0..count {
            let offset =
                random.usize(index * bytes.len() / count..(index + 1) * bytes.len() / count);
            let mut flipped = bytes.clone();
            flipped[offset] ^= random.u8(1..);
            for (kind, corrupt_bytes) in [("flip", &flipped[..]), ("truncation", &bytes[..offset])]
            {
                let (copy, case) =
                    (copy_directory(original), format!("{kind} of {name:?} at {offset}"));
                write_file(copy.path(), &name, corrupt_bytes);
                match read_directory(copy.path()).await {
                    Ok(contents) => {
                        assert!(contents == expected, "data was lost after a {case}");
                        intact_count += 1;
                    }
                    Err(
                        StoreError::Corrupt { .. }
                        | StoreError::CorruptBackup { .. }
                        | StoreError::CorruptRecord(_)
                        | StoreError::NewerFormat(_),
                    ) => {
                        let retry = read_directory(copy.path()).await.ok();
                        assert!(
                            retry.is_none_or(|it| it == expected),
                            "a retry returned incorrect data after a {case}"
                        );
                        rejected_count += 1;
                    }
                    Err(error) => panic!("a {case} was not reported as corruption: {error}"),
                }
            }
        }
    }
    println!("{rejected_count} rejected, {intact_count} intact");
    assert!(rejected_count > 0);
}

#[tokio::test]
async fn corrupt_state_directory_is_rejected_or_intact() {
    let directory = create_state_directory().await;
    assert_corruption_is_detected(directory.path(), read_state_directory).await;
}

#[tokio::test]
async fn corrupt_backup_is_rejected_or_intact() {
    let (state, backup) = (create_state_directory().await, tempdir().unwrap());
    Backup::create(&*open_embedded(state.path()).await.unwrap(), backup.path()).await.unwrap();
    assert_corruption_is_detected(backup.path(), read_backup).await;
}

#[tokio::test]
async fn corruption_is_found_while_server_runs() {
    let directory = tempdir().unwrap();
    let server = open_embedded(directory.path()).await.unwrap();
    let (client, log_path) =
        (open_embedded(directory.path()).await.unwrap(), directory.path().join("sled/db"));
    put_value(&*server, "claim", "was sent").await;
    assert_eq!(verify_store(&*client).await.unwrap().entry_count, 1);

    let mut log = fs::read(&log_path).unwrap();
    let offset = log.windows(8).position(|bytes| bytes == b"was sent").unwrap();
    log[offset] ^= 1;
    fs::write(&log_path, log).unwrap();
    let error = verify_store(&*client).await.unwrap_err().to_string();
    assert!(error.contains("it contains 0 of the 1 commits"), "{error}");
}

#[tokio::test]
async fn truncated_format_1_directory_is_rejected() {
    let directory = copy_directory(&get_fixture_path());
    let log = fs::read(directory.path().join("sled/db")).unwrap();
    let last_commit_offset = log.windows(10).position(|bytes| bytes == b"entry/long").unwrap();
    write_file(directory.path(), "sled/db", &log[..last_commit_offset]);
    let error = read_state_directory(directory.path()).await.unwrap_err().to_string();
    assert!(error.contains("is truncated"), "{error}");
}

#[tokio::test]
async fn format_1_directory_with_dropped_commits_is_rejected_and_not_modified() {
    let directory = copy_directory(&get_fixture_path());
    let mut log = fs::read(directory.path().join("sled/db")).unwrap();
    let offset = log.windows(11).position(|bytes| bytes == b"entry/short").unwrap();
    log[offset] ^= 1;
    write_file(directory.path(), "sled/db", log);
    let files = read_files(directory.path());

    let error = read_state_directory(directory.path()).await.unwrap_err().to_string();
    assert!(error.contains("it contains 0 of the 2 commits"), "{error}");
    assert!(matches!(read_backup(directory.path()).await, Err(StoreError::CorruptBackup { .. })));
    assert!(read_files(directory.path()) == files);
}
