//! App Home: the items that a user can access, and the status of each digest.

use std::collections::BTreeSet;

use anyhow::Result;
use triage_core::id::UserId;
use triage_core::source::FetchStatus;
use triage_engine::config::DigestConfig;
use triage_engine::jobs::{CurrentItems, load_user_filter};
use triage_slack::block_kit::{self, HomeSection};

use crate::service::Service;

impl Service {
    /// Shows the stored items, without a model request.
    pub(crate) async fn publish_home(&self, user: &UserId) -> Result<()> {
        self.publish_sections(user, &self.load_home_sections(user).await?).await
    }

    /// Also ranks the messages since each digest's last run.
    pub(super) async fn refresh_home(&self, user: &UserId) -> Result<()> {
        self.engine.slack.clear_access_caches();
        let mut sections = self.load_home_sections(user).await?;
        for section in &mut sections {
            let digest = self.engine.config.find_digest(Some(&section.digest))?;
            match self.run_item_query(digest, user, None).await {
                Ok(CurrentItems { prepared, items, unstored_ids }) => {
                    section.is_current = prepared
                        .sources
                        .iter()
                        .all(|source| source.fetch_status == FetchStatus::Read);
                    (section.items, section.unstored_ids) = (items, unstored_ids);
                }
                Err(error) => self.send_error_reply(&error, None).await,
            }
        }
        self.publish_sections(user, &sections).await
    }

    async fn load_home_sections(&self, user: &UserId) -> Result<Vec<HomeSection>> {
        let mut sections = Vec::new();
        for digest in &self.engine.config.digests {
            sections.extend(self.load_home_section(digest, user).await?);
        }
        Ok(sections)
    }

    async fn load_home_section(
        &self,
        digest: &DigestConfig,
        user: &UserId,
    ) -> Result<Option<HomeSection>> {
        let filter = load_user_filter(&self.engine, digest, user).await?;
        if !filter.allows_team_context() {
            return Ok(None);
        }
        let (next_run, last_outcome) = self.get_next_and_last_run(digest).await?;
        Ok(Some(HomeSection {
            digest: digest.name.clone(),
            items: filter.apply(self.engine.repositories.items.list_items(&digest.name).await?),
            unstored_ids: BTreeSet::new(),
            is_current: false,
            controls: digest.get_item_controls(),
            zone: digest.zone.clone(),
            next_run,
            last_outcome,
        }))
    }

    async fn publish_sections(&self, user: &UserId, sections: &[HomeSection]) -> Result<()> {
        let engine = &self.engine;
        let filter = engine.repositories.preferences.get_home_filter(user).await?;
        let view = block_kit::render_home(
            user,
            filter,
            sections,
            self.get_weekly_spend().await?,
            engine.clock.now(),
        );
        Ok(engine.slack.publish_home(user, &view).await?)
    }
}
