//! Builds and parses message permalinks.

use triage_core::id::{ChannelId, MessageId, Ts};
use url::Url;

/// `workspace_url` is the URL from `auth.test`. If `message` is not a Slack id, links to `channel`.
pub fn build_permalink(workspace_url: &str, channel: &ChannelId, message: &MessageId) -> String {
    let base_url = workspace_url.trim_end_matches('/');
    match (message.ts().map(Ts::micros), message.thread()) {
        (Some(ts), Some(root)) => {
            format!("{base_url}/archives/{channel}/p{ts:016}?thread_ts={root}&cid={channel}")
        }
        (Some(ts), None) => format!("{base_url}/archives/{channel}/p{ts:016}"),
        (None, _) => format!("{base_url}/archives/{channel}"),
    }
}

/// Parses a link to a message, as a plain URL or as Slack escapes it in a command: `<url|label>`.
pub fn parse_permalink(link: &str) -> Option<(ChannelId, MessageId)> {
    let link = link.trim().trim_start_matches('<').split(['|', '>']).next()?;
    let url = Url::parse(&link.replace("&amp;", "&")).ok()?;
    let mut path = url.path_segments()?.skip_while(|&segment| segment != "archives").skip(1);
    let (channel, digits) = (path.next()?, path.next()?.strip_prefix('p')?);
    let (seconds, fraction) = digits.split_at_checked(digits.len().checked_sub(6)?)?;
    let ts: Ts = format!("{seconds}.{fraction}").parse().ok()?;
    let root = url.query_pairs().find(|(key, _)| key == "thread_ts");
    let thread = root.and_then(|(_, root)| root.parse().ok()).filter(|&root| root != ts);
    let is_id = !channel.is_empty() && channel.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_id.then(|| (channel.into(), MessageId::Slack { ts, thread }))
}
