//! Converts an app message's color, title and fields to the core's `Structure`.

use triage_core::message::{Field, StatusColor, Structure};

use super::markup::render_markup;
use super::profile::ResolvedNames;

/// The minimum difference between RGB components for a color not to count as gray.
const MIN_COMPONENT_DIFFERENCE: i32 = 40;

/// Returns `None` for a color that indicates no state, such as gray or blue.
pub(super) fn parse_color(color: &str) -> Option<StatusColor> {
    let hex = match color.trim_start_matches('#') {
        "danger" => return Some(StatusColor::Red),
        "warning" => return Some(StatusColor::Yellow),
        "good" => return Some(StatusColor::Green),
        short if short.len() == 3 => short.chars().flat_map(|digit| [digit, digit]).collect(),
        hex => hex.to_owned(),
    };
    let [_, red, green, blue] = u32::from_str_radix(&hex, 16).ok()?.to_be_bytes().map(i32::from);
    let exceeds_component =
        |component: i32, other: i32| component > other + MIN_COMPONENT_DIFFERENCE;
    if exceeds_component(green, red) && exceeds_component(green, blue) {
        Some(StatusColor::Green)
    } else if exceeds_component(red, blue) && exceeds_component(green, blue) && green * 2 > red {
        Some(StatusColor::Yellow)
    } else {
        (exceeds_component(red, green) && exceeds_component(red, blue)).then_some(StatusColor::Red)
    }
}

/// Renders `markup`, whose strings are markup, as plain text.
///
/// Keeps only the parts that occur in `text`, the rendered message. Masking depends on context, so
/// a part by itself could reveal a secret that `text` masks.
pub(super) fn render_structure(markup: &Structure, text: &str, names: &ResolvedNames) -> Structure {
    let render_part =
        |part: &str| Some(render_markup(part, names)).filter(|part| text.contains(part.as_str()));
    let render_field = |field: &Field| {
        let label = render_markup(&field.label, names);
        let line = render_part(&format!("{}: {}", field.label, field.value))?;
        let value = line.strip_prefix(&label)?.strip_prefix(": ")?.to_owned();
        Some(Field { label, value })
    };
    Structure {
        color: markup.color,
        icon: markup.icon.clone(),
        title: markup.title.as_deref().and_then(render_part),
        link: markup.link.as_deref().and_then(render_part),
        author: markup.author.as_deref().and_then(render_part),
        fields: markup.fields.iter().filter_map(render_field).collect(),
        footer: markup.footer.as_deref().and_then(render_part),
        is_bulk_mail: markup.is_bulk_mail,
    }
}
