//! The request status that the rules compute over several digests.

mod cases;
mod digest_boundaries;
mod fixture;
