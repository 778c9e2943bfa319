//! Model prices: configured, listed, or the highest of the model's family.

use serde::Deserialize;

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
}

/// The highest price of any model to date. Used for unknown families so that the budget is not
/// exceeded.
const MAX_PRICE: Price = Price { input: 15.0, output: 75.0 };

/// Alias, model id and list price. Haiku has its higher, long-input price.
const MODEL_PRICES: [(&str, &str, Price); 3] = [
    ("haiku", "claude-haiku-5-5", Price { input: 0.5, output: 2.5 }),
    ("sonnet", "claude-sonnet-5-6", Price { input: 2.0, output: 10.0 }),
    ("opus", "claude-opus-5-6", Price { input: 4.0, output: 20.0 }),
];

/// Haiku's list price for a request of up to 100,000 input tokens.
const HAIKU_SHORT_INPUT_PRICE: Price = Price { input: 0.1, output: 0.5 };

/// The highest price in each family, excluding `LEGACY_OPUS_VERSIONS`.
const FAMILY_PRICES: [(&str, Price); 3] = [
    ("haiku", Price { input: 1.0, output: 5.0 }),
    ("sonnet", Price { input: 3.0, output: 15.0 }),
    ("opus", Price { input: 5.0, output: 25.0 }),
];

/// Opus 3, 4 and 4.1, which cost `MAX_PRICE`, as they occur in the model ids of Anthropic and the
/// cloud providers.
const LEGACY_OPUS_VERSIONS: [&str; 5] =
    ["3-opus", "opus-4-0", "opus-4-1", "opus-4-2025", "opus-4@"];

impl Price {
    pub(crate) fn from_model_id(model: &str) -> Self {
        // A cloud provider's model id contains Anthropic's id as a substring.
        let model = model.to_ascii_lowercase();
        if LEGACY_OPUS_VERSIONS.iter().any(|version| model.contains(version)) {
            return MAX_PRICE;
        }
        let listed =
            MODEL_PRICES.iter().find(|(alias, id, _)| model == *alias || model.contains(id));
        let family = FAMILY_PRICES.iter().find(|(family, _)| model.contains(family));
        listed.map(|(.., price)| *price).or(family.map(|(_, price)| *price)).unwrap_or(MAX_PRICE)
    }

    /// Returns the price of a short request. Only estimates use it, and never a limit.
    pub(crate) fn for_short_input(self) -> Self {
        let (.., haiku_price) = MODEL_PRICES[0];
        if self == haiku_price { HAIKU_SHORT_INPUT_PRICE } else { self }
    }

    pub(crate) fn compute_cost(self, input_tokens: f64, output_tokens: f64) -> f64 {
        (input_tokens * self.input + output_tokens * self.output) / 1e6
    }
}
