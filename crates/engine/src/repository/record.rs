//! Records: the only stored data that holds message text. Each belongs to a run, and expires.

use derive_more::From;
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use triage_store::StoreError;

use super::database::{Database, decode_value, encode_value};
use crate::error::{Error, Result};
use crate::run::RunId;

const PROBE_RECORD_NAME: &str = "probe";

pub trait Record: Serialize + DeserializeOwned {
    /// The part of a record's name that distinguishes it from the run's other records.
    const KIND: &str;
}

#[derive(Clone, From)]
pub struct RecordRepository(Database);

impl RecordRepository {
    pub async fn save_record<R: Record>(&self, run: &RunId, record: &R) -> Result<()> {
        Ok(self.0.store.put_record(&build_record_name::<R>(run), &encode_value(record)).await?)
    }

    /// Returns `None` once the record has expired. A corrupt record counts as expired, so that it
    /// cannot block later digests.
    pub async fn load_record<R: Record>(&self, run: &RunId) -> Result<Option<R>> {
        let name = build_record_name::<R>(run);
        let json = self.0.store.get_record(&name).await.map_err(Error::from);
        match json.and_then(|json| json.map(|json| decode_value(&name, &json)).transpose()) {
            Err(
                error @ (Error::Store(StoreError::CorruptRecord(_)) | Error::CorruptValue { .. }),
            ) => {
                tracing::warn!("Ignoring the corrupt record {name}: {error}");
                Ok(None)
            }
            result => result,
        }
    }

    /// Fails if the store cannot write a record, as on a full disk.
    pub async fn check_writable(&self) -> Result<()> {
        self.0.store.put_record(PROBE_RECORD_NAME, "{}").await?;
        Ok(self.0.store.delete_record(PROBE_RECORD_NAME).await?)
    }

    /// Deletes the records of runs that started before `cutoff`, and returns their count.
    pub async fn delete_records(&self, cutoff: Timestamp) -> Result<usize> {
        let first_kept = RunId::format_prefix(cutoff);
        let mut names = self.0.store.list_record_names().await?;
        names.retain(|name| *name < first_kept);
        for name in &names {
            self.0.store.delete_record(name).await?;
        }
        Ok(names.len())
    }
}

fn build_record_name<R: Record>(run: &RunId) -> String {
    format!("{run}.{}.json", R::KIND)
}
