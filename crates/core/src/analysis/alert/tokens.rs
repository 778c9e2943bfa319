//! Reduces an alert's text to the tokens that identify its subject.

use std::sync::LazyLock;

use regex::Regex;

use super::pattern::{URL_SOURCE, compile_pattern};
use super::vocabulary::{WordClass, WordClasses};

/// A URL, an emoji, a word or a clause delimiter.
static LEXEME: LazyLock<Regex> = LazyLock::new(|| {
    let word = r"(?:\B@|#)?\w(?:[\w.'’-]|:[0-9])*%?";
    compile_pattern(
        &format!(r"{URL_SOURCE}|:[a-z][a-z0-9_+-]*:|{word}|[,;:|()\[\]\n!?=–—•]| - ",)
            .replace(r"\B", r"(?-u:\B)"),
    )
});
/// The user who acted on an alert.
static ACTOR: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"(?-i:[A-Z]\p{Ll}+(?: [A-Z]\p{Ll}+)*)";
    let verb = "resolved|closed|acknowledged|fixed";
    compile_pattern(&format!(
        r"\b(?:{verb}) by @?\S+(?: {name})?|\bby @?{name}(?: \([^)]*\))*(?:[\s.,:*]|$)|@{name}|^{name} (?:marked|(?:{verb}) (?:the )?(?:error|item))\b"
    ))
});
/// The user who started a job.
static JOB_ACTOR: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r"\bby @?[\w.-]+(?: \([^)]*\))*|[\w.-]+['’]s "));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TokenKind {
    /// The end of a clause.
    Delimiter,
    Failure,
    Recovery,
    Word,
    /// A word that names something by its form (`db-1`, `QueueLag`) or its position (`host a`).
    Name,
    Incident,
    Url,
}

#[derive(Clone, Debug)]
pub(super) struct Token {
    pub kind: TokenKind,
    /// In lower case. Empty for a delimiter or a state.
    pub text: String,
}

impl Token {
    pub fn is_subject(&self) -> bool {
        matches!(self.kind, TokenKind::Word | TokenKind::Name | TokenKind::Incident)
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Tokenizer {
    /// Whether numbers such as `#12`, hashes and user names vary between runs of one job.
    pub is_job: bool,
    /// Whether severities and integers are label values.
    pub is_label_list: bool,
}

struct Lexeme<'a> {
    original: &'a str,
    lowercase: String,
    classes: WordClasses,
}

impl<'a> Lexeme<'a> {
    fn new(text: &'a str) -> Self {
        let original = text.trim_end_matches(['.', '-', '\'', '’']).trim_matches('_');
        // `db:5432` is an address, but the number in `FIRING:2` and `value:97` is a measurement.
        let is_count = |key: &&str| {
            let classes = WordClasses::from_label(key);
            classes.is_state() || classes.contains(WordClass::VolatileLabel)
        };
        let original =
            original.split_once(':').map(|(key, _)| key).filter(is_count).unwrap_or(original);
        let lowercase = original.to_lowercase();
        Self { original, classes: WordClasses::from_word(&lowercase), lowercase }
    }
}

impl Tokenizer {
    /// `label` is the label of the field whose value is `text`, or empty.
    pub fn tokenize_text(self, label: &str, text: &str) -> Vec<Token> {
        // The state word of "resolved by Ana" is kept.
        let text = ACTOR.replace_all(text, |found: &regex::Captures| {
            let first_word = found[0].split(' ').next().unwrap_or_default().to_lowercase();
            if WordClasses::from_word(&first_word).is_state() {
                first_word + " "
            } else {
                " ".into()
            }
        });
        let text = if self.is_job { JOB_ACTOR.replace_all(&text, " ") } else { text };
        let mut lexemes = vec![Lexeme::new(label.rsplit([' ', '_']).next().unwrap_or_default())];
        for found in LEXEME.find_iter(&text) {
            lexemes.push(Lexeme::new(found.as_str()));
            if found.as_str().ends_with('.') {
                lexemes.push(Lexeme::new(","));
            }
        }
        lexemes.push(Lexeme::new(""));
        let tokens = (1..lexemes.len() - 1).filter_map(|index| {
            let (kind, word) = (self.classify_lexeme(&lexemes, index)?, &lexemes[index].lowercase);
            let text = match kind {
                TokenKind::Delimiter | TokenKind::Failure | TokenKind::Recovery => "",
                TokenKind::Word => strip_inflection(word),
                TokenKind::Name | TokenKind::Incident | TokenKind::Url => word,
            };
            Some(Token { kind, text: text.to_owned() })
        });
        tokens.collect()
    }

    /// Returns `None` for a lexeme that is irrelevant to identity.
    fn classify_lexeme(self, lexemes: &[Lexeme], index: usize) -> Option<TokenKind> {
        let [previous, current, next] = lexemes[index - 1..].first_chunk()?;
        let (word, classes) = (current.lowercase.as_str(), current.classes);
        if word.contains("://") {
            return Some(TokenKind::Url);
        }
        if word.is_empty()
            || word == "="
            || word.starts_with('@')
            || word.len() > 1 && word.starts_with(':')
        {
            return None;
        }
        if !word.contains(char::is_alphanumeric) {
            return Some(TokenKind::Delimiter);
        }
        if next.original == "=" {
            return None;
        }
        if previous.original == "=" && index > 1 {
            let key = WordClasses::from_label(lexemes[index - 2].original);
            let is_volatile =
                key.contains(WordClass::VolatileLabel) || key.contains(WordClass::StatusLabel);
            let is_identifier = key.contains(WordClass::Identifier) || !is_measurement(word);
            return (!is_volatile && is_identifier).then_some(TokenKind::Name);
        }
        let is_identifier = previous.classes.contains(WordClass::Identifier);
        if word.starts_with('#') && word[1..].bytes().all(|byte| byte.is_ascii_digit()) {
            let is_leading = previous.original.is_empty() && !self.is_job && word.len() > 2;
            return match () {
                _ if is_leading || previous.classes.contains(WordClass::Incident) => {
                    Some(TokenKind::Incident)
                }
                _ => (is_identifier || !self.is_job).then_some(TokenKind::Name),
            };
        }
        if word.bytes().all(|byte| byte.is_ascii_digit()) {
            // "Freezer 3 is too warm" and "HTTP 404 rate", but not "Took 3 minutes".
            let is_ordinal = !self.is_job
                && previous.original.starts_with(char::is_uppercase)
                && !previous.classes.is_state()
                && !previous.classes.contains(WordClass::Filler)
                && index > 1
                && (matches!(next.lowercase.as_str(), "is" | "has" | "was" | "rate" | "errors")
                    || (next.classes.is_state() && previous.lowercase != "http")
                    || next.classes.contains(WordClass::Resource));
            let is_name = is_identifier || is_ordinal || self.is_label_list;
            return (is_name && !next.classes.contains(WordClass::Unit)).then_some(TokenKind::Name);
        }
        if is_hash(word.trim_start_matches('#')) {
            return (is_identifier || !self.is_job).then_some(TokenKind::Name);
        }
        // A letter as in "host a" or "Zone B", but not "host a minute ago".
        let is_letter_name = word.len() == 1
            && !next.classes.contains(WordClass::Unit)
            && (is_identifier
                || previous.classes.contains(WordClass::SubjectLabel)
                || (previous.original.starts_with(char::is_alphabetic)
                    && current.original != word));
        match () {
            _ if is_letter_name => Some(TokenKind::Name),
            _ if self.is_label_list && classes.contains(WordClass::Severity) => {
                Some(TokenKind::Name)
            }
            _ if classes.contains(WordClass::Failure) => Some(TokenKind::Failure),
            _ if classes.contains(WordClass::Recovery) => Some(TokenKind::Recovery),
            _ if classes.contains(WordClass::Filler) || is_measurement(word) => None,
            _ if classes.contains(WordClass::Unit)
                && !previous.original.starts_with(char::is_alphabetic) =>
            {
                None
            }
            _ if has_name_form(current.original)
                || classes.contains(WordClass::Resource)
                || matches!(previous.lowercase.as_str(), "branch" | "ref") =>
            {
                Some(TokenKind::Name)
            }
            _ => Some(TokenKind::Word),
        }
    }
}

pub(super) fn has_name_form(word: &str) -> bool {
    let is_camel_case = || {
        word.as_bytes()
            .array_windows()
            .any(|[a, b]| a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    word.contains(|c: char| c.is_ascii_digit() || matches!(c, '-' | '_' | '.')) || is_camel_case()
}

pub(super) fn strip_inflection(word: &str) -> &str {
    const MIN_STEM_BYTES: usize = 4;
    let stem = word.strip_suffix("ed").or_else(|| word.strip_suffix("ing"));
    stem.filter(|stem| stem.len() >= MIN_STEM_BYTES).unwrap_or(word)
}

/// Whether `word` is a commit hash or a UUID.
pub(super) fn is_hash(word: &str) -> bool {
    const MIN_HASH_BYTES: usize = 6;
    word.len() >= MIN_HASH_BYTES
        && word.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
        && word.contains(|c: char| c.is_ascii_digit())
        && word.contains(|c: char| c.is_ascii_alphabetic())
        && word.split('-').all(|group| group.len() >= 4)
}

/// Whether `word` is a quantity, a time or a version, as opposed to an IP address or `5xx`.
pub(super) fn is_measurement(word: &str) -> bool {
    let mut units = word.split(|c: char| !c.is_alphabetic()).filter(|unit| !unit.is_empty());
    let is_address = word.matches('.').count() == 3 && !word.starts_with('v');
    word.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit())
        && !is_address
        && units.all(|unit| WordClasses::from_word(unit).contains(WordClass::Unit))
}
