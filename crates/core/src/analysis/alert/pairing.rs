//! Decides whether a recovery may match a firing with a different identity.
//!
//! A recovery may omit details, and add remarks about its state. It may not name anything else,
//! because its own firing may not have been fetched.

use super::identity::Identity;
use super::tokens::{Token, TokenKind, strip_inflection};
use super::vocabulary::{WordClass, WordClasses};

/// A longer run of differing words is other prose rather than another value in the same template.
const MAX_VALUE_WORDS: usize = 2;

/// Returns the number of tokens that `recovery` shares with `firing`, or `None` if it may be about
/// another subject.
pub(super) fn score_match(firing: &Identity, recovery: &Identity) -> Option<usize> {
    let shared_words = firing.words.intersection(&recovery.words).count();
    let shared_links = firing.links.intersection(&recovery.links).count();
    let is_match = shared_words > 0
        && !has_contradiction(firing, recovery)
        && !has_inserted_value(firing, recovery)
        && !has_inserted_value(recovery, firing)
        && !has_other_labels(firing, recovery)
        && !has_other_words(firing, recovery);
    is_match.then_some(shared_words + shared_links)
}

/// Whether `first` and `second` identify the same incident, regardless of their prose.
pub(super) fn is_same_incident(first: &Identity, second: &Identity) -> bool {
    !first.incident_ids.is_disjoint(&second.incident_ids)
        && (first.names.is_subset(&second.words) || second.names.is_subset(&first.words))
}

/// Whether `first` and `second` have different values in the same position.
pub(super) fn has_contradiction(first: &Identity, second: &Identity) -> bool {
    let has_other_field = first.fields.iter().any(|(label, values)| {
        second.fields.get(label).is_some_and(|other_values| values != other_values)
    });
    let has_replaced_value = || {
        let contexts = find_exclusive_values(first, second);
        // A whole clause has no context that would show it to be part of a template.
        let mut other_contexts = find_exclusive_values(second, first).into_iter();
        other_contexts.any(|context| context != ["", ""] && contexts.contains(&context))
    };
    has_other_field || has_other_origin(first, second) || has_replaced_value()
}

/// Whether `first` and `second` differ in their incident ids, or in URLs of the same form.
pub(super) fn has_other_origin(first: &Identity, second: &Identity) -> bool {
    let has_ids = !first.incident_ids.is_empty() && !second.incident_ids.is_empty();
    (has_ids && first.incident_ids.is_disjoint(&second.incident_ids))
        || first.links.difference(&second.links).any(|link| {
            second.links.difference(&first.links).any(|other| other.len() == link.len())
        })
}

/// Returns the text that represents `token` as the neighbor of a value.
fn get_context(token: Option<&Token>) -> &str {
    match token {
        Some(token) if token.is_subject() => &token.text,
        Some(Token { kind: TokenKind::Failure | TokenKind::Recovery, .. }) => "<state>",
        _ => "",
    }
}

/// Returns the left and right context of each short run of words that `other` lacks.
fn find_exclusive_values<'a>(identity: &'a Identity, other: &Identity) -> Vec<[&'a str; 2]> {
    let is_exclusive = |token: &Token| token.is_subject() && !other.words.contains(&token.text);
    let mut contexts = Vec::new();
    for line in &identity.lines {
        let mut start = 0;
        for run in line.chunk_by(|a, b| is_exclusive(a) == is_exclusive(b)) {
            let end = start + run.len();
            if is_exclusive(&run[0]) && run.len() <= MAX_VALUE_WORDS && !run.iter().all(is_generic)
            {
                contexts.push([get_context(line[..start].last()), get_context(line.get(end))]);
            }
            start = end;
        }
    }
    contexts
}

/// Whether `identity` qualifies a phrase of `other`, as "Checkout EU" does "Checkout".
fn has_inserted_value(identity: &Identity, other: &Identity) -> bool {
    let has_neighbors = |identity: &Identity, context: &[&str; 2]| {
        identity.lines.iter().any(|line| {
            (0..=line.len()).any(|index| {
                [get_context(line[..index].last()), get_context(line.get(index))] == *context
            })
        })
    };
    find_exclusive_values(identity, other).iter().any(|context| {
        context.iter().any(|neighbor| identity.words.contains(*neighbor))
            && has_neighbors(other, context)
            && !has_neighbors(identity, context)
    })
}

/// Whether a field that only `recovery` has may name its subject.
fn has_other_labels(firing: &Identity, recovery: &Identity) -> bool {
    let has_omitted_label = firing.fields.keys().any(|label| !recovery.fields.contains_key(label));
    let mut added = recovery.fields.iter().filter(|(label, _)| !firing.fields.contains_key(*label));
    added.any(|(label, values)| {
        let is_subject = WordClasses::from_label(label).contains(WordClass::SubjectLabel);
        if is_subject { !values.is_subset(&firing.words) } else { has_omitted_label }
    })
}

/// Whether the prose of `recovery` has a word that `firing` lacks and that may name a subject.
fn has_other_words(firing: &Identity, recovery: &Identity) -> bool {
    let is_superset = firing.words.is_subset(&recovery.words);
    let shares_resource =
        firing.names.intersection(&recovery.names).any(|name| name.contains(['-', '_', '.']));
    // The heading ends with the first clause by which both a subject and the state are known.
    let (mut has_subject, mut has_state, mut is_after_heading) = (false, false, false);
    for line in &recovery.lines {
        // A second state after the heading starts the output of the check that passed.
        let mut is_output = false;
        for token in line {
            match token.kind {
                TokenKind::Delimiter => is_after_heading |= has_subject && has_state,
                TokenKind::Recovery => (has_state, is_output) = (true, is_after_heading),
                _ if token.is_subject() => {
                    has_subject = true;
                    let is_remark = token.kind == TokenKind::Word
                        && ((is_after_heading
                            && (is_superset || has_plural_variant(firing, token)))
                            || (is_output && shares_resource));
                    if !firing.words.contains(&token.text) && !is_generic(token) && !is_remark {
                        return true;
                    }
                }
                _ => {}
            }
        }
        is_after_heading |= has_subject && has_state;
    }
    false
}

/// Whether `identity` has the word of `token` with a trailing `s` added or removed.
fn has_plural_variant(identity: &Identity, token: &Token) -> bool {
    identity.words.contains(&format!("{}s", token.text))
        || token
            .text
            .strip_suffix('s')
            .map(strip_inflection)
            .is_some_and(|singular| identity.words.contains(singular))
}

fn is_generic(token: &Token) -> bool {
    token.kind == TokenKind::Word
        && WordClasses::from_word(&token.text).contains(WordClass::Generic)
}
