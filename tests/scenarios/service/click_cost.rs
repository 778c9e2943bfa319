//! The stored items that a click reads and writes.

use triage_store::Commit;

use super::assert_contains;
use crate::support::watch_harness::WatchHarness;

#[tokio::test(start_paused = true)]
async fn click_writes_one_item_and_decodes_only_those_of_its_digest() {
    // The second count exceeds the number of items that are read by key.
    for item_count in [3, 40] {
        let mut harness = WatchHarness::new("2027-03-01T09:00Z", "");
        for order in 0..item_count {
            let question = format!("Can someone check order {order} today?");
            harness.slack.add_message("support", &format!("user{order}"), &question);
        }
        harness.start_replica().await;
        let _serving_lock = harness.store.try_lock(triage_engine::repository::SERVING_LOCK).await;
        harness.run_digest().await;
        let undecodable_item = Commit::default().put("item/team/other", "{}".into());
        let _ = harness.store.commit(undecodable_item).await.unwrap();
        let before = harness.store.list("item/", "").await.unwrap();

        harness.click_button("ben", &harness.slack.get_posts("triage")[0], "Done").await;
        let digest = harness.slack.get_posts("triage")[0].render_text();
        assert_contains(&digest, &format!("{} items need a person", item_count - 1));
        let after = harness.store.list("item/", "").await.unwrap();
        let changed = before.iter().zip(&after).filter(|(old, new)| old.version != new.version);
        assert_eq!(changed.count(), 1);
    }
}
