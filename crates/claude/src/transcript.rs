//! The CLI's arguments and output for a run record, size-limited and with credentials masked.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use triage_core::text::{to_single_line, truncate_with_ellipsis};

const MAX_EVENT_CHARS: usize = 128_000;
const MAX_EVENTS_BYTES: usize = 512 << 10;
const MAX_EVENTS: usize = 200;
const MAX_STDERR_CHARS: usize = 4_000;
const MAX_EXCERPT_CHARS: usize = 300;

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Transcript {
    pub cli_version: Option<String>,
    /// The API returned HTTP 404 for the configured model, and the CLI switched to another.
    #[serde(default)]
    pub is_model_not_found: bool,
    pub attempts: Vec<Attempt>,
}

/// One run of the CLI.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub arguments: Vec<String>,
    /// Lines of stdout, excluding `stream_event` lines. A line that is not JSON is stored as a
    /// string.
    pub events: Vec<Value>,
    /// The number of earlier lines dropped to stay within the size limits.
    pub events_left_out: usize,
    pub stderr: String,
    pub exit_code: Option<i32>,
}

/// Retains the most recent lines, because the last one contains the run's result.
#[derive(Default)]
pub(crate) struct EventLog {
    lines: VecDeque<String>,
    byte_count: usize,
    dropped_count: usize,
}

impl EventLog {
    pub fn push_line(&mut self, line: &str, masker: &SecretMasker) {
        let line = truncate_with_ellipsis(&masker.mask_secrets(line), MAX_EVENT_CHARS);
        self.byte_count += line.len();
        self.lines.push_back(line);
        while self.byte_count > MAX_EVENTS_BYTES || self.lines.len() > MAX_EVENTS {
            self.byte_count -= self.lines.pop_front().map_or(0, |line| line.len());
            self.dropped_count += 1;
        }
    }

    pub fn into_attempt(self, arguments: Vec<String>, masked_stderr: &str) -> Attempt {
        let parse_line = |line: String| serde_json::from_str(&line).unwrap_or(Value::String(line));
        Attempt {
            arguments,
            events: self.lines.into_iter().map(parse_line).collect(),
            events_left_out: self.dropped_count,
            stderr: truncate_with_ellipsis(masked_stderr, MAX_STDERR_CHARS),
            exit_code: None,
        }
    }
}

/// Masks secrets in the output of the child process.
pub(crate) struct SecretMasker {
    secrets: Vec<String>,
    /// Matches a stored login's token, which the service never reads, and credentials in a URL.
    pattern: Regex,
}

impl SecretMasker {
    pub fn new(variables: &BTreeMap<String, String>) -> Self {
        const SECRET_WORDS: [&str; 5] = ["KEY", "TOKEN", "SECRET", "PASS", "IDENTITY_HEADER"];
        // Masking a shorter value would corrupt ordinary text.
        const MIN_SECRET_BYTES: usize = 8;
        let mut values: Vec<_> = variables
            .iter()
            .filter(|(name, _)| SECRET_WORDS.iter().any(|word| name.contains(word)))
            .map(|(_, value)| value.clone())
            .filter(|value| value.len() >= MIN_SECRET_BYTES)
            .collect();
        values.sort_by_key(|value| Reverse(value.len()));
        let pattern = Regex::new(r#"sk-ant-[A-Za-z0-9_-]+|(://)[^/ "\\\n]+(@)"#);
        Self { secrets: values, pattern: pattern.expect("the pattern is valid") }
    }

    pub fn mask_secrets(&self, text: &str) -> String {
        let mask_value =
            |text: String, value: &String| text.replace(value, triage_core::message::mask::MASK);
        let text = self.secrets.iter().fold(text.to_owned(), mask_value);
        self.pattern.replace_all(&text, "${1}[secret]${2}").into_owned()
    }

    /// Returns `text` as one masked, truncated line for an error message.
    pub fn format_excerpt(&self, text: &str) -> String {
        truncate_with_ellipsis(&to_single_line(&self.mask_secrets(text)), MAX_EXCERPT_CHARS)
    }
}
