//! The lookback period in which a fetch searches for threads with new replies.

use jiff::SignedDuration;
use triage_core::source::cursor::LOOKBACK;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ScanDepth {
    #[default]
    Full,
    /// For a frequent poll. A reply to an older thread is found only if an event reports it.
    Recent,
    /// For a fetch that events caused. The cursor records the fetched messages but does not
    /// advance, so that a deeper scan still finds a reply whose event was lost.
    Latest,
}

impl ScanDepth {
    pub fn get_lookback(self) -> SignedDuration {
        match self {
            Self::Full => LOOKBACK,
            Self::Recent => SignedDuration::from_hours(3 * 24),
            Self::Latest => SignedDuration::from_hours(2),
        }
    }
}
