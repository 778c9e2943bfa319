//! A message that a bot relays for a person has that person as its author.

use serde_json::{Value, json};

use crate::support::tool_fixture::{ToolFixture, build_bot_message};

const REQUEST: &str = "Can someone add me to the payroll dashboard?";

fn build_form(text: String) -> Value {
    build_bot_message(json!({"workflow_id": "Wf77", "text": text}))
}

fn build_email(sender: Value, subject: &str, body: &str) -> Value {
    let file = json!({"mode": "email", "subject": subject, "from": [sender], "plain_text": body});
    json!({"user": "USLACKBOT", "bot_id": "B0MAIL", "text": "", "files": [file]})
}

#[tokio::test(start_paused = true)]
async fn form_submitter_is_requester() {
    for template in [
        "*Submitted by* USER\nREQUEST",
        "USER submitted an access request\n*What do you need?*\nREQUEST",
        "*Details:* REQUEST\n*Requester*\nUSER",
        "New question from USER: REQUEST",
    ] {
        let fixture = ToolFixture::new("");
        let ana = fixture.0.slack.ensure_user("ana");
        let text = template.replace("USER", &format!("<@{ana}>")).replace("REQUEST", REQUEST);
        let root = fixture.post_message(&build_form(text)).await;
        fixture.post_user_reply(&root, "ana", "Read access is enough for me.").await;
        let items = fixture.run_digest().await;
        let requesters: Vec<_> =
            items.iter().map(|item| item.requester.as_ref().map(|it| it.as_str())).collect();
        assert_eq!(requesters, [Some(ana.as_str())], "{template}");
        assert_eq!(items[0].title, REQUEST, "{template}");
        fixture.post_user_reply(&root, "ana", "It works now, thanks!").await;
        assert_eq!(fixture.run_digest().await.len(), 0, "{template}");
    }
}

#[tokio::test(start_paused = true)]
async fn form_answers_are_ranked_and_labels_are_not() {
    for (answers, expected_count) in [
        ("*What did you do yesterday?*\nReviews\n*Can anyone help you with something?*\nNo", 0),
        ("*Is anything broken or blocking you?* No", 0),
        ("What is your plan for today?\nDocs\nDo you need help from anyone?\nNo", 0),
        ("*Do you need help?*\nYes, can someone approve my database migration?", 1),
    ] {
        let fixture = ToolFixture::new("");
        let ana = fixture.0.slack.ensure_user("ana");
        fixture.post_message(&build_form(format!("<@{ana}>'s stand-up\n{answers}"))).await;
        assert_eq!(fixture.run_digest().await.len(), expected_count, "{answers}");
    }
}

#[tokio::test(start_paused = true)]
async fn email_ticket_and_bridge_name_their_author() {
    let bridged =
        json!({"username": "Noor", "bot_profile": {"name": "Discord Bridge"}, "text": REQUEST});
    let ticket = json!({"text": "New ticket #310", "attachments": [
        {"text": REQUEST, "fields": [{"title": "Requester", "value": "Noor"}]}]});
    for message in [
        build_email(json!({"name": "Noor"}), "Dashboard", REQUEST),
        build_email(
            json!({"name": "Noor"}),
            "Newsletter",
            "Could you please unsubscribe me from it?",
        ),
        build_bot_message(json!({"text": format!("[irc] &lt;Noor&gt; {REQUEST}")})),
        build_bot_message(bridged),
        build_bot_message(ticket),
    ] {
        let fixture = ToolFixture::new("");
        let root = fixture.post_message(&message).await;
        let items = fixture.run_digest().await;
        let next_steps: Vec<_> = items.iter().filter_map(|item| item.next_step.as_ref()).collect();
        assert!(
            matches!(next_steps[..], [step] if step.contains("Noor")),
            "{next_steps:?} {message}"
        );
        fixture.0.slack.add_reaction("alerts", &root, "ben", "white_check_mark");
        assert_eq!(fixture.run_digest().await.len(), 0, "{message}");
    }
}

#[tokio::test(start_paused = true)]
async fn newsletter_is_not_request_and_alert_email_is_alert() {
    let fixture = ToolFixture::new("");
    let newsletter_text =
        "Can you spare five minutes for our survey? Please reply today.\n\nUnsubscribe | Privacy";
    fixture
        .post_message(&build_email(
            json!({"name": "Gadget Weekly"}),
            "Need help scaling?",
            newsletter_text,
        ))
        .await;
    let monitor = json!({"name": "Monitor", "address": "no-reply@monitor.example"});
    fixture
        .post_message(&build_email(monitor.clone(), "ALARM: mail-db", "Sent by the monitor."))
        .await;
    assert_eq!(fixture.run_and_list_titles().await, ["ALARM: mail-db"]);
    fixture.post_message(&build_email(monitor, "OK: mail-db", "Sent by the monitor.")).await;
    assert_eq!(fixture.run_digest().await.len(), 0);
}

#[tokio::test(start_paused = true)]
async fn transcript_is_text() {
    let fixture = ToolFixture::new("");
    let transcript = "The login page is down, can someone ring me?";
    let clip = json!({"name": "audio.m4a", "subtype": "slack_audio",
        "transcription": {"status": "complete", "preview": {"content": transcript}}});
    let user = fixture.0.slack.ensure_user("ana");
    fixture.post_message(&json!({"user": user, "text": "", "files": [clip]})).await;
    assert_eq!(fixture.run_and_list_titles().await, [transcript]);
}

#[tokio::test(start_paused = true)]
async fn screenshot_without_text_is_item_only_from_external_user() {
    for is_external in [true, false] {
        let fixture = ToolFixture::new("");
        let slack = &fixture.0.slack;
        let user =
            if is_external { slack.ensure_external_user("noor") } else { slack.ensure_user("ana") };
        let image = json!({"name": "image.png", "mimetype": "image/png"});
        fixture.post_message(&json!({"user": user, "text": "", "files": [image]})).await;
        assert_eq!(fixture.run_digest().await.len(), usize::from(is_external));
    }
}

#[tokio::test(start_paused = true)]
async fn system_user_reply_is_not_answer() {
    for user in ["USLACK", "USLACKBOT"] {
        let fixture = ToolFixture::new("");
        let root = fixture.0.slack.add_message("alerts", "ana", REQUEST);
        let text = "You can request access under Settings, then Members.";
        fixture.post_reply(&root, &json!({"user": user, "text": text})).await;
        assert_eq!(fixture.run_digest().await.len(), 1, "{user}");
    }
}
