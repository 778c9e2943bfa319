//! Store errors. Each message names the cause and the remediation, and none contains a password.

use serde::{Deserialize, Serialize};

use crate::constants::{FORMAT_VERSION, MAX_KEY_BYTES, MAX_RECORD_NAME_BYTES};

/// Serialized over the Unix socket, so the serde names must stay compatible between releases.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum StoreError {
    #[error("the disk that contains the state is full; free some space on it")]
    DiskFull,

    #[error(
        "the state has format {0}, but this release reads format {FORMAT_VERSION}; upgrade slack-triage"
    )]
    NewerFormat(u32),

    #[error(
        "cannot use {path}: {cause}; check that the state directory is on a local disk and that this user owns it"
    )]
    #[serde(rename = "Folder")]
    Io { path: String, cause: String },

    #[error(
        "the state in {path} is corrupt: {cause}; move the state directory away, then run `slack-triage state restore` or start with empty state"
    )]
    #[serde(rename = "Damaged")]
    Corrupt { path: String, cause: String },

    #[error("the backup in {path} is corrupt: {cause}; use another backup")]
    CorruptBackup { path: String, cause: String },

    #[error("the record {0} is corrupt: it is truncated or altered")]
    CorruptRecord(String),

    #[error(
        "an older release of slack-triage is using the state in {path}; stop it, so that this release can upgrade the state"
    )]
    OlderReleaseRunning { path: String },

    #[error(
        "the state in {path} belongs to user {uid}, who could not use files written by root; \
         run this command as that user (sudo -u '#{uid}')"
    )]
    #[serde(rename = "OtherOwner")]
    OwnerMismatch { path: String, uid: u32 },

    #[error(
        "another slack-triage process has locked the state in {path} and has not responded for {seconds} s; \
         if it is paused, resume or terminate it"
    )]
    #[serde(rename = "HolderSilent")]
    ServerTimeout { path: String, seconds: u64 },

    #[error(
        "the process that served the state exited during a write, which may or may not have been applied; try again"
    )]
    OutcomeUnknown,

    #[error("cannot use the database URL: {0}")]
    BadUrl(String),

    #[error("PostgreSQL at {server}: {cause}; {fix}")]
    Database { server: String, cause: String, fix: String },

    #[error(
        "a key of {0} bytes is longer than the limit of {MAX_KEY_BYTES}; shorten the name it is derived from"
    )]
    KeyTooLong(usize),

    #[error(
        "{0:?} is not a valid record name; use 1 to {MAX_RECORD_NAME_BYTES} letters, digits, dots, dashes or underscores"
    )]
    BadRecordName(String),

    #[error("the target already contains state; copy into a new directory or an empty database")]
    TargetNotEmpty,

    #[error(
        "the store is closed because this process is shutting down; try again once it has restarted"
    )]
    Closed,
}
