//! `/triage why` for each possible message outcome.

use serde_json::json;
use test_support::model::Reply;

use super::{QUESTION, post_digest};
use crate::support::cli_harness::{CliHarness, get_time_minutes_ago};
use crate::support::model_responses::{build_citation, build_item};
use crate::support::serve_process::InboundTransport;

#[tokio::test]
async fn why_reports_each_message_outcome_from_records() {
    let harness = CliHarness::new().await;
    let slack = &harness.slack;
    slack.create_channel("random", &["ana"]);
    harness.write_config(&format!("ignore = [\"{}\"]", slack.ensure_bot("jokes")));
    let add_message = |user, text, minutes| {
        slack.add_message_at("support", user, text, get_time_minutes_ago(minutes))
    };
    let outage = add_message("ana", "Checkout is down for every customer", 600);
    let thread_reply = slack.add_reply_at(
        "support",
        &outage,
        "ben",
        "I see it from here too",
        get_time_minutes_ago(590),
    );
    let question_ts = add_message("ana", QUESTION, 500);
    let announcement = add_message("olga", "Version 9 ships on Friday", 400);
    let chat = add_message("ben", "Lovely weather for the offsite", 300);
    let possible_miss =
        add_message("cleo", "Could someone please restore my access to the billing console?", 200);
    let muted =
        slack.add_message_at("alerts", "jokes", "Joke of the day", get_time_minutes_ago(100));
    let unranked =
        slack.add_message_at("alerts", "ben", "Back from lunch", get_time_minutes_ago(50));
    harness.api.set_response_builder(|model_input| {
        let items = [
            build_item(model_input, "urgent", "Checkout is down", "Checkout is down"),
            build_item(model_input, "action", "Refunds fail", "why refunds fail"),
            build_item(model_input, "fyi", "Version 9 on Friday", "Version 9 ships"),
        ];
        let chat = ["Lovely weather", "restore my access"]
            .map(|quote| build_citation(model_input, quote)["id"].clone());
        Reply::StructuredOutput(json!({"items": items, "passed": {"chat": chat}}))
    });
    let server = harness.start_server(InboundTransport::Socket).await;
    let first = post_digest(&harness, "a").await;

    let answer =
        slack.add_reply("support", &question_ts, "ben", "Fixed: the refund key had expired");
    harness.api.set_response_builder(|model_input| {
        let mut resolution = build_citation(model_input, "the refund key had expired");
        resolution["item"] =
            crate::support::model_responses::find_open_item_number(model_input, "Refunds fail")
                .into();
        Reply::StructuredOutput(json!({"items": [], "settled": [resolution]}))
    });
    post_digest(&harness, "b").await;
    let (unread, other_channel_ts) = (
        slack.add_message("support", "ana", "One more thing"),
        slack.add_message("random", "ana", "Hi"),
    );

    let mut transcript = String::new();
    for (description, channel, ts) in [
        ("an open item", "support", &outage),
        ("a reply in its thread", "support", &thread_reply),
        ("a resolved item", "support", &question_ts),
        ("the reply that resolved it", "support", &answer),
        ("an announcement", "support", &announcement),
        ("chat", "support", &chat),
        ("a request that the model dismissed", "support", &possible_miss),
        ("a message that the model response omitted", "alerts", &unranked),
        ("a muted bot", "alerts", &muted),
        ("a message since the last digest", "support", &unread),
        ("another channel", "random", &other_channel_ts),
        ("the digest itself", "triage", &first.ts),
    ] {
        let answer = server
            .run_slash_command(
                "ben",
                "triage",
                &format!("why <{}>", slack.get_permalink(channel, ts)),
            )
            .await;
        transcript += &format!("> {description}\n{answer}\n\n");
    }
    for row in harness.read_ledger().await {
        transcript = transcript.replace(row["run"].as_str().unwrap(), "RUN");
    }
    let redact_time =
        |line: &str| match line.split_once("read on ").zip(line.split_once(", by run")) {
            Some(((before, _), (_, after))) => format!("{before}read on TIME, by run{after}"),
            None => line.to_owned(),
        };
    insta::assert_snapshot!(transcript.lines().map(redact_time).collect::<Vec<_>>().join("\n"));
    assert_eq!(harness.api.get_requests().len(), 2);
}

#[tokio::test]
async fn why_treats_replaced_channel_as_source() {
    let harness = CliHarness::new().await;
    let question_ts = harness.slack.add_message("support", "ana", QUESTION);
    let link = harness.slack.get_permalink("support", &question_ts);
    post_digest(&harness, "a").await;
    harness.slack.rename_channel("support", "support-old");
    harness.slack.create_channel("support", &["ana"]);
    post_digest(&harness, "b").await;
    let answer = harness
        .start_server(InboundTransport::Http)
        .await
        .run_slash_command("ana", "support", &format!("why {link}"))
        .await;
    assert!(answer.contains("`team`: "), "{answer}");
}
