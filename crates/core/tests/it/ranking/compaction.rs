//! Compaction of links, logs and reactions in the model input.

use triage_core::message::Reaction;

use super::*;

fn compact_text(text: &str) -> String {
    let batch = build_channel_batch("support", &[format!("90 ana: {text}")]);
    let input = build_model_input(&[batch], LARGE_TOKEN_BUDGET);
    input.text().split_once("ago): ").unwrap().1.to_owned()
}

#[test]
fn link_keeps_its_identifier() {
    for (text, expected) in [
        ("https://github.com/acme/api/pull/12/files", "github.com/api/pull/12"),
        ("this PR (https://github.com/acme/web/pull/12)", "this PR (github.com/web/pull/12)"),
        ("#12 Fix (https://github.com/acme/web/pull/12)", "#12 Fix (github.com)"),
        (
            "https://gitlab.com/acme/api/-/merge_requests/7#note_1",
            "gitlab.com/api/merge_requests/7",
        ),
        ("https://acme.atlassian.net/browse/OPS-41?focus=1", "acme.atlassian.net/browse/OPS-41"),
        ("https://bugs.example.org/show_bug.cgi?id=185", "bugs.example.org?id=185"),
        (
            "https://x.dev/a/commit/9f86d081884c7d659a2feaa0c55ad015a3bf4f1b",
            "x.dev/a/commit/9f86d081",
        ),
        ("https://docs.example.com/guide/setup?utm=1", "docs.example.com/setup"),
    ] {
        assert_eq!(compact_text(text), expected);
    }
}

#[test]
fn long_log_keeps_cause() {
    let (ids, cause) = ("0af7651916cd43dd ".repeat(20), "connection refused by ledger-db:5432");
    let json = format!(
        r#"{{"ts":"2027-01-04","trace":"{ids}","level":"error","err":{{"text":"{cause}"}},"pod":"{ids}"}}"#
    );
    for text in [
        format!("```{json}```"),
        format!("See:\n{json}"),
        format!("```{}```", &json[..json.len() - 9]),
        format!("```level=error trace={ids} msg=\"{cause}\" pod={ids}```"),
        format!(
            "```start\nerror: retry 1\nerror: retry 2\nerror: retry 3\nCaused by: {cause}\nexit```"
        ),
    ] {
        let compacted = compact_text(&text);
        assert!(compacted.contains(cause) && compacted.len() < 260, "{compacted}");
    }
}

#[test]
fn reaction_names_reactor_and_role() {
    let mut batch = build_channel_batch(
        "support",
        &["90 orbit.com: Where is my refund?", "80> helpbot: No idea", "70> tycho: Sent"],
    );
    let build_reaction = |name: &str, user_ids: &[&str]| Reaction {
        name: name.into(),
        count: 1,
        user_ids: user_ids.iter().map(|&id| id.into()).collect(),
    };
    batch.messages[0].reactions = vec![
        build_reaction("white_check_mark", &["helpbot", "U9"]),
        build_reaction("eyes", &["tycho"]),
    ];
    batch.messages[2].reactions = vec![build_reaction("+1", &["U9", "orbit.com"])];
    let input = build_model_input(&[batch], LARGE_TOKEN_BUDGET);
    assert_eq!(
        input.text().lines().skip(3).collect::<Vec<_>>(),
        [
            "1 orbit (outsider, 1h ago, checked by bot helpbot & someone, eyes by team tycho): Where is my refund?",
            "2> helpbot (bot): No idea",
            "3> tycho (team, +1 by outsider orbit): Sent",
        ]
    );
}
