//! App Home: one user's view of the open items.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use slack_morphism::blocks::SlackBlock;
use triage_core::access::Visible;
use triage_core::digest::{ItemControls, Line, Row};
use triage_core::id::{ItemId, UserId};
use triage_core::item::{Item, ItemSet, ItemStatus};
use triage_core::text::{format_count, format_usd};

use super::home_filter::HomeFilter;
use super::mrkdwn::{self, TextTarget};
use super::{builders, button};

const MAX_BLOCKS: usize = 100;
const MAX_DIGESTS: usize = 15;
/// Keeps a full view under Slack's limit of 250 KB.
const MAX_ROW_LENGTH: usize = 1_000;
/// The first line, its controls, the heading of the viewer's own items, and the last line.
const FIXED_BLOCK_COUNT: usize = 4;
const BLOCKS_PER_DIGEST: usize = 3;
const BLOCKS_PER_ITEM: usize = 2;

#[derive(Clone, Debug)]
pub struct HomeSection {
    pub digest: String,
    pub items: Visible<ItemSet>,
    /// The items that no run has stored yet, and that therefore have no controls.
    pub unstored_ids: BTreeSet<ItemId>,
    /// Whether `items` reflects every source up to now, and not only up to the last run.
    pub is_current: bool,
    pub controls: ItemControls,
    pub zone: TimeZone,
    pub next_run: Option<Timestamp>,
    pub last_outcome: Option<String>,
}

/// The items assigned to `viewer` come first. If the items exceed `MAX_BLOCKS`, the highest ranked
/// are kept.
pub fn render_home(
    viewer: &UserId,
    filter: HomeFilter,
    sections: &[HomeSection],
    week_spend_usd: f64,
    now: Timestamp,
) -> Vec<SlackBlock> {
    let is_assigned_to_viewer = |item: &Item| item.is_open() && item.is_assigned_to(viewer);
    let mut items: Vec<(usize, &Item)> = (sections.iter().enumerate())
        .flat_map(|(section_index, section)| {
            section
                .items
                .iter()
                .filter(move |item| filter.matches_item(item, viewer, now))
                .map(move |item| (section_index, item))
        })
        .collect();
    let matching_count = items.len();
    let listed = &sections[..sections.len().min(MAX_DIGESTS)];
    items.retain(|(section_index, item)| {
        *section_index < listed.len() || is_assigned_to_viewer(item)
    });
    items.sort_by_key(|(_, item)| {
        (
            !is_assigned_to_viewer(item),
            !item.is_muted(),
            Reverse(item.get_close_time()),
            item.get_sort_key(),
        )
    });
    items.truncate(
        (MAX_BLOCKS - FIXED_BLOCK_COUNT - listed.len() * BLOCKS_PER_DIGEST) / BLOCKS_PER_ITEM,
    );
    let (viewer_items, other_items) =
        items.split_at(items.partition_point(|(_, item)| is_assigned_to_viewer(item)));

    let build_item_blocks = |(section_index, item): &(usize, &Item)| {
        let section = &sections[*section_index];
        let row = Row::from_item(item, &now.to_zoned_datetime(section.zone.clone()));
        let buttons = button::build_row_controls(&section.digest, None, 0, &row, section.controls)
            .filter(|_| !section.unstored_ids.contains(&item.id));
        [builders::build_section(&builders::render_row_text(
            &row,
            TextTarget::Block,
            MAX_ROW_LENGTH,
        ))]
        .into_iter()
        .chain(buttons)
    };
    let mut blocks = vec![render_heading(&format_headline(sections, now))];
    blocks.extend((!sections.is_empty()).then(|| button::build_home_controls(filter)));
    if !viewer_items.is_empty() {
        blocks.push(render_heading("Yours"));
        blocks.extend(viewer_items.iter().flat_map(build_item_blocks));
    }
    for (section_index, section) in listed.iter().enumerate() {
        blocks.extend([
            builders::build_divider(),
            render_heading(&section.digest),
            builders::build_context(&render_digest_status(section, now)),
        ]);
        blocks.extend(
            other_items
                .iter()
                .filter(|(item_section_index, _)| *item_section_index == section_index)
                .flat_map(build_item_blocks),
        );
    }
    if matching_count == 0 && filter != HomeFilter::Open && !sections.is_empty() {
        blocks.push(builders::build_section("No item matches this filter."));
    }
    let mut footer = format!("Spent this week: {}.", format_usd(week_spend_usd));
    for (omitted_count, noun) in [
        (matching_count - items.len(), "more item"),
        (sections.len() - listed.len(), "more digest"),
    ] {
        if omitted_count > 0 {
            footer += &format!(" Not shown: {}.", format_count(omitted_count, noun));
        }
    }
    // The spend is hidden from a viewer without access to any digest.
    blocks.extend((!sections.is_empty()).then(|| builders::build_context(&footer)));
    blocks
}

/// Counts every open item, whatever the filter.
fn format_headline(sections: &[HomeSection], now: Timestamp) -> String {
    let open_count = sections.iter().flat_map(|section| section.items.iter_actionable(now)).count();
    match open_count {
        _ if sections.is_empty() => "No digest goes to a channel that you can open".to_owned(),
        0 if sections.iter().all(|section| section.is_current) => "0 open items".to_owned(),
        0 => "0 open items in what has been read. Refresh reads new messages".to_owned(),
        _ => format_count(open_count, "open item"),
    }
}

fn render_heading(text: &str) -> SlackBlock {
    builders::build_section(&mrkdwn::render_line(
        &Line::default().append_strong_text(text),
        TextTarget::Block,
        MAX_ROW_LENGTH,
    ))
}

fn render_digest_status(section: &HomeSection, now: Timestamp) -> String {
    let mut segments = vec![match section.next_run {
        Some(next_run) => {
            let next_run = next_run.to_zoned_datetime(section.zone.clone());
            format!("Next run: {}", next_run.strftime("%a %-d %b %H:%M %Z"))
        }
        None => "No run is scheduled".to_owned(),
    }];
    let outcome =
        Line::new("Last run: ").append_text(section.last_outcome.as_deref().unwrap_or("none yet"));
    segments.push(mrkdwn::render_line(&outcome, TextTarget::Block, MAX_ROW_LENGTH));
    for (status, label) in [
        (ItemStatus::Snoozed, "snoozed"),
        (ItemStatus::Promised, "promised"),
        (ItemStatus::WaitingOnRequester, "waiting on a requester"),
    ] {
        let count = section.items.iter().filter(|item| item.get_status(now) == status).count();
        segments.extend((count > 0).then(|| format!("{count} {label}")));
    }
    segments.join(" · ")
}
