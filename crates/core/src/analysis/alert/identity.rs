//! An alert's identity: its message without the state, the measurements and the user names.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use super::layout::{Layout, Part, PartKind};
use super::pattern::{GROUP_TAG, JOB, compile_pattern};
use super::tokens::{Token, TokenKind, Tokenizer, is_hash, is_measurement};
use super::vocabulary::{WordClass, WordClasses};

static COMMIT: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"/commits?/|/compare/|\bcommit\b[*:` (]+[0-9a-f]{6}|\brefs/heads/|/[\w.-]+[#@][0-9a-f]{7,40}\b",
    )
});
static URL_DELIMITER: LazyLock<Regex> = LazyLock::new(|| compile_pattern(r"%[0-9a-f]{2}|[/=&+;#]"));

#[derive(Default)]
pub(super) struct Identity {
    /// Equal for messages that do not differ in any identifying content.
    pub key: String,
    /// The tokens of each line of prose.
    pub lines: Vec<Vec<Token>>,
    /// The subject tokens of each identifying field, by label.
    pub fields: BTreeMap<String, BTreeSet<String>>,
    /// The subject tokens of the lines and fields.
    pub words: BTreeSet<String>,
    /// The subset of `words` that are names.
    pub names: BTreeSet<String>,
    /// The stable segments of each URL.
    pub links: BTreeSet<Vec<String>>,
    /// The incident ids in the headings.
    pub incident_ids: BTreeSet<String>,
    pub is_job: bool,
}

impl Identity {
    pub fn from_layout(layout: &Layout) -> Self {
        let is_commit_label = |label: &str| {
            ["commit", "branch", "ref"].iter().any(|known| label.eq_ignore_ascii_case(known))
        };
        let has_commit = COMMIT.is_match(layout.text)
            || layout.iter_fields().any(|(label, _)| is_commit_label(label));
        let has_run_number = layout.iter_fields().any(|(label, value)| {
            JOB.is_match(label) && value.trim().trim_start_matches('#').parse::<u64>().is_ok()
        });
        let is_job = has_commit
            || has_run_number
            || layout.headings.iter().any(|heading| JOB.is_match(heading));
        let mut identity = Self { is_job, ..Self::default() };
        for part in &layout.parts {
            identity.add_part(part, layout.headings.contains(&part.text), has_commit);
        }
        let prose = identity.lines.iter().flatten().filter(|token| token.is_subject());
        let fields =
            identity.fields.iter().flat_map(|(label, values)| [label].into_iter().chain(values));
        let words =
            prose.map(|token| &token.text).chain(fields).chain(identity.links.iter().flatten());
        identity.key = words.map(String::as_str).collect::<Vec<_>>().join(" ");
        identity
    }

    fn add_part(&mut self, part: &Part, is_heading: bool, has_commit: bool) {
        let label = match part.kind {
            PartKind::Author if has_commit => return,
            PartKind::Field { label } => label,
            _ => "",
        };
        let classes = WordClasses::from_label(label);
        let is_prose = classes.contains(WordClass::ProseLabel);
        // In a message with a commit, prose is the commit message, and "Failed job" is a detail of
        // one run.
        let is_run_detail = has_commit
            && (is_prose
                || WordClasses::from_label(label.split(' ').next().unwrap_or_default()).is_state());
        let is_volatile = classes.contains(WordClass::VolatileLabel) || is_run_detail;
        let is_label_list = is_heading && GROUP_TAG.is_match(part.text);
        let mut tokens =
            Tokenizer { is_job: self.is_job, is_label_list: false }.tokenize_text(label, part.text);
        if is_label_list {
            // Alerts that differ only in their severity label recover separately.
            let labels =
                Tokenizer { is_job: self.is_job, is_label_list }.tokenize_text("", part.text);
            let is_severity =
                |token: &Token| WordClasses::from_word(&token.text).contains(WordClass::Severity);
            tokens.extend(labels.into_iter().filter(is_severity));
        }
        for url in tokens.extract_if(.., |token| token.kind == TokenKind::Url) {
            // A link to the commit names the repository. Other volatile links name a user or a time.
            if !is_volatile || COMMIT.is_match(&url.text) {
                self.add_link(&url.text, is_heading);
            }
        }
        if is_volatile {
            return;
        }
        let is_status = classes.contains(WordClass::StatusLabel);
        if is_status
            && tokens.iter().filter(|token| token.is_subject()).count() <= 1
            && !part.text.trim().contains(' ')
        {
            return;
        }
        let is_commit_line =
            label.is_empty() && has_commit && !self.lines.is_empty() && COMMIT.is_match(part.text);
        // In "Used: 95% of quota", the words only describe the measurement.
        let is_quantity = !label.is_empty()
            && !is_prose
            && !classes.contains(WordClass::SubjectLabel)
            && part.text.split_whitespace().next().is_some_and(is_measurement);
        if is_status || is_commit_line || is_quantity {
            tokens.retain(|token| token.kind == TokenKind::Name);
        }
        for token in tokens.iter().filter(|token| token.is_subject()) {
            self.words.insert(token.text.clone());
            if token.kind != TokenKind::Word {
                self.names.insert(token.text.clone());
            }
            if token.kind == TokenKind::Incident && is_heading {
                self.incident_ids.insert(token.text.clone());
            }
        }
        if label.is_empty() || is_prose || is_status {
            self.lines.push(tokens);
        } else {
            let values = tokens.into_iter().filter(Token::is_subject).map(|token| token.text);
            self.fields.entry(label.to_lowercase()).or_default().extend(values);
        }
    }

    fn add_link(&mut self, url: &str, is_heading: bool) {
        let address = url.split_once("://").map_or(url, |(_, address)| address);
        let (path, query) = address.split_once(['?', '#']).unwrap_or((address, ""));
        let is_opaque = |segment: &str| {
            is_measurement(segment)
                || is_hash(segment)
                || segment.starts_with(|c: char| c.is_ascii_digit()) && segment.len() > 16
        };
        let (mut segments, mut previous) = (Vec::new(), WordClasses::default());
        // A number after the alert's own name, as in `/QueueLag/492`, counts its occurrences.
        let mut follows_name = false;
        for segment in path.split('/').filter(|segment| !segment.is_empty()) {
            let classes = WordClasses::from_word(segment);
            let is_id = segment.contains(|c: char| c.is_ascii_digit());
            if is_id && is_heading && previous.contains(WordClass::Incident) {
                self.incident_ids.insert(segment.to_owned());
                segments.push(segment);
            } else if !(is_id && previous.contains(WordClass::Occurrence))
                && !((self.is_job || follows_name) && is_opaque(segment))
                && !classes.is_state()
            {
                segments.push(segment);
            }
            (previous, follows_name) = (classes, self.names.contains(segment));
        }
        segments.extend(URL_DELIMITER.split(query).filter(|segment| {
            segment.starts_with(char::is_alphabetic)
                && !is_opaque(segment)
                && !WordClasses::from_word(segment).is_state()
        }));
        self.links.insert(segments.into_iter().map(str::to_owned).collect());
    }
}
