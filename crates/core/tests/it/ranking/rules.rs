//! The rule-based ranker.

use triage_core::message::Reaction;

use super::*;

/// Ranks `lines`, and returns the index of each actionable finding's primary message.
fn find_open_request_indices(lines: &[&str]) -> Vec<usize> {
    let findings = rank_batches(&[build_channel_batch("help", lines)], &[]);
    filter_actionable_findings(&findings)
        .iter()
        .map(|finding| finding.evidence[0].url.rsplit('/').next().unwrap().parse().unwrap())
        .collect()
}

const REQUEST_LINE: &str = "90 ana: How do I rotate the signing key for staging?";

#[test]
fn request_is_open_until_another_user_answers() {
    let cases: [(&str, &[&str], &[usize]); 17] = [
        ("no reply", &[REQUEST_LINE], &[0]),
        ("a reply in its thread", &[REQUEST_LINE, "80> ben: Run the rotate job."], &[]),
        (
            "an answer at top level",
            &[REQUEST_LINE, "85 ben: You can rotate it from the admin page."],
            &[],
        ),
        (
            "the next message on another topic",
            &[REQUEST_LINE, "85 ben: Lunch arrives at noon today, pizza for everyone"],
            &[0],
        ),
        ("a self-reply", &[REQUEST_LINE, "80> ana: For context, it expires on Friday."], &[0]),
        (
            "a polite instruction from a responder",
            &[
                "90 ana: Lunch is here",
                "80> ben: It went to the wrong floor, please try the third.",
            ],
            &[],
        ),
        ("me too", &[REQUEST_LINE, "80> ben: same question"], &[0]),
        ("resolved by the requester", &[REQUEST_LINE, "80> ana: Never mind, found it."], &[]),
        ("thanks", &[REQUEST_LINE, "80> ben: Run the rotate job.", "70> ana: Thanks!"], &[]),
        (
            "the requester follows up",
            &[
                REQUEST_LINE,
                "80> ben: Run the rotate job.",
                "70> ana: That did not work, it is still the old key.",
            ],
            &[2],
        ),
        ("sent twice", &[REQUEST_LINE, &REQUEST_LINE.replace("90", "20")], &[0]),
        (
            "the mentioned user posts next",
            &["90 ana: @ben can you approve the budget sheet?", "85 ben: approved, thanks"],
            &[],
        ),
        (
            "a linked page's question",
            &["90 ana: https://blog.example.com/x\n[link: How do you name your servers?]"],
            &[],
        ),
        (
            "delegated to another user",
            &[
                "90 ana: The talk went well",
                "80> ben: Could it become a post?",
                "70> ana: Good idea for a post. What do you think @cleo?",
            ],
            &[2],
        ),
        ("no question mark", &["90 ana: The invoice branch is ready for review"], &[0]),
        (
            "another language",
            &["90 ana: Hola, alguien sabe dónde está la guía de despliegue"],
            &[0],
        ),
        (
            "casual questions and offers",
            &["90 ana: really?", "20 ben: I wrote a guide, let me know if it helps"],
            &[],
        ),
    ];
    for (case_name, lines, expected) in cases {
        assert_eq!(find_open_request_indices(lines), expected, "{case_name}");
    }
}

#[test]
fn outages_rank_first_then_external_users() {
    let lines = [
        REQUEST_LINE,
        "50 orbit.com: Where can I download our invoices?",
        "5 ben: Checkout is down for all customers",
    ];
    assert_eq!(find_open_request_indices(&lines), [2, 1, 0]);
}

#[test]
fn check_mark_dismisses_request() {
    let mut batch = build_channel_batch("help", &[REQUEST_LINE]);
    batch.messages[0].reactions.push(Reaction {
        name: "white_check_mark".into(),
        count: 1,
        user_ids: vec!["ben".into()],
    });
    assert_eq!(rank_batches(&[batch], &[]).dismissals[0].reason, "it has a check mark");
}

#[test]
fn long_request_uses_question_as_title() {
    let text = "90 ana: Good morning all, I hope that the weekend was restful. We moved the exports to the new cluster. Who can grant access to the reports bucket? Cheers";
    assert_eq!(
        rank_batches(&[build_channel_batch("help", &[text])], &[]).ranked[0].title,
        "Who can grant access to the reports bucket?"
    );
}

#[test]
fn second_request_does_not_continue_first_item() {
    let lines = [
        "200~ ana: Why is the invoice export for March empty?",
        "5 ana: Why is the invoice export for April doubled?",
    ];
    let batch = build_channel_batch("help", &lines);
    let tracked = [build_tracked_item(&batch, false)];
    assert_eq!(rank_batches(&[batch], &tracked).ranked[0].tracked_item_id, None);
}

#[test]
fn reply_continues_resolves_or_reopens_tracked_item() {
    let rank_update = |update: &str, closed| {
        let batch = build_channel_batch("help", &[&REQUEST_LINE.replace("90", "900~"), update]);
        let tracked = [build_tracked_item(&batch, closed)];
        rank_batches(&[batch], &tracked)
    };
    assert_eq!(
        rank_update("5> ana: Any update on this?", false).ranked[0].tracked_item_id,
        Some("help".into())
    );
    assert_eq!(rank_update("5> ana: Figured it out, thanks", false).resolutions.len(), 1);
    assert_eq!(rank_update("5> ana: It is happening again today", true).reopened.len(), 1);
    assert_eq!(rank_update("5> ana: Thanks a lot for all the help!", true).reopened.len(), 0);
    assert_eq!(rank_update("5> ben: I wrote that down in the wiki", true).reopened.len(), 0);
}

#[test]
fn final_requester_follow_up_overrides_earlier_check_mark() {
    let is_reopened = |new_lines: &[&str]| {
        let request_line = REQUEST_LINE.replace("90", "900~");
        let batch = build_channel_batch("help", &[&[request_line.as_str()], new_lines].concat());
        let tracked = [build_tracked_item(&batch, false)];
        !rank_batches(&[batch], &tracked).reopened.is_empty()
    };
    let (answer, follow_up) = ("50> ben: I rotated it.", "40> ana: The new one gives an error.");
    assert!(is_reopened(&[answer, follow_up]));
    assert!(!is_reopened(&[
        answer,
        follow_up,
        "30> ben: That error is expected, you can ignore it."
    ]));
    assert!(!is_reopened(&[answer, "40> ana: Sounds good, I will try that tomorrow."]));
}

#[test]
fn top_level_thanks_resolves_old_request_only_without_fetch_gap() {
    let is_resolved = |intervening_count: usize, context_flag: &str, thanks: &str| {
        let mut lines = vec![REQUEST_LINE.replace("90", "4000~")];
        lines.extend((0..intervening_count).map(|index| {
            format!("{}{context_flag} newsbot: Edition {index} is out", 3000 - index)
        }));
        lines.push(format!("5 ana: {thanks}"));
        let batch = build_channel_batch("help", &lines);
        let tracked = [build_tracked_item(&batch, false)];
        !rank_batches(&[batch], &tracked).resolutions.is_empty()
    };
    assert!(is_resolved(2, "~", "Thanks, that worked!"));
    assert!(!is_resolved(3, "~", "Thanks, that worked!"));
    assert!(is_resolved(9, "", "Thanks, that worked!"));
    assert!(is_resolved(3, "~", "Figured it out, the signing key is new"));
}

#[test]
fn non_answer_leaves_request_open_and_acknowledgement_leaves_outage_open() {
    let outage = "90 ana: Checkout is down for all customers";
    assert_eq!(find_open_request_indices(&[REQUEST_LINE, "80> ben: no idea, sorry"]), [0]);
    assert_eq!(
        find_open_request_indices(&[
            REQUEST_LINE,
            "80> ben: Not sure, but the rotate job did it last time"
        ]),
        [0; 0]
    );
    assert_eq!(find_open_request_indices(&[REQUEST_LINE, "80> ben: looking"]), [0; 0]);
    assert_eq!(find_open_request_indices(&[outage, "80> ben: oh no"]), [0]);
    assert_eq!(find_open_request_indices(&[outage, "80> ben: looking"]), [0]);
    assert_eq!(
        find_open_request_indices(&[outage, "80> ana: The EU works now, the US is down"]),
        [0]
    );
    assert_eq!(
        find_open_request_indices(&[
            outage,
            "80> ben: looking",
            "60> ben: Rolled the release back"
        ]),
        [0; 0]
    );
}

#[test]
fn follow_up_without_topic_words_uses_request_as_title() {
    let lines =
        [REQUEST_LINE, "80> ben: Run the rotate job.", "70> ana: Thanks, but that didn't fix it"];
    assert!(
        REQUEST_LINE
            .ends_with(&rank_batches(&[build_channel_batch("help", &lines)], &[]).ranked[0].title)
    );
}
