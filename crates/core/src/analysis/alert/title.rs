//! Builds an alert's title, which must name its subject.

use std::sync::LazyLock;

use regex::Regex;

use super::identity::Identity;
use super::layout::{Layout, PartKind};
use super::pattern::{URL_SOURCE, compile_pattern};
use super::tokens::{Token, Tokenizer};
use super::vocabulary::{WordClass, WordClasses};
use crate::message::Message;
use crate::text::{to_single_line, truncate_with_ellipsis};

const MAX_HEADING_CHARS: usize = 110;
const MAX_SUBJECT_CHARS: usize = 40;
const MAX_SUBJECTS: usize = 3;

static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(&format!(
        r" \( ?{URL_SOURCE} ?\)|(?:^|\s)(?::[a-z][a-z0-9_+-]*:)+|^>|refs/heads/"
    ))
});

fn strip_markup(text: &str) -> String {
    let text = to_single_line(&MARKUP.replace_all(&text.replace(['*', '`'], ""), " "));
    text.replace(" )", ")").trim_end_matches([':', '.', ' ']).to_owned()
}

/// Whether `text` has a word such as `db-1` or `shop.example.com`.
fn has_resource_name(text: &str) -> bool {
    let tokens = Tokenizer { is_job: true, ..Tokenizer::default() }.tokenize_text("", text);
    tokens.iter().any(|token| token.is_subject() && token.text.contains(['-', '_', '.']))
}

/// Returns the heading of the alert in `message`, and the subject if the heading does not name it.
pub(crate) fn build_title(message: &Message) -> String {
    let layout = Layout::from_message(message);
    let identity = Identity::from_layout(&layout);
    let is_informative = |heading: &&String| {
        let tokens = Tokenizer::default().tokenize_text("", heading);
        let is_specific =
            |token: &Token| token.is_subject() && identity.words.contains(&token.text);
        !heading.eq_ignore_ascii_case(&message.author.name) && tokens.iter().any(is_specific)
    };
    let headings: Vec<String> = layout.headings.iter().map(|it| strip_markup(it)).collect();
    let mut informative = headings.iter().filter(is_informative);
    let heading = informative.next();
    let mut subjects = Vec::new();
    if !heading.is_some_and(|heading| has_resource_name(heading)) {
        let fields = layout.iter_fields().filter(|(label, _)| {
            WordClasses::from_label(label).contains(WordClass::SubjectLabel)
                && identity.fields.contains_key(&label.to_lowercase())
        });
        subjects.extend(fields.map(|(_, value)| strip_markup(value)));
        if !subjects.iter().any(|subject| has_resource_name(subject)) {
            let fallback =
                informative.find(|it| subjects.is_empty() || has_resource_name(it)).cloned();
            let is_unspecific = heading.is_none() || identity.is_job;
            let fallback =
                fallback.or_else(|| is_unspecific.then(|| find_resource(&layout, &identity))?);
            subjects.splice(..0, fallback);
        }
    }
    let heading = heading.cloned().unwrap_or_else(|| {
        let state = headings
            .iter()
            .find(|it| it.len() < MAX_SUBJECT_CHARS && WordClasses::from_label(it).is_state());
        state.cloned().unwrap_or_else(|| format!("{} alert", to_single_line(&message.author.name)))
    });
    subjects.retain(|subject| !subject.is_empty() && !heading.contains(subject));
    subjects.dedup();
    let subjects =
        subjects.iter().take(MAX_SUBJECTS).map(|it| truncate_with_ellipsis(it, MAX_SUBJECT_CHARS));
    let heading = truncate_with_ellipsis(&heading, MAX_HEADING_CHARS);
    match subjects.collect::<Vec<_>>().join(", ") {
        subjects if subjects.is_empty() => heading,
        subjects => format!("{heading}: {subjects}"),
    }
}

/// Returns a resource name from the footer or the author line, or else the start of a link's path.
fn find_resource(layout: &Layout, identity: &Identity) -> Option<String> {
    let captions =
        layout.parts.iter().filter(|it| matches!(it.kind, PartKind::Footer | PartKind::Author));
    let mut captions = captions.map(|part| strip_markup(part.text));
    captions
        .find(|it| {
            has_resource_name(it)
                && it.split('/').any(|name| identity.names.contains(&name.to_lowercase()))
        })
        .or_else(|| identity.links.iter().find_map(|segments| Some(segments.get(1..3)?.join("/"))))
}
