//! Tests that require root: a full disk, and a directory owned by another user.

use std::fs;
use std::process::Command;

use slack_triage_store::{Backup, Commit, MemoryStore, Store, StoreError, open_embedded};
use tempfile::{TempDir, tempdir};

use crate::suite::{get_value, put_value};

const DISK_BYTES: usize = 4 << 20;

struct TmpfsMount(TempDir);

impl TmpfsMount {
    fn mount() -> Self {
        let dir = tempdir().unwrap();
        let size = format!("size={DISK_BYTES}");
        let mounted = Command::new("mount")
            .args(["-t", "tmpfs", "-o", &size, "tmpfs"])
            .arg(dir.path())
            .status();
        assert!(mounted.unwrap().success(), "mounting a tmpfs needs root");
        Self(dir)
    }
}

impl Drop for TmpfsMount {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(self.0.path()).status();
    }
}

#[tokio::test]
async fn full_disk_loses_no_data_and_recovers_without_restart() {
    // Commit sizes range from a fraction of a sled segment to more than one segment.
    for (value_bytes, key_count) in
        [(500, 1), (3_000, 1), (3_000, 100), (40_000, 8), (300_000, 1), (300_000, 3)]
    {
        for free_bytes in [0, 20_000, 150_000, 400_000, 700_000, 1_500_000] {
            let disk = TmpfsMount::mount();
            let (state, filler_path) = (disk.0.path().join("state"), disk.0.path().join("filler"));
            let (server, client) =
                (open_embedded(&state).await.unwrap(), open_embedded(&state).await.unwrap());
            put_value(&*server, "claim", "sent").await;
            server.put_record("run", "text").await.unwrap();
            fs::write(&filler_path, vec![1; DISK_BYTES]).unwrap_err();
            let file = fs::File::options().write(true).open(&filler_path).unwrap();
            file.set_len(file.metadata().unwrap().len() - free_bytes).unwrap();
            drop(file);

            let mut acknowledged_count = 0;
            let error = loop {
                let add_write = |commit: Commit, key| {
                    commit.put(format!("fill/{acknowledged_count}/{key}"), "x".repeat(value_bytes))
                };
                match client.commit((0..key_count).fold(Commit::default(), add_write)).await {
                    Ok(_) => acknowledged_count += 1,
                    Err(error) => break error,
                }
            };
            assert_eq!(error, StoreError::DiskFull);
            assert_eq!(
                server.put_record("run", &"x".repeat(DISK_BYTES)).await,
                Err(StoreError::DiskFull)
            );
            let result_while_full = server.get("claim").await.map(|entry| entry.unwrap().value);
            assert!(
                [Ok("sent".into()), Err(StoreError::DiskFull)].contains(&result_while_full),
                "{result_while_full:?}"
            );

            fs::remove_file(&filler_path).unwrap();
            put_value(&*client, "later", "sent").await;
            server.close().await;
            let entry_count = client.list("fill/", "").await.unwrap().len();
            assert!(
                [acknowledged_count * key_count, (acknowledged_count + 1) * key_count]
                    .contains(&entry_count),
                "{entry_count} of {value_bytes} bytes"
            );
            assert_eq!(
                [
                    get_value(&*client, "claim").await.unwrap(),
                    get_value(&*client, "later").await.unwrap()
                ],
                ["sent"; 2]
            );
            assert_eq!(client.get_record("run").await.unwrap().unwrap(), "text");
        }
    }
}

#[tokio::test]
async fn backup_to_full_disk_leaves_nothing_and_read_only_backup_is_restored() {
    let source = MemoryStore::default();
    put_value(&source, "claim", &"x".repeat(600_000)).await;
    source.put_record("run", &"x".repeat(100_000)).await.unwrap();
    let disk = TmpfsMount::mount();
    let (directory, filler_path) = (disk.0.path().join("backup"), disk.0.path().join("filler"));
    for free_bytes in (0..700_000).step_by(50_000) {
        fs::write(&filler_path, vec![1; DISK_BYTES - free_bytes]).unwrap_or_default();
        assert_eq!(Backup::create(&source, &directory).await, Err(StoreError::DiskFull));
        assert_eq!(fs::read_dir(disk.0.path()).unwrap().count(), 1, "{free_bytes} bytes free");
    }

    let disk = TmpfsMount::mount();
    Backup::create(&source, disk.0.path()).await.unwrap();
    let read_only = TmpfsMount(tempdir().unwrap());
    let mut mount = Command::new("mount");
    mount.args(["--bind", "--read-only"]).args([disk.0.path(), read_only.0.path()]);
    assert!(mount.status().unwrap().success());
    let backup = Backup::open(read_only.0.path()).await.unwrap();
    let stats = backup.restore_into(&MemoryStore::default()).await.unwrap();
    assert_eq!((stats.entry_count, stats.record_count), (1, 1));
}

#[tokio::test]
async fn root_cannot_open_state_of_another_user() {
    let dir = tempdir().unwrap();
    open_embedded(dir.path()).await.unwrap().close().await;
    std::os::unix::fs::chown(dir.path().join("format"), Some(12345), None).unwrap();
    assert!(matches!(
        open_embedded(dir.path()).await,
        Err(StoreError::OwnerMismatch { uid: 12345, .. })
    ));
}
