//! Converts Slack's JSON for a message to its displayed text.
//!
//! There are two steps. [`RawMessage`] concatenates every part of the message into one string of
//! Slack markup, which identifies the mentioned users and channels. After their lookup, the markup
//! is rendered as plain text.
//!
//! Invariant: a malformed field or an unknown structure affects only its own content.

mod attachments;
mod block_text;
mod buffer;
mod content;
mod email;
mod flatten;
mod form;
pub(crate) mod json;
pub(crate) mod markup;
mod permalink;
mod profile;
mod raw;
mod relayed_author;
mod rich_text;
mod structure;

pub use permalink::{build_permalink, parse_permalink};
pub use profile::{Profile, ResolvedNames, TeamIdentity};
pub use raw::{MessageKind, RawMessage};
