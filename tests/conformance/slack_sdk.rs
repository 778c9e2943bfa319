//! Slack's own SDK parses every kind of block that the service sends.

use serde_json::json;
use test_support::model::Reply;
use triage_sandbox::slack::{Content, Slack};

use crate::support::cli_harness::CliHarness;
use crate::support::model_responses::build_citation;
use crate::support::serve_process::InboundTransport;
use test_support::slack::python::run_python_tool;

#[tokio::test]
async fn sdk_parses_all_sent_blocks() {
    let harness = CliHarness::new().await;
    let slack = &harness.slack;
    for index in 0..40 {
        slack.add_message(
            "support",
            "ana",
            &format!("Ticket {index}: 返金 &amp; <!here> 🎉 who has it? {}", "more ".repeat(40)),
        );
    }
    let server = harness.start_server(InboundTransport::Socket).await;
    let mut sent: Vec<(&str, Content)> = Vec::new();

    let mistyped = server.send_payload(&slack.build_command("ana", "support", "staus")).await;
    sent.push(("notice", mistyped.parse_content().unwrap()));
    let command = slack.build_command("ana", "support", "");
    server.send_payload(&command).await;
    server.wait_for_reply(&command).await;
    let preview = server.request_preview("ana").await;
    sent.extend(slack.get_dms("ana").into_iter().map(|dm| ("preview", dm.content)));
    server.click_button("ana", &preview, "Post").await;
    sent.extend(
        slack.get_url_replies(&command).into_iter().map(|reply| ("command", reply.content)),
    );

    let digest = slack.get_posts("triage").remove(0);
    server.send_payload(&slack.build_click("ben", &digest, "Mine")).await;
    let find_updated_post = |slack: &Slack| {
        Some(slack.get_posts("triage").remove(0)).filter(|post| post.update_count > 0)
    };
    sent.push((
        "updated digest",
        slack.wait_for_value("the update", find_updated_post).await.content,
    ));
    let overflow: Vec<_> = slack.get_posts("triage").into_iter().skip(1).collect();
    assert!(!overflow.is_empty());

    harness.api.set_response_builder(|input| {
        Reply::StructuredOutput(
            json!({"answer": "Nobody", "cite": [build_citation(input, "Ticket 1:")]}),
        )
    });
    server
        .send_payload(&slack.simulate_app_mention(
            "triage",
            &digest.ts,
            "ben",
            "who has the first?",
        ))
        .await;
    let answer = slack
        .wait_for_value("the answer", |slack| {
            slack.get_posts("triage").into_iter().nth(1 + overflow.len())
        })
        .await;
    server.open_home("ben").await;
    sent.extend([
        ("digest", digest.content),
        ("answer", answer.content),
        ("home", slack.get_home_view("ben").unwrap()),
    ]);
    sent.extend(overflow.into_iter().map(|part| ("overflow", part.content)));
    sent.extend(slack.get_dms("ana").into_iter().map(|dm| ("posted preview", dm.content)));

    for (kind, content) in &sent {
        let blocks = json!(content.blocks);
        let surface = if *kind == "home" { "home" } else { "message" };
        assert!(!content.blocks.is_empty(), "{kind}");
        assert_eq!(run_python_tool("blocks", surface, &blocks.to_string()), Ok(blocks), "{kind}");
    }
    let blocks: usize = sent.iter().map(|(_, content)| content.blocks.len()).sum();
    println!("slack_sdk read back {blocks} blocks of {} messages and views unchanged", sent.len());

    let too_long =
        json!([{"type": "section", "text": {"type": "mrkdwn", "text": "x".repeat(3_001)}}]);
    assert!(
        run_python_tool("blocks", "message", &too_long.to_string()).unwrap_err().contains("3000")
    );
}
