//! Trains the weights of `triage_core`'s classifier. The result depends only on the data.

pub mod corpus;
mod loss;
mod model;
mod optimizer;

use std::path::Path;

pub use self::optimizer::fit_weights;

/// Returns the content of `weights.bin`.
pub fn train_weights() -> anyhow::Result<Vec<u8>> {
    let sequences = corpus::load_sequences(&Path::new(env!("CARGO_MANIFEST_DIR")).join("data"))?;
    Ok(fit_weights(&sequences))
}
