//! Slack message timestamps.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A Slack `ts`: a message's id within its channel, and also its time.
///
/// Stored as integer microseconds, because a float cannot represent all 16 digits. Comparison uses
/// only `micros`; `Display` reproduces the original string, so that the server recognises the id.
#[derive(Clone, Copy, Debug)]
pub struct Ts {
    micros: i64,
    /// Slack uses 6. Slack-compatible servers use 0 to 9.
    decimals: u8,
    nanos: u16,
}

impl Ts {
    pub const fn from_micros(micros: i64) -> Self {
        Self { micros, decimals: 6, nanos: 0 }
    }

    pub const fn micros(self) -> i64 {
        self.micros
    }

    /// Formats the value for the `oldest` and `latest` parameters, which need 6 decimals: Slack
    /// parses `.5` as 5 microseconds.
    pub fn to_query_string(self) -> String {
        Self::from_micros(self.micros).to_string()
    }

    pub fn to_timestamp(self) -> Timestamp {
        Timestamp::from_microsecond(self.micros).unwrap_or(Timestamp::MAX)
    }

    /// Subtracts `duration`, saturating at the Unix epoch because Slack rejects earlier times.
    pub fn saturating_sub(self, duration: SignedDuration) -> Self {
        Self::from_micros(self.micros.saturating_sub(duration.as_micros() as i64).max(0))
    }
}

impl From<Timestamp> for Ts {
    fn from(time: Timestamp) -> Self {
        Self::from_micros(time.as_microsecond().max(0))
    }
}

impl Default for Ts {
    fn default() -> Self {
        Self::from_micros(0)
    }
}

impl Ord for Ts {
    fn cmp(&self, other: &Self) -> Ordering {
        self.micros.cmp(&other.micros)
    }
}

impl PartialOrd for Ts {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ts {
    fn eq(&self, other: &Self) -> bool {
        self.micros == other.micros
    }
}

impl Eq for Ts {}

impl Hash for Ts {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.micros.hash(state);
    }
}

impl fmt::Display for Ts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.micros / 1_000_000;
        let nanos = self.micros % 1_000_000 * 1_000 + i64::from(self.nanos);
        match usize::from(self.decimals) {
            0 => write!(f, "{seconds}"),
            width => write!(f, "{seconds}.{:0width$}", nanos / 10_i64.pow(9 - width as u32)),
        }
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a Slack timestamp")]
pub struct ParseTsError;

impl FromStr for Ts {
    type Err = ParseTsError;

    fn from_str(text: &str) -> Result<Self, ParseTsError> {
        let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
        let all_digits = seconds.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
        if !all_digits || !(1..=11).contains(&seconds.len()) {
            return Err(ParseTsError);
        }
        let mut digits = seconds.bytes().chain(fraction.bytes()).chain(std::iter::repeat(b'0'));
        let mut read_digits = |count| {
            digits.by_ref().take(count).fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'))
        };
        let (micros, nanos) = (read_digits(seconds.len() + 6), read_digits(3) as u16);
        Ok(Self { micros, decimals: fraction.len().min(9) as u8, nanos })
    }
}

impl Serialize for Ts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Ts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn display_preserves_input_and_query_string_has_six_decimals() {
        for (input, expected) in [
            ("1700000000.000123", "1700000000.000123"),
            ("1700000000.5", "1700000000.500000"),
            ("1700000000", "1700000000.000000"),
            ("1700000000.1234567", "1700000000.123456"),
        ] {
            let ts: Ts = input.parse().unwrap();
            assert_eq!((ts.to_string().as_str(), ts.to_query_string().as_str()), (input, expected));
            assert_eq!(Ok(ts), expected.parse());
        }
    }

    #[test]
    fn parse_rejects_invalid_text() {
        for text in ["", ".5", "-1.0", "1e9", "1.2.3", "999999999999999999999"] {
            assert_eq!(text.parse::<Ts>(), Err(ParseTsError), "{text}");
        }
    }
}
