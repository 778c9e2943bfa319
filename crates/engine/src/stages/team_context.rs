//! Loads a digest's `focus` and `context_files` for each run, since the files may change.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use strum::IntoStaticStr;
use triage_core::message::mask::mask_secrets;
use triage_core::ranking::model_input::TeamContext;

use crate::config::{DigestConfig, read_text};
use crate::diagnostics::{Diagnostic, Topic};

/// Every model request includes the files, at about one token for four bytes.
const MAX_CONTEXT_BYTES: u64 = 32 * 1024;

#[derive(Debug, thiserror::Error, IntoStaticStr)]
enum ContextFileError {
    #[error("{0} is not a valid pattern: {1}")]
    InvalidPattern(String, glob::PatternError),
    #[error("{0} matches no file; directories and symbolic links do not count")]
    NoMatch(String),
    #[error("{0}")]
    Unreadable(String),
    #[error("together they are over the limit of {} KiB; list fewer", MAX_CONTEXT_BYTES / 1024)]
    TooLarge,
}

/// If any file cannot be loaded, returns only `focus` and a diagnostic.
pub fn load_team_context(digest: &DigestConfig) -> (TeamContext, Option<Diagnostic>) {
    let focus = digest.focus.as_deref().map(|focus| mask_secrets(focus).into_owned());
    let result = read_context_files(digest);
    let diagnostic = result.as_ref().err().map(|error| {
        Diagnostic::new(Topic::ContextFiles, <&str>::from(error), format!("context_files: {error}"))
    });
    (TeamContext { focus, files: result.unwrap_or_default(), corrections: Vec::new() }, diagnostic)
}

fn read_context_files(digest: &DigestConfig) -> Result<Vec<(String, String)>, ContextFileError> {
    let mut paths = BTreeSet::new();
    for pattern in &digest.context_files {
        paths.extend(expand_pattern(pattern)?);
    }
    let mut total_bytes = 0;
    let read_file = |path: PathBuf| {
        let text = read_text(&path, MAX_CONTEXT_BYTES).map_err(ContextFileError::Unreadable)?;
        let name = path.strip_prefix(&digest.config_directory).unwrap_or(&path).to_string_lossy();
        total_bytes += (name.len() + text.len()) as u64;
        if total_bytes > MAX_CONTEXT_BYTES {
            return Err(ContextFileError::TooLarge);
        }
        Ok((name.into_owned(), mask_secrets(&text).into_owned()))
    };
    paths.into_iter().map(read_file).collect()
}

/// Anyone who can commit to the checkout could add a symbolic link to a file of the service, and
/// hidden files often hold secrets. A wildcard therefore matches neither, and no match may resolve
/// to a path outside the pattern's literal prefix.
fn expand_pattern(pattern: &Path) -> Result<Vec<PathBuf>, ContextFileError> {
    let text = pattern.to_string_lossy().into_owned();
    let options =
        glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let matches = glob::glob_with(&text, options)
        .map_err(|error| ContextFileError::InvalidPattern(text.clone(), error))?;
    let is_literal = |directory: &&Path| !directory.to_string_lossy().contains(['*', '?', '[']);
    let root =
        pattern.ancestors().skip(1).find(is_literal).and_then(|root| root.canonicalize().ok());
    let is_under_root = |path: &Path| {
        path.canonicalize().is_ok_and(|real| root.iter().any(|root| real.starts_with(root)))
    };
    let files: Vec<PathBuf> = (matches.flatten())
        .filter(|path| path.is_file() && !path.is_symlink() && is_under_root(path))
        .collect();
    if files.is_empty() { Err(ContextFileError::NoMatch(text)) } else { Ok(files) }
}
