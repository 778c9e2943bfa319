//! Open items that the model input includes although their conversations are unchanged.

use serde_json::json;
use triage_core::finding::ResolutionKind;

use super::model_response::{build_response_item, verify_json_response};
use super::*;

/// Builds a tracked item for each context message of `batch`.
fn build_context_items(batch: &SourceBatch) -> Vec<TrackedItem> {
    let build_item = |message: &Message| TrackedItem {
        id: message.url.as_str().into(),
        title: message.text.clone(),
        message_refs: vec![(batch.source.id.clone(), message.id.clone())],
        requester: (message.author.account_type != AccountType::Bot)
            .then(|| message.author.id.clone()),
        ..build_tracked_item(batch, false)
    };
    batch.messages.iter().filter(|message| !message.is_changed()).map(build_item).collect()
}

fn render_input(batches: &[SourceBatch], tracked: &[TrackedItem], is_follow_up: bool) -> String {
    let policy = Policy::default();
    let set = ConversationSet::new(batches, tracked, &policy, get_fixed_time());
    let build = if is_follow_up { ModelInput::for_follow_up } else { ModelInput::new };
    build(&set, &TeamContext::default(), LARGE_TOKEN_BUDGET).text().to_owned()
}

fn build_old_requests(count: usize, new_lines: &[&str]) -> SourceBatch {
    let texts = "Could you resend invoice 7?|Where are webhooks configured?|Is SAML supported?|\
                 Who approves refunds?|When does maintenance end?|Why did payroll bounce?|\
                 How long do exports take?|Which regions exist?|Any discount for charities?|\
                 Are sandboxes free?|Has the contract arrived?|What limits uploads?";
    let requests = texts
        .split('|')
        .take(count)
        .enumerate()
        .map(|(index, text)| format!("{}~ shop{index}.com: {text}", 30_000 - 2_000 * index));
    let lines: Vec<_> = requests.chain(new_lines.iter().map(|line| line.to_string())).collect();
    build_channel_batch("support", &lines)
}

#[test]
fn top_level_message_adds_ten_most_recent_items_of_its_channel() {
    let other = build_channel_batch("sales", &["900~ nova.com: Could you send a quote?"]);
    let batches = [build_old_requests(12, &["5 tycho: Done, resent."]), other];
    let tracked = [build_context_items(&batches[0]), build_context_items(&batches[1])].concat();
    let input = render_input(&batches, &tracked, false);
    assert_eq!(input.matches("Open item ").count(), 10, "{input}");
    assert!(input.contains("SAML") && !input.contains("webhooks"), "{input}");
    assert!(!input.contains("quote"), "{input}");
    assert_eq!(render_input(&batches, &tracked, true).matches("Open item ").count(), 13);

    let batches = [build_old_requests(12, &["5> tycho: Done, resent."])];
    let input = render_input(&batches, &tracked, false);
    assert!(input.contains("uploads") && !input.contains("SAML"), "{input}");
    assert_eq!(render_input(&[build_old_requests(12, &[])], &tracked, false), "");
}

#[test]
fn answer_outside_thread_resolves_item() {
    for (line, expected) in [
        ("5 tycho: Done, resent.", Some(ResolutionKind::Answered)),
        ("5 shop0.com: Found it, it was resent.", Some(ResolutionKind::Withdrawn)),
        ("5 nova.com: Done, resent.", None),
        ("5 helpbot: Done, resent.", None),
    ] {
        let batches = [build_old_requests(1, &[line])];
        let response = json!({"items": [], "settled": [{"item": 1, "id": 2, "quote": "resent"}], "complete": true});
        let findings =
            verify_json_response(&batches, &build_context_items(&batches[0]), response).unwrap();
        assert_eq!(
            findings.resolutions.first().map(|resolution| resolution.kind),
            expected,
            "{line}"
        );
    }
}

#[test]
fn item_whose_message_was_not_fetched_can_be_resolved() {
    let tracked = build_context_items(&build_old_requests(1, &[]));
    let batches = [build_channel_batch("support", &["5 tycho: Done, resent."])];
    let response = json!({"items": [], "settled": [{"item": 1, "id": 1, "quote": "resent"}]});
    let findings = verify_json_response(&batches, &tracked, response).unwrap();
    assert_eq!(findings.resolutions[0].item, tracked[0].id);
}

#[test]
fn repeating_unchanged_item_produces_no_finding() {
    let batches = [build_old_requests(1, &["5 tycho: Good morning"])];
    let response =
        json!({"items": [build_response_item("action", 1, "resend invoice")], "complete": true});
    let findings =
        verify_json_response(&batches, &build_context_items(&batches[0]), response).unwrap();
    assert_eq!(findings.ranked, []);
}

#[test]
fn only_unpaired_recovery_resolves_other_alert() {
    let firing = "900~ alertbot: [FIRING] Ledger replica lag above limit";
    let recovery = "5 alertbot: [RESOLVED] Incident 4471 ended";
    for (lines, is_resolved) in [
        (vec![firing, recovery], true),
        (vec![firing, "9 alertbot: [FIRING] Incident 4471 ended", recovery], false),
    ] {
        let batches = [build_channel_batch("ops", &lines)];
        let response =
            json!({"items": [], "settled": [{"item": 1, "id": 2, "quote": "4471 ended"}]});
        let findings =
            verify_json_response(&batches, &build_context_items(&batches[0]), response).unwrap();
        assert_eq!(findings.dropped_citations, 0);
        let kinds: Vec<_> = findings.resolutions.iter().map(|resolution| resolution.kind).collect();
        assert_eq!(kinds, Vec::from_iter(is_resolved.then_some(ResolutionKind::Recovered)));
    }
}

#[test]
fn report_in_other_channel_is_merged_into_urgent_item() {
    let batches = [
        build_channel_batch("ext-orbit", &["30~ orbit.com: Checkout is down, can you help?"]),
        build_channel_batch("ext-nova", &["5 nova.com: Nobody can pay, is there an outage?"]),
    ];
    let tracked =
        [TrackedItem { priority: Priority::Urgent, ..build_tracked_item(&batches[0], false) }];
    let mut item = build_response_item("urgent", 2, "Nobody can pay");
    item["item"] = 1.into();
    let findings = verify_json_response(&batches, &tracked, json!({"items": [item]})).unwrap();
    let [finding] = &findings.ranked[..] else { panic!("{:?}", findings.ranked) };
    assert_eq!(finding.tracked_item_id.as_ref(), Some(&tracked[0].id));
    let requester_ids: Vec<_> =
        finding.requesters.iter().map(|requester| requester.id.as_str()).collect();
    assert_eq!((requester_ids, &finding.parts), (vec!["orbit.com", "nova.com"], &vec![0, 1]));
}
