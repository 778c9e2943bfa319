//! Reads an e-mail that Slack delivered to a channel as a message from its sender.

use std::sync::LazyLock;

use regex::Regex;
use triage_core::message::AccountType;
use triage_core::text::compile_regex;

use super::attachments::{format_email_body, format_title, is_email};
use super::buffer::MarkupBuffer;
use super::json::Object;
use super::relayed_author::RelayedAuthor;

static AUTOMATED_ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?i)^[^@]*(?:no[-_.]?reply|do[-_.]?not[-_.]?reply|mailer-daemon|notif|newsletter|marketing|bounce|alert|monitor|nagios)[^@]*@|^(?:news|updates|digest|root|cron|postmaster)@",
    )
});
/// The footer of a mass mailing, as opposed to a customer's "please unsubscribe me".
static BULK_FOOTER: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?im)(?:^\W*|[|•·] *|[.?!] +)(?:to )?(?:unsubscribe|opt[ -]out)(?:\W*$|\W+(?:here|from (?:this|these|our|all)|at|click|visit|https?)\b|\s*[|•·,])|(?:click|here|you can|you may)[^\n.]{0,40}\bunsubscribe|unsubscribe\W{0,4}https?://|you(?:'re|’re| are)? receiv(?:ing|ed) this|view (?:[a-z]+ ){0,2}in (?:your |a )?browser|(?:manage|update) (?:your )?(?:e-?mail|subscription) preferences",
    )
});

/// Appends the subject and body of `file` if it is an e-mail with a sender, and returns the sender.
pub(super) fn push_delivered_email(
    buffer: &mut MarkupBuffer,
    file: &Object<'_>,
) -> Option<RelayedAuthor> {
    let senders = Some(file).filter(|file| is_email(file))?.get_objects("from");
    let name = senders.first()?.find_first_text(&["name", "address"])?;
    let address = senders.first()?.get_text("address");
    if let Some(subject) = file.find_first_text(&["subject", "title"]) {
        buffer.push(&format_title(&subject));
    }
    buffer.push(&format_email_body(file));
    // A reply or a forward may quote a mass mailing.
    let is_reply = file.get_object("headers").get("in_reply_to").is_some()
        || file.get_text("subject").is_some_and(|subject| {
            ["re:", "fw:", "fwd:"].iter().any(|prefix| subject.to_lowercase().starts_with(prefix))
        });
    let is_bulk = !is_reply
        && (file.get_object("headers").get("list_unsubscribe").is_some()
            || file.get_text("plain_text").is_some_and(|body| BULK_FOOTER.is_match(&body)));
    // A contact form sends from an automated address, with its user's address to reply to.
    let reply_to = file.get_object("headers").get_text("reply_to");
    let address = reply_to.or(address);
    let is_automated = address.as_ref().is_some_and(|address| AUTOMATED_ADDRESS.is_match(address));
    buffer.structure.is_bulk_mail = is_bulk;
    let account_type =
        if is_bulk || is_automated { AccountType::Bot } else { AccountType::External };
    Some(RelayedAuthor::from_name(&name, address.as_ref().unwrap_or(&name), account_type))
}
