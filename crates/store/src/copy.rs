//! Copies entries and records between stores, to migrate, back up or restore.

use crate::{Commit, CommitResult, Entry, Store, StoreError};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CopyStats {
    pub entry_count: usize,
    pub record_count: usize,
    /// The names of the records that were skipped because they failed verification.
    pub corrupt_record_names: Vec<String>,
}

/// Copies the entries of `source`, as one consistent snapshot, and its records. Fails if `target`
/// contains any entry or record. The entries get new versions.
pub async fn copy_store(source: &dyn Store, target: &dyn Store) -> Result<CopyStats, StoreError> {
    let entries = source.list("", "").await?;
    let (entry_count, mut record_count) = (entries.len(), 0);
    import_entries(entries, target).await?;
    let corrupt_record_names = read_records(source, async |name, body| {
        record_count += 1;
        target.put_record(&name, &body).await
    })
    .await?;
    Ok(CopyStats { entry_count, record_count, corrupt_record_names })
}

/// Verifies every entry and record of `store`, and returns the statistics that a copy would have.
pub async fn verify_store(store: &dyn Store) -> Result<CopyStats, StoreError> {
    store.verify_entries().await?;
    let (entry_count, mut record_count) = (store.list("", "").await?.len(), 0);
    let corrupt_record_names = read_records(store, async |_, _| {
        record_count += 1;
        Ok(())
    })
    .await?;
    Ok(CopyStats { entry_count, record_count, corrupt_record_names })
}

/// Writes `entries` to the empty store `target`. Callers do this before they copy records, so an
/// interrupted copy may lack records but never a claim.
pub(crate) async fn import_entries(
    entries: Vec<Entry>,
    target: &dyn Store,
) -> Result<(), StoreError> {
    if !target.list("", "").await?.is_empty()
        || !target.list_record_names().await?.is_empty()
        || target.commit(build_import_commit(entries)).await? == CommitResult::Conflict
    {
        return Err(StoreError::TargetNotEmpty);
    }
    Ok(())
}

pub(crate) fn build_import_commit(entries: Vec<Entry>) -> Commit {
    entries.into_iter().fold(Commit::default(), |commit, entry| {
        commit.expect(&entry.key, None).put(entry.key, entry.value)
    })
}

/// Passes the name and body of each intact record to `on_record`, and returns the names of the
/// corrupt ones.
pub(crate) async fn read_records(
    store: &dyn Store,
    mut on_record: impl AsyncFnMut(String, String) -> Result<(), StoreError>,
) -> Result<Vec<String>, StoreError> {
    let mut corrupt_record_names = Vec::new();
    for name in store.list_record_names().await? {
        match store.get_record(&name).await {
            Ok(Some(body)) => on_record(name, body).await?,
            // The record expired after it was listed.
            Ok(None) => {}
            Err(StoreError::CorruptRecord(_)) => corrupt_record_names.push(name),
            Err(error) => return Err(error),
        }
    }
    Ok(corrupt_record_names)
}
