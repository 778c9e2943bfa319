//! The names of a large workspace's users, and the configured channels that it lacks.

use derive_more::From;
use jiff::Timestamp;
use triage_slack::workspace::Directory;
use triage_store::Commit;

use super::database::{Database, encode_value};
use crate::error::Result;

const VALUE_KEY: &str = "directory/entries";
/// Separate from the entries, so that a check for expiry does not load them.
const TIME_KEY: &str = "directory/saved_at";

#[derive(Clone, From)]
pub struct DirectoryRepository(Database);

impl DirectoryRepository {
    pub async fn load_directory(&self) -> Result<Option<Directory>> {
        Ok(self.0.load_value(VALUE_KEY.to_owned()).await?.value)
    }

    pub async fn save_directory(&self, directory: &Directory, now: Timestamp) -> Result<()> {
        let commit = Commit::default().put(VALUE_KEY, encode_value(directory));
        self.0.commit(commit.put(TIME_KEY, encode_value(&now))).await.map(drop)
    }

    pub async fn delete_expired_directory(&self, cutoff: Timestamp) -> Result<()> {
        let saved_at = self.0.load_value::<Option<Timestamp>>(TIME_KEY.to_owned()).await?;
        if saved_at.value.is_some_and(|time| time < cutoff) {
            self.0.commit(saved_at.add_deletion(Commit::default()).delete(VALUE_KEY)).await?;
        }
        Ok(())
    }
}
