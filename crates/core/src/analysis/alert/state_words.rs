//! Reads an alert's state from the words of its message.

use std::sync::LazyLock;

use regex::Regex;

use super::pattern::{JOB, compile_pattern};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AlertState {
    Firing,
    Recovered,
}

const FIRING: &str = "firing|fired|alerting|alert|alarm|re-?triggered|triggered|acknowledged|\
    escalated|warn|warning|critical|no data|problem|down|failed|failure|still failing|error|unhealthy";
const RECOVERED: &str =
    "resolved|recovered|recovery|cleared|ok|up|fixed|success|succeeded|passed|healthy";
/// Emoji, markup and a priority such as `[P1]`, which may come before a state.
const STATE_PREFIX: &str = r"^(?::[a-z0-9_+-]+:|\[p[0-9]\]|[^a-z0-9\n])*";
static STATE_TAG: LazyLock<Regex> = LazyLock::new(|| {
    let end = r"[*_]*(?: ?[\]:|]| [-–—] | on \{| #[0-9])";
    compile_pattern(&format!("{STATE_PREFIX}(?:incident |alert )?(?:({RECOVERED})|{FIRING}){end}"))
});
/// Alertmanager and Grafana count a group's firing alerts, and also list the resolved ones.
static FIRING_COUNT: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r"\bfiring: ?[1-9][0-9]*[\],]"));
static TRANSITION: LazyLock<Regex> = LazyLock::new(|| {
    let arrow = r"[*_`]* ?(?:\bto\b|->|=>|→) ?[*_`]*";
    compile_pattern(&format!(r"\b(?:{RECOVERED}|{FIRING}){arrow}(?:({RECOVERED})|{FIRING})\b"))
});
static NEGATED_RECOVERY: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"(?:\bnot|n['’]t|\bno longer) (?:ok|up|healthy|successful|succeed|pass)\b|\bunsuccessful\b",
    )
});
/// State keywords that do not indicate a state: "up 40%", "0 failed".
static NON_STATE_KEYWORD: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"\bup (?:by|to|for|from|[0-9.]+ ?[%x])|\b(?:0|no|after [0-9]+) (?:failed|failures?|failing)\b|\b(?:failed|failures?): 0\b",
    )
});
static FAILURE_COUNT: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"\b[0-9]+ (?:tests? |checks? |jobs? )?(?:failed|failures?|failing)\b|\b(?:failed|failures?): [0-9]",
    )
});
static PROGRESS: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(&format!(r"{STATE_PREFIX}(?:incident |alert )?(?:acknowledged|escalated)\b"))
});
static UPPERCASE_STATE: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"(?-i)\b(?:(RESOLVED|RECOVERED|RECOVERY|CLEARED|OK|UP)|FIRING|ALERT|ALARM|CRITICAL|DOWN|PROBLEM)\b",
    )
});
/// Any state in upper case at the start of a heading, where it needs no delimiter.
static LEADING_STATE: LazyLock<Regex> = LazyLock::new(|| {
    let (recovered, firing) = (RECOVERED.to_uppercase(), FIRING.to_uppercase());
    compile_pattern(&format!(r"{STATE_PREFIX}(?-i:({recovered})|{firing})\b"))
});
static STATUS_LINE: LazyLock<Regex> = LazyLock::new(|| {
    let label = r"(?:(?:current|new|alert|alarm|job|build|run|check|monitor|incident) )?(?:status|state|result)[*_]*:?[*_` \n]+(?::[a-z_]+: )?";
    compile_pattern(&format!(
        r"(?m)^[>*_ ]*(?:{label})(?:({RECOVERED})|{FIRING})\b|^[*_]*(?:(resolved)|firing)[*_]*$"
    ))
});
/// A status page lists its updates newest first.
static STATUS_PAGE: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"(?:(resolved|completed|postmortem)|partially resolved|investigating|identified|monitoring)[*_]* ?[-–—:] ",
    )
});
static RECOVERY_PHRASE: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"\b(?:recovered|resolved|cleared|back to normal|operating normally|is (?:back )?(?:up|healthy)|back online|no longer firing)\b|\bclosed (?:the )?(?:alert|incident|problem)\b|\b(?:alert|incident|problem)(?: #[0-9]+)?(?: is| was| has been)? closed\b",
    )
});
static INCOMPLETE_RECOVERY: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"(?:\bnot|n['’]t|\bbe|\buntil|\bonce|\bwhen|\bpartially|\bmostly|\bsome|\bunable|\bcannot|\bnever)\b[^.\n]{0,24}\b(?:recovered|resolved|cleared|back)\b",
    )
});
static ONGOING_FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"\b(?:still|continues?|continuing|remains?)\b[^.\n]{0,30}\b(?:fail|down\b|error|degrad|affect|impact|investigat|unavailable|firing)",
    )
});
static FIRING_PHRASE: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"\b(?:firing|fired|(?:alert|alarm|incident|problem)\b.{0,80}\b(?:triggered|opened|raised|activated)|(?:is|are|went) (?:down|unreachable|unhealthy|unavailable|failing|offline)|not responding|crashloop[a-z]*|oomkilled|crashed|out of memory|(?:above|over|below|exceeded|breached) (?:the |its )?threshold)\b|\b(?:disk|cpu|memory|inodes?)\b.{0,24}\b(?:9[0-9]|100)(?:\.[0-9]+)? ?%",
    )
});
static JOB_RESULT: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"\b(?:failed|failure|failing|errored|broken|(passed|succeeded|success|successful|successfully|fixed))\b",
    )
});
/// A state in brackets anywhere in a heading, as when a paging service forwards another tool's
/// title.
static BRACKETED_STATE: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(&format!(r"\[[^a-z0-9\]]*(?:({RECOVERED})|{FIRING})\]")));

/// Returns the state of the first match of `pattern`: `Recovered` if any capture group matched,
/// otherwise `Firing`.
fn match_state(pattern: &Regex, text: &str) -> Option<AlertState> {
    let recovered = pattern.captures(text)?.iter().skip(1).any(|group| group.is_some());
    Some(if recovered { AlertState::Recovered } else { AlertState::Firing })
}

fn match_recovery(text: &str) -> Option<AlertState> {
    let is_partial = || INCOMPLETE_RECOVERY.is_match(text) || ONGOING_FAILURE.is_match(text);
    (RECOVERY_PHRASE.is_match(text) && !is_partial()).then_some(AlertState::Recovered)
}

fn match_firing(pattern: &Regex, text: &str) -> Option<AlertState> {
    pattern.is_match(text).then_some(AlertState::Firing)
}

/// Returns `Recovered` only if every status line in `body` is a recovery.
fn parse_status_lines(body: &str) -> Option<AlertState> {
    let states =
        STATUS_LINE.find_iter(body).filter_map(|line| match_state(&STATUS_LINE, line.as_str()));
    states.min_by_key(|state| *state == AlertState::Recovered)
}

/// `body` is the text after the message's first line.
pub(super) fn parse_heading(heading: &str, body: &str) -> Option<AlertState> {
    let heading = &*NON_STATE_KEYWORD.replace_all(heading, " ");
    let match_job_result =
        || match_firing(&FAILURE_COUNT, heading).or_else(|| match_state(&JOB_RESULT, heading));
    match_firing(&FIRING_COUNT, heading)
        .or_else(|| parse_status_lines(body))
        .or_else(|| match_state(&TRANSITION, heading))
        .or_else(|| match_state(&STATE_TAG, heading))
        .or_else(|| match_firing(&NEGATED_RECOVERY, heading))
        .or_else(|| match_state(&UPPERCASE_STATE, heading))
        .or_else(|| match_state(&LEADING_STATE, heading))
        .or_else(|| match_state(&STATUS_PAGE, body))
        .or_else(|| match_recovery(heading))
        .or_else(|| match_state(&BRACKETED_STATE, heading))
        .or_else(|| JOB.is_match(heading).then(match_job_result)?)
        .or_else(|| match_firing(&FIRING_PHRASE, heading))
}

/// Whether `heading` reports an acknowledgement or an escalation.
pub(super) fn is_progress(heading: &str) -> bool {
    PROGRESS.is_match(heading)
}
