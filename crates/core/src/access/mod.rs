//! Access control for sources, and the filter that enforces it.

mod audience;
mod visible;

pub use audience::*;
pub use visible::{AccessFilter, Restrict, Visible};
