//! The permission to send one message once.

use super::marker::IdempotencyKey;

/// Permits one `chat.postMessage` request, which consumes it. It cannot be cloned, and only
/// [`Claim::acquire`] creates it.
#[must_use]
#[derive(Debug)]
pub struct Claim(IdempotencyKey);

/// A store that can set a delivery's state to `Sending`.
pub trait ClaimWriter {
    type Error;

    /// Returns `true` once the state is durably written, and `false` if `key` may not be sent.
    fn write_claim(
        &self,
        key: &IdempotencyKey,
    ) -> impl Future<Output = Result<bool, Self::Error>> + Send;
}

impl Claim {
    pub async fn acquire<W: ClaimWriter>(
        writer: &W,
        key: &IdempotencyKey,
    ) -> Result<Option<Self>, W::Error> {
        Ok(writer.write_claim(key).await?.then(|| Self(key.clone())))
    }

    pub fn key(&self) -> &IdempotencyKey {
        &self.0
    }
}
