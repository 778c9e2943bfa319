//! An edit that changes the content is ranked again, and a typo correction is not.

use std::time::Duration;

use crate::support::tool_fixture::{CHANNEL, ToolFixture};

/// Posts `original`, runs a digest, edits it to `edited`, and returns the item count of each run.
async fn count_items_around_edit(original: &str, reply: Option<&str>, edited: &str) -> [usize; 2] {
    let fixture = ToolFixture::new("");
    let ts = fixture.0.slack.add_message(CHANNEL, "ana", original);
    if let Some(reply) = reply {
        fixture.post_user_reply(&ts, "ben", reply).await;
    }
    let count_before = fixture.run_digest().await.len();
    tokio::time::sleep(Duration::from_secs(60)).await;
    fixture.0.slack.edit_message(CHANNEL, &ts, edited);
    [count_before, fixture.run_digest().await.len()]
}

#[tokio::test(start_paused = true)]
async fn edit_that_reports_outage_opens_item() {
    let edited =
        "Rolling out search now.\nEDIT: login is down for everyone, can someone revert it?";
    for reply in [None, Some("Sounds good, go ahead.")] {
        let counts = count_items_around_edit("Rolling out search now.", reply, edited).await;
        assert_eq!(counts, [0, 1], "{reply:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn edit_that_withdraws_question_closes_item() {
    let question = "Can someone tell me where the staging logs are kept?";
    let edited = format!("{question} EDIT: solved, never mind");
    assert_eq!(count_items_around_edit(question, None, &edited).await, [1, 0]);
}

#[tokio::test(start_paused = true)]
async fn fixed_typo_does_not_reopen_item() {
    let fixture = ToolFixture::new("");
    let ts = fixture.0.slack.add_message(CHANNEL, "ana", "Can someone restrat the mail worker?");
    assert_eq!(fixture.run_digest().await.len(), 1);
    fixture.0.slack.add_reaction(CHANNEL, &ts, "ben", "white_check_mark");
    assert_eq!(fixture.run_digest().await.len(), 0);
    fixture.take_digest_text();
    fixture.0.slack.edit_message(CHANNEL, &ts, "Can someone restart the mail worker?");
    assert_eq!(fixture.run_digest().await.len(), 0);
    let digest = fixture.take_digest_text();
    assert!(!digest.contains("Read 1 new message"), "{digest}");
}
