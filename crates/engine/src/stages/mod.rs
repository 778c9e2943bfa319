//! The stages of the pipeline. Each takes only the dependencies that it uses.

mod authorize;
mod corrections;
mod denial;
mod fetch;
mod fetch_request;
mod matched_channel;
mod model;
mod policy;
mod prepared_digest;
mod rank;
mod removed_source;
mod replaced_channel;
mod resolve;
mod resume;
mod scope;
mod settings;
mod share;
mod team_context;

pub use self::authorize::{
    Recipients, SourceAccess, SourcePolicy, authorize_sources, authorize_user,
};
pub(crate) use self::corrections::CorrectionExamples;
pub use self::denial::{can_open_channel, fetch_user_name};
pub use self::fetch::SourceReport;
pub(crate) use self::fetch::{FetchResult, SourceFetcher};
pub use self::fetch_request::FetchRange;
pub(crate) use self::fetch_request::FetchRequestBuilder;
pub use self::model::{ModelClient, ModelReply};
pub use self::policy::load_policy;
pub use self::prepared_digest::PreparedDigest;
pub use self::rank::{
    RankingInput, RankingRecord, RankingService, build_ranking_request, validate_model_response,
};
pub(crate) use self::removed_source::RemovedSources;
pub use self::resolve::{
    ConfiguredChannel, find_matching_pattern, is_source_channel, resolve_destination,
};
pub(crate) use self::resume::{build_initial_checkpoint, compute_resume_time};
pub use self::scope::{ChannelScope, FetchScope};
pub use self::settings::RunSettings;
pub use self::share::is_shared_by_pattern;
pub use self::team_context::load_team_context;
