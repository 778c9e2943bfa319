//! Identifies the person whose message a bot relays: in a form, a ticket or a chat bridge.

use std::sync::LazyLock;

use regex::Regex;
use triage_core::analysis::alert::is_ticket;
use triage_core::id::{UserId, compute_fingerprint};
use triage_core::message::{AccountType, Author, Structure};
use triage_core::text::{compile_regex, take_prefix};

use super::form;
use super::markup::render_markup;
use super::profile::{ResolvedNames, sanitize_name};

/// A bot names the person within this many leading characters.
const MAX_HEADER_CHARS: usize = 2_000;
const NETWORKS: &str = "irc|discord|matrix|telegram|teams|whatsapp|sms|signal|xmpp|gitter|\
    mattermost|zulip|messenger";

/// `<nick> text` or `[network] <nick> text`.
static NICK_PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(&format!(
        r"(?i)^[*`]*(?:(?:\[[\w .#-]{{1,30}}\] ?)?&lt;([^\n&]{{1,40}})&gt;|\[(?:{NETWORKS})\] ([^\n:]{{1,40}}):)[*`]*:? "
    ))
});
static BRIDGE_NAME: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(&format!(r"(?i)bridge|relay|(?-u:\b)(?:{NETWORKS})(?-u:\b)")));
/// `nick (IRC)`, `[discord] nick` or `Nick via SMS`.
static NETWORK_TAG: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(&format!(r"(?i)[(\[](?:via )?(?:{NETWORKS})[)\]]| via (?:{NETWORKS})$"))
});
static PERSONAL_NAME: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"^\p{Lu}\p{Ll}+ \p{Lu}[\p{Ll}'’-]+(?: \([^)]+\))?$"));
static TOOL_NAME: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?i)hook|bot\b|alert|alarm|monitor|notif|deploy|build|status|report|check|uptime|action|pipeline|service|manager|backup|release|prod|staging|\b(?:ci|app|ops|job)s?\b",
    )
});
static TICKET_HEADING: LazyLock<Regex> = LazyLock::new(|| {
    let noun = "ticket|conversation|case|support request|message|chat|inquiry|enquiry";
    compile_regex(&format!(
        r"(?i)(?-u:\b)(?:(?:new|started a) (?:[a-z]+ ){{0,2}}(?:{noun})|(?:{noun})[^\n]{{0,120}} (?:created|opened|submitted|received)|(?:customer|requester) repl(?:y|ied))(?-u:\b)"
    ))
});
static TICKET_UPDATE: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(r"(?i)(?:was|been|is|status:?\W*) (?:solved|closed|resolved|merged)(?-u:\b)")
});
static REQUESTER: LazyLock<Regex> = LazyLock::new(|| {
    let label = "(?i:requester|requestor|customer|contact|from|submitted by|requested by)";
    let name = r"\p{Lu}[\p{L}'’-]+(?: \p{Lu}[\p{L}'’-]+){0,2}|[\w.+-]+@[\w.-]+\w";
    compile_regex(&format!(
        r"(?m)(?:(?:^|[ |*]){label}[*_]*[:\n]|(?: from| (?:created|opened|submitted) by) )[*_ \n]*({name})|^[*_]*({name})[*_]* started a "
    ))
});

#[derive(Clone, Debug)]
pub(super) enum RelayedAuthor {
    User(UserId),
    /// Someone without a Slack account.
    Named(Author),
}

impl RelayedAuthor {
    /// `key` distinguishes people, and is hashed because it may be an e-mail address.
    pub fn from_name(name: &str, key: &str, account_type: AccountType) -> Self {
        let id = UserId(format!("relay-{}", compute_fingerprint(&[&key.to_lowercase()])));
        Self::Named(Author { id, name: sanitize_name(name), account_type })
    }
}

/// The attributes of the app that posted a message.
pub(super) struct RelayApp<'a> {
    pub is_workflow: bool,
    /// The name that the message was posted under, if the app overrode its own.
    pub username: Option<&'a str>,
    pub app_name: Option<&'a str>,
}

/// Returns the person whose message the app relays, and separates the app's text in `markup` from
/// theirs.
pub(super) fn extract_relayed_author(
    markup: &mut String,
    structure: &Structure,
    relay_app: &RelayApp,
) -> Option<RelayedAuthor> {
    if relay_app.is_workflow {
        let submitter = form::extract_submitter(markup, true);
        *markup = form::quote_labels(markup);
        return submitter.map(RelayedAuthor::User);
    }
    if structure.color.is_none()
        && markup.contains("<@")
        && !is_ticket(markup)
        && let Some(submitter) = form::extract_submitter(markup, false)
    {
        *markup = form::quote_labels(markup);
        return Some(RelayedAuthor::User(submitter));
    }
    find_ticket_requester(markup, structure)
        .or_else(|| extract_bridged_user(markup, structure, relay_app))
}

fn find_ticket_requester(markup: &str, structure: &Structure) -> Option<RelayedAuthor> {
    let header = take_prefix(markup, MAX_HEADER_CHARS);
    let mut headings = header.lines().take(2);
    if !headings.any(|line| TICKET_HEADING.is_match(line))
        || TICKET_UPDATE.is_match(header.lines().next()?)
    {
        return None;
    }
    let render_text = |markup| render_markup(markup, &ResolvedNames::default());
    let text = render_text(header);
    let named = REQUESTER.captures(&text).and_then(|found| found.get(1).or(found.get(2)));
    let name = named
        .map(|name| name.as_str().to_owned())
        .or(structure.author.as_deref().map(render_text))?;
    Some(RelayedAuthor::from_name(&name, &name, AccountType::External))
}

/// A bridged user may be on the team or not, so their account type is unknown.
fn extract_bridged_user(
    markup: &mut String,
    structure: &Structure,
    relay_app: &RelayApp,
) -> Option<RelayedAuthor> {
    if structure.color.is_some() || structure.title.is_some() {
        return None;
    }
    let create_relayed_author =
        |name: &str| RelayedAuthor::from_name(name, name, AccountType::Unknown);
    if let Some(found) = NICK_PREFIX.captures(markup) {
        let relayed_author = create_relayed_author(found.get(1).or(found.get(2))?.as_str());
        markup.drain(..found.get_match().end());
        return Some(relayed_author);
    }
    let username = relay_app.username?;
    let is_person = NETWORK_TAG.is_match(username)
        || relay_app.app_name.is_some_and(|app_name| {
            let is_personal = || PERSONAL_NAME.is_match(username) && !TOOL_NAME.is_match(app_name);
            !username.to_lowercase().contains(&app_name.to_lowercase())
                && !TOOL_NAME.is_match(username)
                && (BRIDGE_NAME.is_match(app_name) || is_personal())
        });
    is_person.then(|| create_relayed_author(username))
}
