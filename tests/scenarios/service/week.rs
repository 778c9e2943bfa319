//! The item lifecycle: every state change over one week, then expiry of the remaining items.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use triage_server::Service;
use triage_slack::events::InboundEvent;

use super::scheduling::start_service;
use crate::support::app_harness::AppHarness;
use crate::support::model_responses::{build_citation, build_item, find_open_item_number};

struct LifecycleFixture {
    harness: AppHarness,
    service: Arc<Service>,
}

impl LifecycleFixture {
    /// Restarts the service, advances the clock past the slot at `time`, and returns its digest.
    async fn run_slot(&mut self, time: &str) -> String {
        let slot: jiff::Timestamp = format!("2027-03-{time}:00Z").parse().unwrap();
        let minute = jiff::SignedDuration::from_mins(1);
        self.harness.clock.sleep_until(&(slot - minute).to_string()).await;
        self.service.stop().await;
        self.service = start_service(&self.harness).await;
        self.harness.clock.sleep_until(&(slot + minute).to_string()).await;
        let posts = self.harness.slack.get_posts("triage");
        let root = posts.iter().rposition(|post| post.thread.is_none()).unwrap();
        let text = posts[root..]
            .iter()
            .map(|post| post.render_text())
            .collect::<Vec<_>>()
            .join("\n(in its thread)\n");
        tokio::time::sleep(Duration::from_secs(3600)).await;
        text
    }

    /// As `run_slot`, and asserts exactly one model call, which `build_response` answers.
    async fn run_slot_with_model(
        &mut self,
        time: &str,
        build_response: fn(&str) -> Value,
    ) -> String {
        self.harness.model.set_response_builder(move |model_input| Ok(build_response(model_input)));
        let call_count = self.harness.model.count_calls();
        let digest = self.run_slot(time).await;
        assert_eq!(self.harness.model.count_calls(), call_count + 1, "{digest}");
        digest
    }

    /// As `run_slot`, and asserts that the model is not called.
    async fn run_slot_without_model(&mut self, time: &str) -> String {
        let call_count = self.harness.model.count_calls();
        let digest = self.run_slot(time).await;
        assert_eq!(self.harness.model.count_calls(), call_count, "{digest}");
        digest
    }

    /// Clicks the `label` button of the item `title` in the newest digest, and returns the updated
    /// digest.
    async fn click_button(&self, user: &str, title: &str, label: &str) -> String {
        let get_newest_post = || self.harness.slack.get_posts("triage").pop().unwrap();
        let (post, text) = (get_newest_post(), get_newest_post().render_text());
        let index = text[..text.find(title).unwrap()].matches("[Done]").count();
        let button = post
            .extract_buttons()
            .into_iter()
            .filter(|button| button.label == label)
            .nth(index)
            .unwrap();
        self.service.create_handler().handle_event(InboundEvent::Click {
            user: self.harness.slack.ensure_user(user).as_str().into(),
            action_id: button.action_id,
            value: button.value.unwrap(),
            message: Some((post.channel.as_str().into(), post.ts.parse().unwrap())),
            id: String::new(),
            responder: None,
        });
        self.harness
            .slack
            .wait_for_value("the update", |_| {
                Some(get_newest_post().render_text()).filter(|rendered| *rendered != text)
            })
            .await
    }
}

fn build_dismissal_response(model_input: &str, quote: &str) -> Value {
    json!({"items": [], "passed": {"handled": [build_citation(model_input, quote)["id"]]}})
}

#[tokio::test(start_paused = true)]
async fn items_are_tracked_until_closed() {
    let harness = AppHarness::new("2027-03-01T05:00Z", "");
    let (slack, service) = (harness.slack.clone(), start_service(&harness).await);
    let mut fixture = LifecycleFixture { harness, service };
    let post_question = async |user, text| {
        tokio::time::sleep(Duration::from_secs(20 * 60)).await;
        slack.add_message("support", user, text)
    };
    let refunds =
        post_question("ana", "Refunds have failed since midnight. Can someone look?").await;
    let access = post_question("cleo", "Could I get access to the billing console?").await;
    let deleted = post_question("dev", "Who can reset the staging database?").await;
    let export = post_question("eli", "Is the CSV export meant to skip archived orders?").await;
    post_question("fay", "Can someone review the vendor contract?").await;
    post_question("gil", "Who is renewing the certificate for the status page?").await;
    post_question("hana", "Should we rename the old webhooks page?").await;
    post_question("olga", "Version 9 ships on Friday.").await;

    let digest = fixture.run_slot_with_model("01T08", |model_input| {
        json!({"items": [
            build_item(model_input, "urgent", "Refunds have failed since midnight", "Refunds have failed"),
            build_item(model_input, "action", "Cleo needs the billing console", "access to the billing"),
            build_item(model_input, "action", "Reset the staging database", "reset the staging"),
            build_item(model_input, "action", "CSV export skips archived orders", "skip archived orders"),
            build_item(model_input, "action", "Review the vendor contract", "review the vendor"),
            build_item(model_input, "action", "Renew the status page's certificate", "renewing the certificate"),
            build_item(model_input, "action", "Decide on renaming the webhooks page", "rename the old"),
            build_item(model_input, "fyi", "Version 9 ships on Friday", "Version 9"),
        ]})
    });
    insta::assert_snapshot!("1_monday_new", digest.await);

    slack.add_reaction("support", &export, "ben", "eyes");
    insta::assert_snapshot!(
        "2_monday_carried_and_eyes",
        fixture.run_slot_without_model("01T15").await
    );

    slack.add_reply("support", &refunds, "ana", "Now card payments fail as well");
    slack.add_reaction("support", &access, "ben", "white_check_mark");
    slack.delete_message("support", &deleted);
    let digest = fixture.run_slot_with_model("02T08", |model_input| {
        assert!(model_input.contains("since midnight. Can someone"), "the model input must include the thread:\n{model_input}");
        json!({"items": [build_item(model_input, "urgent", "Refunds and card payments fail", "card payments fail")]})
    });
    insta::assert_snapshot!("3_tuesday_activity_check_mark_and_deletion", digest.await);

    fixture.click_button("ben", "vendor contract", "Done").await;
    fixture.click_button("olga", "card payments", "Mine").await;
    insta::assert_snapshot!(
        "4_tuesday_updated_by_clicks",
        fixture.click_button("ben", "certificate", "Snooze").await
    );

    slack.add_reply("support", &refunds, "olga", "Fixed: the gateway key had expired");
    let digest = fixture.run_slot_with_model("02T15", |model_input| {
        let mut resolution = build_citation(model_input, "the gateway key had expired");
        resolution["item"] =
            find_open_item_number(model_input, "Refunds and card payments fail").into();
        json!({"items": [], "settled": [resolution]})
    });
    insta::assert_snapshot!("5_tuesday_resolved_done_and_snoozed", digest.await);

    slack.add_reply("support", &refunds, "ana", "Thanks a lot!");
    let digest = fixture.run_slot_with_model("03T08", |model_input| {
        build_dismissal_response(model_input, "Thanks a lot")
    });
    insta::assert_snapshot!("6_wednesday_thanks_reopens_nothing_and_snooze_ends", digest.await);

    slack.add_reply("support", &access, "cleo", "It still says permission denied when I log in");
    let digest = fixture.run_slot_with_model("03T15", |model_input| {
        build_dismissal_response(model_input, "permission denied")
    });
    insta::assert_snapshot!("7_wednesday_reopened", digest.await);

    fixture.click_button("ben", "billing console", "Done").await;
    let calls = fixture.harness.model.count_calls();
    insta::assert_snapshot!("8_friday_carried", fixture.run_slot_without_model("05T15").await);
    insta::assert_snapshot!(
        "9_next_monday_collapsed",
        fixture.run_slot_without_model("08T08").await
    );
    insta::assert_snapshot!(
        "10_expired_after_two_weeks",
        fixture.run_slot_without_model("15T15").await
    );
    insta::assert_snapshot!("11_no_open_items", fixture.run_slot_without_model("17T08").await);
    assert_eq!((fixture.harness.model.count_calls(), slack.get_dms("olga").len()), (calls, 0));
}
