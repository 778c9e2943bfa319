//! Tests exports in the layouts and encodings that users provide.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use slack_triage_slack::export::{Export, ExportError, MAX_FILE_BYTES};
use tempfile::TempDir;
use triage_core::message::AccountType;
use triage_core::source::{FetchStatus, SourceBatch};
use zip::write::SimpleFileOptions;

use crate::select::{
    build_message, build_reply, build_top_level_message, minutes_to_timestamp, minutes_to_ts,
    summarize_batch,
};

const MINUTES_PER_DAY: i64 = 24 * 60;

type FileTree = Vec<(String, Vec<u8>)>;

fn build_file(path: &str, content: Value) -> (String, Vec<u8>) {
    (path.to_owned(), content.to_string().into_bytes())
}

/// Minute 0 is 08:00 UTC on 2027-01-15.
fn build_valid_tree() -> FileTree {
    let profile = json!({"user_profile": {"display_name": "Dana", "team": "T1"}});
    let link = "see <https://acme.slack.com/archives/C1/p1800000000000000> and <#G1|board>";
    vec![
        build_file(
            "channels.json",
            json!([{"id": "C1", "name": "ops"}, {"id": "C2", "name": "café"}]),
        ),
        build_file("groups.json", json!([{"id": "G1", "name": "board"}])),
        build_file("dms.json", json!([{"id": "D1"}])),
        build_file(
            "users.json",
            json!([{"id": "U1", "team_id": "T1", "profile": {"display_name": "Dana"}}]),
        ),
        build_file("ops/2027-01-15.json", json!([build_message(1, "ask <@U1>", profile)])),
        build_file(
            "ops/2027-01-20.json",
            json!([build_message(
                5 * MINUTES_PER_DAY,
                "joined",
                json!({"subtype": "channel_join"})
            )]),
        ),
        build_file("café/2027-01-15.json", json!([build_top_level_message(2, link)])),
        build_file("board/2027-01-15.json", json!([build_top_level_message(3, "merger")])),
        build_file("D1/2027-01-15.json", json!([build_top_level_message(4, "psst")])),
    ]
}

fn add_files(mut tree: FileTree, added: impl IntoIterator<Item = (String, Vec<u8>)>) -> FileTree {
    for (path, content) in added {
        tree.retain(|(other, _)| *other != path);
        tree.push((path, content));
    }
    tree
}

fn build_renamed_tree(rename: impl Fn(&str) -> String) -> FileTree {
    build_valid_tree().into_iter().map(|(path, content)| (rename(&path), content)).collect()
}

fn write_directory(tree: &FileTree) -> TempDir {
    let directory = TempDir::new().unwrap();
    for (path, content) in tree {
        let path = directory.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    directory
}

fn write_zip(tree: &FileTree, directory: &TempDir) -> PathBuf {
    let path = directory.path().join("export.zip");
    let mut zip = zip::ZipWriter::new(File::create(&path).unwrap());
    for (name, content) in tree {
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap();
    path
}

fn replace_bytes(path: &Path, old: &[u8], new: &[u8]) {
    let mut bytes = fs::read(path).unwrap();
    while let Some(offset) = bytes.windows(old.len()).position(|window| window == old) {
        bytes[offset..offset + old.len()].copy_from_slice(new);
    }
    fs::write(path, bytes).unwrap();
}

fn read_export(path: &Path, channels: &[&str]) -> Result<Vec<SourceBatch>, ExportError> {
    let channels: Vec<String> = channels.iter().map(|&name| name.to_owned()).collect();
    Export::open(path)?.read_channels(
        &channels,
        minutes_to_timestamp(0),
        minutes_to_timestamp(MINUTES_PER_DAY),
        &[],
    )
}

fn read_tree(tree: &FileTree, channels: &[&str]) -> Result<Vec<SourceBatch>, ExportError> {
    read_export(write_directory(tree).path(), channels)
}

#[test]
fn public_channels_are_read_with_names_and_links() {
    let [cafe, ops] = &read_tree(&build_valid_tree(), &[]).unwrap()[..] else {
        panic!("expected two public channels")
    };
    assert_eq!((&*cafe.source.name, &ops.fetch_status), ("#café", &FetchStatus::Read));
    assert!(cafe.messages[0].text.ends_with("and #private-channel"));
    assert_eq!(summarize_batch(ops), ["+ask @Dana"]);
    assert_eq!(ops.messages[0].author.account_type, AccountType::Member);
    assert_eq!(ops.messages[0].url, "https://acme.slack.com/archives/C1/p1800000060000000");
}

#[test]
fn workspace_url_ignores_links_to_other_workspaces() {
    let link =
        build_top_level_message(2, "<https://other.slack.com/archives/C9/p1800000000000000>");
    let tree = add_files(build_valid_tree(), [build_file("café/2027-01-15.json", json!([link]))]);
    assert!(
        read_tree(&tree, &[]).unwrap()[0].messages[0]
            .url
            .starts_with("https://slack.com/archives/C2/")
    );
}

#[test]
fn channel_references_select_public_and_private_channels() {
    let references = ["#BOARD", "d1", " CAFE\u{301}", "https://acme.slack.com/archives/C1", "ops"];
    let batches = read_tree(&build_valid_tree(), &references).unwrap();
    let actual: Vec<_> =
        batches.iter().map(|batch| (&*batch.source.name, batch.messages.len())).collect();
    assert_eq!(actual, [("#board", 1), ("#D1", 1), ("#café", 1), ("#ops", 1)]);
}

#[test]
fn layouts_and_encodings_produce_same_batches() {
    let expected = read_tree(&build_valid_tree(), &[]).unwrap();
    let build_reencoded_tree = |encode: fn(String) -> Vec<u8>| -> FileTree {
        let decode_text = |content| String::from_utf8(content).unwrap();
        build_valid_tree()
            .into_iter()
            .map(|(path, content)| (path, encode(decode_text(content))))
            .collect()
    };
    let finder_files = [("__MACOSX/x/ops/._2027-01-15.json".to_owned(), vec![0, 5])];
    let slackdump_files = [
        build_file("__uploads/F1/channels.json", json!({})),
        build_file("mpims.json", json!(null)),
    ];
    let variants = [
        build_valid_tree(),
        build_renamed_tree(|path| format!("Downloads/Acme export/{path}")),
        add_files(
            build_renamed_tree(|path| format!("x/{}", path.replace('é', "e\u{301}"))),
            finder_files,
        ),
        add_files(build_valid_tree(), slackdump_files),
        build_renamed_tree(|path| path.replace('é', "├⌐")),
        build_renamed_tree(|path| path.replace("users.json", "org_users.json")),
        build_renamed_tree(|path| {
            if path == "users.json" { "org_users.json".into() } else { format!("teams/a/{path}") }
        }),
        build_valid_tree().into_iter().filter(|(path, _)| path != "users.json").collect(),
        build_reencoded_tree(|text| format!("\u{feff}{text}\r\n").into_bytes()),
        build_reencoded_tree(|text| text.replace('/', "\\/").into_bytes()),
        build_reencoded_tree(|text| {
            format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
        }),
    ];
    for (index, tree) in variants.iter().enumerate() {
        assert_eq!(read_tree(tree, &[]).unwrap(), expected, "directory {index}");
        assert_eq!(
            read_export(&write_zip(tree, &write_directory(&vec![])), &[]).unwrap(),
            expected,
            "ZIP {index}"
        );
    }

    // Explorer's backslashes, with `é` in code page 437 and then in UTF-8 that is not flagged.
    for (placeholder, bytes) in [("caf?", &b"caf\x82"[..]), ("caf??", "café".as_bytes())] {
        let directory = write_directory(&vec![]);
        let zip = write_zip(
            &build_renamed_tree(|path| path.replace('/', "\\").replace("café", placeholder)),
            &directory,
        );
        replace_bytes(&zip, placeholder.as_bytes(), bytes);
        assert_eq!(read_export(&zip, &[]).unwrap(), expected);
    }
}

#[test]
fn ambiguous_directory_names_are_reported_as_unread() {
    let tree = vec![
        build_file(
            "channels.json",
            json!([{"id": "C1", "name": "障害"}, {"id": "C2", "name": "雑談"}]),
        ),
        build_file("ÅßèQ/2027-01-15.json", json!([build_top_level_message(1, "a")])),
        build_file("ÄGÆk/2027-01-15.json", json!([build_top_level_message(2, "b")])),
    ];
    let batches = read_tree(&tree, &[]).unwrap();
    assert!(
        matches!(&batches[0].fetch_status, FetchStatus::Unread { reason } if reason.contains("corrupted"))
    );
}

#[test]
fn channel_without_directory_is_empty_only_if_all_directories_match() {
    let get_fetch_status = |directory_name: &str| {
        let tree = build_renamed_tree(|path| path.replace("ops/", directory_name));
        read_tree(&tree, &["ops"]).unwrap().remove(0).fetch_status
    };
    assert!(matches!(get_fetch_status("ops copy/"), FetchStatus::Unread { .. }));
    assert_eq!(get_fetch_status("FC_F1_Notes/"), FetchStatus::Read);
}

#[test]
fn time_range_includes_day_files_of_any_time_zone() {
    let (west, east) = (
        build_file("ops/2027-01-14.json", json!([build_top_level_message(0, "west")])),
        build_file("ops/2027-01-16.json", json!([build_top_level_message(600, "east")])),
    );
    let export = write_directory(&add_files(build_valid_tree(), [west, east]));
    let batches = Export::open(export.path()).unwrap().read_channels(
        &["ops".into()],
        minutes_to_timestamp(0),
        minutes_to_timestamp(601),
        &[],
    );
    assert_eq!(summarize_batch(&batches.unwrap()[0]), ["+west", "+ask @Dana", "+east"]);
}

#[test]
fn late_reply_loads_only_day_files_of_its_thread() {
    let (root, middle) = (-3_653 * MINUTES_PER_DAY, -365 * MINUTES_PER_DAY);
    let build_tree = |replies: Value| {
        let root_fields =
            json!({"thread_ts": minutes_to_ts(root), "reply_count": 2, "replies": replies});
        add_files(
            build_valid_tree(),
            [
                build_file(
                    "ops/2017-01-14.json",
                    json!([
                        build_message(root, "root", root_fields),
                        build_top_level_message(root + 1, "other")
                    ]),
                ),
                ("ops/2020-06-01.json".to_owned(), b"invalid".to_vec()),
                build_file("ops/2026-01-15.json", json!([build_reply(middle, root, "middle")])),
                build_file("ops/2027-01-15.json", json!([build_reply(1, root, "late")])),
            ],
        )
    };
    let listed = &read_tree(
        &build_tree(json!([{"ts": minutes_to_ts(middle)}, {"ts": minutes_to_ts(1)}])),
        &["ops"],
    )
    .unwrap()[0];
    assert_eq!(summarize_batch(listed), ["root", "middle", "+late"]);
    assert_eq!(listed.fetch_status, FetchStatus::Read);
    // If a root does not list its replies, every later day file is searched for them.
    let unlisted = &read_tree(&build_tree(json!(null)), &["ops"]).unwrap()[0];
    assert_eq!(unlisted.messages, listed.messages);
    assert!(unlisted.fetch_status.reason().unwrap().contains("2020-06-01.json"));
}

#[test]
fn truncated_day_file_keeps_preceding_messages() {
    let truncated =
        format!("[{}, {{\"ts\": \"18", build_top_level_message(9, "before the cut")).into_bytes();
    let batches = read_tree(
        &add_files(build_valid_tree(), [("ops/2027-01-16.json".to_owned(), truncated)]),
        &[],
    )
    .unwrap();
    assert_eq!(batches[0].fetch_status, FetchStatus::Read);
    assert_eq!(summarize_batch(&batches[1]), ["+ask @Dana", "+before the cut"]);
    assert_eq!(
        batches[1].fetch_status.reason(),
        Some("2027-01-16.json is truncated; restore it from the original export")
    );
}

#[test]
fn last_activity_ignores_notices_and_private_channels() {
    let directory = write_directory(&build_valid_tree());
    let export = Export::open(directory.path()).unwrap();
    assert_eq!(export.find_last_activity(&[]).unwrap(), minutes_to_timestamp(2));
    assert_eq!(export.find_last_activity(&["ops".into()]).unwrap(), minutes_to_timestamp(1));
}

#[test]
fn invalid_input_error_includes_remediation() {
    let directory = write_directory(&build_valid_tree());
    let zip = write_zip(&build_valid_tree(), &directory);
    File::options().write(true).open(&zip).unwrap().set_len(300).unwrap();
    let two_exports = add_files(
        build_renamed_tree(|path| format!("a/{path}")),
        build_renamed_tree(|path| format!("b/{path}")),
    );
    let invalid_tree =
        add_files(build_valid_tree(), [("channels.json".to_owned(), b"[\n{,".to_vec())]);
    for (result, message) in [
        (read_export(directory.path(), &["opps"]), "no channel opps. Choose from: #ops, "),
        (read_export(&directory.path().join("gone"), &[]), "cannot open"),
        (read_export(&directory.path().join("ops"), &[]), "has no channels.json"),
        (read_export(&directory.path().join("users.json"), &[]), "is not a ZIP file"),
        (read_export(&zip, &[]), "truncated or corrupt. Download it again."),
        (read_tree(&two_exports, &[]), "multiple exports (./a, ./b)"),
        (read_tree(&invalid_tree, &[]), "channels.json is not valid JSON at line 2"),
    ] {
        let error = result.unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn size_limit_applies_regardless_of_declared_zip_size() {
    let size: u32 = 70_001;
    let padded = format!("[{}]", " ".repeat(size as usize - 2)).into_bytes();
    let read_with_declared_size = |declared_size: u32| {
        let directory = write_directory(&vec![]);
        let zip = write_zip(
            &add_files(build_valid_tree(), [("ops/2027-01-15.json".to_owned(), padded.clone())]),
            &directory,
        );
        replace_bytes(&zip, &size.to_le_bytes(), &declared_size.to_le_bytes());
        read_export(&zip, &["ops"])
    };
    assert!(matches!(
        read_with_declared_size(MAX_FILE_BYTES as u32 + 1),
        Err(ExportError::FileTooLarge(_))
    ));
    assert!(matches!(
        read_with_declared_size(1_000).unwrap()[0].fetch_status,
        FetchStatus::Partial { .. }
    ));
}

#[test]
fn oversized_message_is_skipped() {
    for (padding, expected_count) in [((1 << 20) - 100, 2), (1 << 20, 1)] {
        let large = build_message(1, "large", json!({"padding": "x".repeat(padding)}));
        let tree = add_files(
            build_valid_tree(),
            [build_file(
                "ops/2027-01-15.json",
                json!([large, build_top_level_message(2, "small")]),
            )],
        );
        let batch = read_tree(&tree, &["ops"]).unwrap().remove(0);
        assert_eq!(batch.messages.len(), expected_count);
        let is_reported =
            batch.fetch_status.reason().is_some_and(|reason| reason.contains("over 1 MiB"));
        assert_eq!(is_reported, expected_count == 1);
    }
}

#[test]
fn oversized_list_is_rejected() {
    let users = format!("[{}0]", "0,".repeat(1_000_000)).into_bytes();
    let tree = add_files(build_valid_tree(), [("users.json".to_owned(), users)]);
    let error = read_tree(&tree, &[]).unwrap_err().to_string();
    assert!(error.contains("users.json lists more than 1000000 entries"), "{error}");
}
