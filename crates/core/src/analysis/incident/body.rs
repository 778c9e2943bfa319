//! Finds the labelled updates in an entry's body, which may list them in either order.

use std::sync::LazyLock;

use regex::Regex;

use super::label::{UpdateLabel, build_label_pattern, compile_pattern, parse_label};

/// Outside status feeds, a body is a list of updates only if a label starts within this many bytes.
const MAX_FIRST_LABEL_OFFSET: usize = 60;
const MINUTES_PER_DAY: u32 = 24 * 60;

/// A label at the start of a line or sentence or after a time, followed by a separator.
static LABELLED_UPDATE: LazyLock<Regex> = LazyLock::new(|| {
    let time = r"([0-9]{1,2}):([0-9]{2})(?::[0-9]{2})? ?([ap]m)?[^\n]{0,12}?\s";
    let start = format!(r"(?:{time}|^|[.!] |\b(?:status|state): )[\[*_ -]*");
    compile_pattern(&format!(r"(?m){start}({})[*_]*(?: ?[-–—:] |\]|:?$)", build_label_pattern()))
});

/// Returns the labels in `body`, newest first.
pub(super) fn find_labels(body: &str, is_status_feed: bool) -> Vec<UpdateLabel> {
    let mut updates = Vec::new();
    for captures in LABELLED_UPDATE.captures_iter(body) {
        let Some(label) = captures.get(4) else { continue };
        if updates.is_empty() && !is_status_feed && label.start() > MAX_FIRST_LABEL_OFFSET {
            break;
        }
        let parse_number = |index| captures.get(index)?.as_str().parse::<u32>().ok();
        let hour = parse_number(1).map(|hour| match captures.get(3) {
            Some(half) if half.as_str().eq_ignore_ascii_case("pm") => hour % 12 + 12,
            Some(_) => hour % 12,
            None => hour % 24,
        });
        let minute = hour.zip(parse_number(2)).map(|(hour, minute)| hour * 60 + minute % 60);
        updates.extend(parse_label(label.as_str()).map(|label| (label, minute)));
    }
    if is_oldest_first(&updates) {
        updates.reverse();
    }
    updates.into_iter().map(|(label, _)| label).collect()
}

/// Whether the last of `updates`, each with its minute of the day, is the newest.
fn is_oldest_first(updates: &[(UpdateLabel, Option<u32>)]) -> bool {
    let [(first_label, first_minute), .., (last_label, last_minute)] = updates else {
        return false;
    };
    let is_descending = first_minute.zip(*last_minute).is_some_and(|(first, last)| {
        (1..MINUTES_PER_DAY / 4).contains(&((first + MINUTES_PER_DAY - last) % MINUTES_PER_DAY))
    });
    // A reopened incident also has an open label before a resolution, but its list ends with an
    // opening label.
    *last_label == UpdateLabel::Resolved && *first_label != UpdateLabel::Update && !is_descending
}
