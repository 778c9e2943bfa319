//! The lines before the first conversation: the time, and what the team has configured.

use serde::{Deserialize, Serialize};

use super::compact::{compact_message, sanitize_for_prompt};
use crate::analysis::conversation::ConversationSet;
use crate::text::{estimate_tokens, truncate_with_ellipsis};

const MAX_CORRECTION_CHARS: usize = 160;
const MAX_CORRECTION_TOKENS: usize = 400;

/// The team's configured focus and context files, and its corrections.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TeamContext {
    pub focus: Option<String>,
    /// Each file's path and text.
    pub files: Vec<(String, String)>,
    /// Most relevant first, because only those within `MAX_CORRECTION_TOKENS` are rendered.
    #[serde(default)]
    pub corrections: Vec<Correction>,
}

/// An earlier message whose ranking a responder corrected.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Correction {
    /// With secrets masked. Untrusted.
    pub text: String,
    pub label: CorrectionLabel,
}

/// The ranking that a message should have had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CorrectionLabel {
    Urgent,
    Action,
    NoItem,
}

/// Renders as many whole lines as fit in `max_tokens`.
pub(super) fn render_preface(
    set: &ConversationSet,
    team_context: &TeamContext,
    max_tokens: usize,
) -> String {
    let now = set.now.to_zoned_datetime(set.policy.working_hours.zone().clone());
    let time = format!("It is {}.\n", now.strftime("%A %F %H:%M %Q"));
    let focus = team_context
        .focus
        .iter()
        .map(|focus| format!("Team focus: {}\n", sanitize_for_prompt(focus)));
    let files = team_context.files.iter().flat_map(|(path, text)| {
        let lines = text
            .lines()
            .map(sanitize_for_prompt)
            .filter(|line| !line.is_empty())
            .map(|line| format!("| {line}\n"));
        std::iter::once(format!("Team file {}\n", sanitize_for_prompt(path))).chain(lines)
    });
    let corrections = render_corrections(&team_context.corrections);
    join_lines_within_budget(
        [time].into_iter().chain(focus).chain([corrections]).chain(files),
        max_tokens,
    )
}

fn render_corrections(corrections: &[Correction]) -> String {
    let format_line = |correction: &Correction| {
        let label = match correction.label {
            CorrectionLabel::Urgent => "urgent",
            CorrectionLabel::Action => "action",
            CorrectionLabel::NoItem => "no item",
        };
        let text = truncate_with_ellipsis(&compact_message(&correction.text), MAX_CORRECTION_CHARS);
        format!("| {label}: {text}\n")
    };
    match join_lines_within_budget(corrections.iter().map(format_line), MAX_CORRECTION_TOKENS) {
        lines if lines.is_empty() => lines,
        lines => {
            format!("Past messages as the team ranked them, to rank similar ones alike\n{lines}")
        }
    }
}

fn join_lines_within_budget(lines: impl Iterator<Item = String>, mut max_tokens: usize) -> String {
    let take_line = |line: String| {
        max_tokens = max_tokens.checked_sub(estimate_tokens(&line))?;
        Some(line)
    };
    lines.map_while(take_line).collect()
}
