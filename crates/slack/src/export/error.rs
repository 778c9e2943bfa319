//! Errors from reading an export. Each message includes a remediation.

use std::path::PathBuf;

use super::{MAX_FILE_BYTES, MAX_FILES, MAX_MESSAGES, MAX_READ_BYTES};

const RANGE_REMEDIATION: &str =
    "Name fewer channels with --channel, or a shorter time with --since.";

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error(
        "cannot open {path}: {cause}. Give the path of a Slack export's ZIP file or directory."
    )]
    OpenFailed { path: PathBuf, cause: std::io::Error },
    #[error(
        "{0} is not a ZIP file. Give a Slack export's ZIP file, or the directory that it unpacks to."
    )]
    NotZip(PathBuf),
    #[error("{0} is a ZIP file that is truncated or corrupt. Download it again.")]
    CorruptZip(PathBuf),
    #[error(
        "{0} is not a Slack export: it has no channels.json. Give the export's own ZIP file, or \
         the whole directory that it unpacks to. If ZIP files are nested, unpack the outer one."
    )]
    NotAnExport(PathBuf),
    #[error("{path} contains multiple exports ({found}). Give just one of them.")]
    MultipleExports { path: PathBuf, found: String },
    #[error("the export's {file} {cause}. Restore it from the original export.")]
    InvalidList { file: String, cause: String },
    #[error("the export has no channel {name}. Choose from: {known}.")]
    UnknownChannel { name: String, known: String },
    #[error("the export has no public channel. Name a private one with --channel: {known}.")]
    NoPublicChannel { known: String },
    #[error("the export has no readable message in these channels. Choose others with --channel.")]
    NoMessages,
    #[error("the export has no readable message. In #{channel}, {reason}.")]
    NoValidFile { channel: String, reason: String },
    #[error("the export has more than {MAX_FILES} files. Export a shorter period.")]
    TooManyFiles,
    #[error(
        "the export's {0} is over the limit of {limit} MiB for one unpacked file. Remove it from \
         the export.",
        limit = MAX_FILE_BYTES >> 20
    )]
    FileTooLarge(String),
    #[error("this time range needs over {} GiB of the export, unpacked. {RANGE_REMEDIATION}", MAX_READ_BYTES >> 30)]
    TooManyBytes,
    #[error(
        "this time range needs over {MAX_MESSAGES} of the export's messages. {RANGE_REMEDIATION}"
    )]
    TooManyMessages,
}
