//! `state`, `doctor` and `run` with a corrupt state directory, backup or record.

use std::fs;
use std::path::Path;

use crate::support::cli_harness::CliHarness;
use crate::support::migration::MigrationFixture;

fn truncate_file(path: &Path) {
    let bytes = fs::read(path).unwrap();
    fs::write(path, &bytes[..200]).unwrap();
}

#[tokio::test]
async fn corrupt_backup_is_refused_before_state_directory_is_created() {
    let harness = CliHarness::new().await;
    MigrationFixture::seed_store(&harness).await;
    harness.run_command("state backup saved").await.assert_exit_code(0);
    let doctor = "doctor --no-model --backup saved";
    harness
        .run_command(doctor)
        .await
        .assert_exit_code(0)
        .assert_output_contains("saved can be restored");

    truncate_file(&harness.resolve_path("saved/sled/db"));
    harness.run_command(doctor).await.assert_exit_code(1).assert_output_contains("FAIL backup");
    fs::remove_dir_all(harness.resolve_path("state")).unwrap();
    let output = harness.run_command("state restore saved").await;
    output.assert_exit_code(1).assert_output_contains("saved/sled is corrupt");
    assert!(!harness.resolve_path("state").exists());
}

#[tokio::test]
async fn corrupt_state_directory_is_refused_by_every_command() {
    let harness = CliHarness::new().await;
    MigrationFixture::seed_store(&harness).await;
    truncate_file(&harness.resolve_path("state/sled/db"));
    for command in ["doctor --no-model", "run --key first", "state backup saved"] {
        harness
            .run_command(command)
            .await
            .assert_exit_code(1)
            .assert_output_contains("state/sled is corrupt");
    }
    assert!(harness.render_digests().len() == 1 && !harness.resolve_path("saved").exists());
}

#[tokio::test]
async fn corrupt_record_is_named_and_later_digests_are_posted() {
    let harness = CliHarness::new().await;
    MigrationFixture::seed_store(&harness).await;
    for file in fs::read_dir(harness.resolve_path("state/records")).unwrap() {
        truncate_file(&file.unwrap().path());
    }
    for (command, exit_code) in [("doctor --no-model", 1), ("state backup saved", 3)] {
        let output = harness.run_command(command).await;
        output.assert_exit_code(exit_code).assert_output_contains(".plan.json is corrupt");
    }
    harness.run_command("run --key second").await.assert_exit_code(0);
    assert!(harness.render_digests()[1].contains("payments certificate"));
}
