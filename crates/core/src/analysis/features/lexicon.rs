//! Phrase matching against `features.txt`, and word stemming.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use foldhash::HashSet;
use strum::{IntoStaticStr, VariantArray};

/// Words with a common prefix of this length have the same stem.
const STEM_CHARS: usize = 6;
/// Each variant has a section in `features.txt`.
#[derive(Clone, Copy, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Intent {
    HelpRequest,
    Interrogative,
    Question,
    PoliteRequest,
    Offer,
    Fault,
    Outage,
    FaultNegation,
    Ongoing,
    Reminder,
    Solved,
    Uncertainty,
    Thanks,
    MeToo,
    Greeting,
    TopicChange,
    Answer,
    NonAnswer,
    Acknowledgement,
    PromptInjection,
    Negation,
    Persistence,
    Contrast,
    Addition,
    Future,
    InProgress,
    Deadline,
    Completion,
    Waiting,
    Success,
    InformationRequest,
    Announcement,
    Humor,
    WideImpact,
    Damage,
    LowImpact,
    Desire,
    Absence,
    Defect,
    Praise,
    Leisure,
    Celebration,
    Approval,
    Concern,
}

struct Lexicon {
    phrases: AhoCorasick,
    /// The intent of each phrase, by pattern index.
    intents: Vec<Intent>,
    stop_words: HashSet<u32>,
    function_words: HashSet<u32>,
}

static LEXICON: LazyLock<Lexicon> = LazyLock::new(|| {
    let entries = Intent::VARIANTS.iter().flat_map(|&intent| {
        iter_section_phrases(intent.into()).map(move |phrase| (phrase, intent))
    });
    let (phrases, intents): (Vec<_>, Vec<_>) =
        entries.map(|(phrase, intent)| (build_phrase_pattern(phrase), intent)).unzip();
    let mut builder = AhoCorasick::builder();
    let phrases = builder.kind(Some(AhoCorasickKind::ContiguousNFA)).build(phrases);
    Lexicon {
        phrases: phrases.expect("the phrase list must fit the automaton's size limit"),
        intents,
        stop_words: iter_section_phrases("stop_words").map(hash_stem).collect(),
        function_words: iter_section_phrases("function_words")
            .map(|word| hash_chars(word.chars()))
            .collect(),
    }
});

/// Returns the intent of every phrase in `prose`, which must be lower-case words between ` ^ ` and
/// ` $ `, followed by emoji.
pub(super) fn find_intents(prose: &str) -> impl Iterator<Item = Intent> {
    let phrases = LEXICON.phrases.find_overlapping_iter(prose);
    phrases.map(|phrase| LEXICON.intents[phrase.pattern().as_usize()])
}

/// Whether `stem` is too common to identify a topic.
pub(super) fn is_stop_word(stem: u32) -> bool {
    LEXICON.stop_words.contains(&stem)
}

/// Whether the word whose `hash_chars` is `hash` has a grammatical function.
pub(crate) fn is_function_word(hash: u32) -> bool {
    LEXICON.function_words.contains(&hash)
}

fn iter_section_phrases(name: &str) -> impl Iterator<Item = &'static str> {
    let heading = format!("[{name}]");
    let lines =
        include_str!("../features.txt").lines().skip_while(move |line| *line != heading).skip(1);
    lines.take_while(|line| !line.is_empty()).flat_map(|line| line.split(", "))
}

fn build_phrase_pattern(phrase: &str) -> String {
    match phrase.strip_suffix('*') {
        Some(prefix) => format!(" {prefix}"),
        None if phrase.starts_with(is_cjk) => phrase.to_owned(),
        None => format!(" {phrase} "),
    }
}

/// Whether `c` is a CJK character, which counts as about half a word.
pub(crate) fn is_cjk(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}

/// FNV-1a.
pub(crate) fn hash_chars(chars: impl Iterator<Item = char>) -> u32 {
    chars.fold(0x811c_9dc5, |hash, c| extend_hash(hash, c.into()))
}

pub(crate) fn extend_hash(hash: u32, value: u32) -> u32 {
    (hash ^ value).wrapping_mul(0x0100_0193)
}

pub(super) fn hash_stem(word: &str) -> u32 {
    hash_chars(word.trim_end_matches('s').chars().take(STEM_CHARS))
}
