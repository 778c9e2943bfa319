//! Slack's own SDK parses the menus, the modals, App Home, and the posts other than plain digests.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use slack_triage_slack::block_kit::{self, DialogContext, HomeFilter, HomeSection};
use test_support::digest_fixture::DigestFixture;
use test_support::slack::python::run_python_tool;
use triage_core::access::AccessFilter;
use triage_core::delivery::{DeliveryTrigger, IdempotencyKey, Marker};
use triage_core::digest::{ItemControls, WatchPostView};
use triage_core::figures::{Backlog, Percentiles, ServiceFigures, build_figure_lines};
use triage_core::finding::Priority::{Action, Urgent};
use triage_core::finding::{Evidence, Requester};
use triage_core::item::ItemAction;
use triage_core::watch::{Mention, PostLog, WatchPolicy, WatchPost};

#[test]
fn sdk_parses_menus_and_modals() {
    let mut fixture = DigestFixture::new();
    fixture.header.controls = ItemControls::Menu { has_ticket_url: true };
    fixture.add_finding(Urgent, "Disk is full", "97%").alert_fingerprint = Some("disk".into());
    fixture.add_finding(Action, "返金 & <!here>", "who has it?");
    let (digest, now) = (fixture.run_digest(), fixture.now);
    let marker = Marker {
        key: IdempotencyKey::new("team", DeliveryTrigger::Slot(now)),
        since: now,
        resume: now,
    };
    let (items, item) = (
        AccessFilter::allow_all().apply(fixture.item_set.clone()),
        fixture.get_item_id("Disk is full"),
    );
    let ticket_link =
        block_kit::render_ticket_link("https://tickets.example/new?title=a%20b".parse().unwrap());
    let assignment =
        block_kit::render_assignment("Bo", &items, &item, &now.to_zoned_datetime(TimeZone::UTC))
            .unwrap();
    let post = block_kit::render_digest(&digest, &marker, Some("run-1"), &items).remove(0).message;
    let section = HomeSection {
        digest: "team".into(),
        items,
        unstored_ids: Default::default(),
        is_current: false,
        controls: fixture.header.controls,
        zone: TimeZone::UTC,
        next_run: Some(now),
        last_outcome: None,
    };
    let context =
        DialogContext { digest: "team".into(), item, message: None, assignees: Vec::new() };
    let to_view = |modal| {
        let mut view: Value = json!(modal);
        view["type"] = "modal".into();
        view
    };
    for (surface, sent) in [
        ("message", json!(post.blocks)),
        ("message", json!(assignment.blocks)),
        ("message", json!(ticket_link.blocks)),
        (
            "home",
            json!(block_kit::render_home(&"UBO".into(), HomeFilter::Open, &[section], 0.0, now)),
        ),
        ("modal", to_view(block_kit::render_assign_dialog(&context))),
        ("modal", to_view(block_kit::render_snooze_dialog(&context))),
        ("modal", to_view(block_kit::render_notice_dialog(ticket_link))),
    ] {
        assert_eq!(run_python_tool("blocks", surface, &sent.to_string()), Ok(sent));
    }
}

#[test]
fn sdk_parses_watch_posts_weekly_figures_and_thread_summary() {
    let mut fixture = DigestFixture::new();
    let controls = ItemControls::Menu { has_ticket_url: true };
    fixture.header.controls = controls;
    for index in 0..40 {
        let finding =
            fixture.add_finding(Urgent, &format!("返金 & <!here> {index}"), "who has it?");
        let Evidence { source, message, url, .. } = finding.evidence[0].clone();
        let requester = Requester {
            id: "UADA".into(),
            name: "<Ada>".into(),
            is_outsider: true,
            source,
            message,
            url,
        };
        finding.requesters = vec![requester.clone(), Requester { id: "UBO".into(), ..requester }];
    }
    let (digest, now) = (fixture.run_digest(), fixture.now);
    let policy = WatchPolicy {
        policy: Default::default(),
        enabled_at: Timestamp::UNIX_EPOCH,
        reply_targets: [(fixture.batches[0].source.id.clone(), Some(SignedDuration::from_mins(5)))]
            .into(),
        has_escalation: true,
    };
    let notices = PostLog::default().list_notices(&fixture.item_set, &policy);
    let due_ids = notices.iter().map(|notice| notice.id.clone()).collect();
    fixture.click_item_by_id(notices[0].item.clone(), ItemAction::Done, "Bo");
    let items = AccessFilter::allow_all().apply(fixture.item_set.clone());
    let key = IdempotencyKey::new("team", DeliveryTrigger::Slot(now));
    let marker = Marker { key, since: now, resume: now };

    let parts = block_kit::render_digest(&digest, &marker, Some("run-1"), &items);
    let mut messages = vec![parts[0].message.clone()];
    let notice_lists = [&notices[..1], &notices[1..2], &notices[notices.len() - 1..], &notices[..]];
    for notices in notice_lists.map(<[_]>::to_vec) {
        let post = WatchPost { is_overflow: notices.len() > 1, notices, ..WatchPost::default() };
        let view = WatchPostView::new(&post, &items, &due_ids, &TimeZone::UTC, now).unwrap();
        let mentions = [Mention::Group("S1".into()), Mention::User("UBO".into())];
        messages.push(block_kit::render_watch_post(&view, &mentions, &marker, controls).0);
    }
    let duration = SignedDuration::from_mins(20);
    let percentiles = Some(Percentiles { median: duration, p90: duration });
    let figures = ServiceFigures {
        request_count: 40,
        first_reply: percentiles,
        closure: percentiles,
        targeted_count: 40,
        ..ServiceFigures::default()
    };
    let lines = build_figure_lines(&figures, &Backlog::from_items(&items, now), false);
    messages.push(block_kit::render_line_list(&lines));

    let sent: Vec<_> = messages.iter().map(|message| json!(message.blocks)).collect();
    for expected in
        ["new or changed", "Undo", "2 reports", "Escalated", "listed here", "First reply"]
    {
        assert!(json!(sent).to_string().contains(expected), "no message has {expected:?}");
    }
    for blocks in sent {
        assert_eq!(run_python_tool("blocks", "message", &blocks.to_string()), Ok(blocks));
    }
}
