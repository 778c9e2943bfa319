//! Evaluates `share`, and computes the value of `share` that would allow the withheld channels.

use std::collections::BTreeSet;

use triage_core::id::compute_fingerprint;
use triage_slack::workspace::Channel;

use super::resolve::{ChannelOrigin, ConfiguredChannel, ResolvedChannel};
use crate::config::channel_pattern::{is_pattern, matches_channel};
use crate::diagnostics::{Diagnostic, Topic};

const MAX_NAMED_CHANNELS: usize = 8;
const MAX_NAMED_CAUSES: usize = 3;

/// A pattern also matches channels that do not exist yet, so it shares no internal private channel,
/// and shares nothing with another organisation.
pub fn is_shared_by_pattern(reference: &str, source: &Channel, destination: &Channel) -> bool {
    is_pattern(reference)
        && (source.visibility.is_public || source.visibility.is_externally_shared)
        && !destination.visibility.is_externally_shared
        && matches_channel(reference, source)
}

/// Formats the remediation for the withheld `channels`. For a single one it extends that channel's
/// explanation, and for several it returns one diagnostic.
pub(super) fn explain_withheld_channels(
    channels: &mut [ConfiguredChannel],
    share: &[String],
    destination: &Channel,
) -> Option<Diagnostic> {
    let (mut entries, mut withheld) = (share.to_vec(), Vec::new());
    for ConfiguredChannel { origin, resolved, .. } in channels {
        let ResolvedChannel::Denied(channel, denial) = resolved else { continue };
        if denial.audience_cause.is_none()
            || *origin == (ChannelOrigin::Unmatched { is_excluded: true })
        {
            continue;
        }
        let name = channel.to_source().name;
        let entry = match origin {
            ChannelOrigin::Matched(pattern)
                if is_shared_by_pattern(pattern, channel, destination) =>
            {
                pattern
            }
            _ => &name,
        };
        if !entries.contains(entry) {
            entries.push(entry.clone());
        }
        withheld.push((name, denial));
    }
    let setting = format!("`share = {}`", toml::Value::from(entries));
    match &mut withheld[..] {
        [] => return None,
        [(_, denial)] => {
            denial.explanation += &format!(". To post it anyway, set {setting}");
            return None;
        }
        _ => {}
    }
    let names: Vec<_> = withheld.iter().map(|(name, _)| name.as_str()).collect();
    let causes: BTreeSet<_> =
        withheld.iter().filter_map(|(_, denial)| denial.audience_cause.as_deref()).collect();
    let message = format!(
        "{} channels were withheld: {}. For each, {}. To post them anyway, set {setting}",
        names.len(),
        join_with_limit(&names, MAX_NAMED_CHANNELS, ", "),
        join_with_limit(&Vec::from_iter(causes), MAX_NAMED_CAUSES, ", or "),
    );
    let keys: Vec<_> = withheld.iter().map(|(_, denial)| denial.compute_dedup_key()).collect();
    let parts: Vec<_> = names.into_iter().chain(keys.iter().map(String::as_str)).collect();
    Some(Diagnostic::new(Topic::WithheldChannels, compute_fingerprint(&parts), message))
}

fn join_with_limit(texts: &[&str], max_count: usize, separator: &str) -> String {
    let (shown, omitted) = texts.split_at(max_count.min(texts.len()));
    match omitted.len() {
        0 => shown.join(separator),
        count => format!("{} and {count} more", shown.join(separator)),
    }
}
