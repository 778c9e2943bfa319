//! Source status reporting and terminal rendering of a digest.

use slack_triage_core::digest::MAX_CARRIED_ROWS;
use slack_triage_core::finding::Priority::Action;
use slack_triage_core::finding::Ranker;
use slack_triage_core::source::{FetchStatus, Source, SourceBatch, SourceKind};

use test_support::digest_fixture::{DigestFixture, build_channel_source};

#[test]
fn empty_digest_renders_as_one_line() {
    insta::assert_snapshot!(
        DigestFixture::new().run_digest().to_terminal(200, false),
        @"team: nothing needs a person. Sun 28 Feb 08:00 to Mon 1 Mar 08:00 EST. No new messages in 1 channel."
    );
}

#[test]
fn no_action_headline_requires_complete_fetch_and_no_possible_misses() {
    let changes: [fn(&mut DigestFixture); 5] = [
        |fixture| {
            fixture
                .batches
                .push(SourceBatch::from_error(build_channel_source("ops"), "the bot is not in it"))
        },
        |fixture| {
            fixture.batches[0].fetch_status =
                FetchStatus::Partial { reason: "a thread failed".into() }
        },
        |fixture| {
            fixture.batches[0].fetch_status = FetchStatus::Unread { reason: "archived".into() }
        },
        |fixture| fixture.batches.clear(),
        |fixture| fixture.findings.possible_misses = vec![fixture.add_message("anyone?")],
    ];
    let render_headline = |change: fn(&mut DigestFixture)| {
        let mut fixture = DigestFixture::new();
        change(&mut fixture);
        fixture.post_digest().lines().next().unwrap().to_owned()
    };
    insta::assert_snapshot!(changes.map(render_headline).join("\n"), @r"
    team: 1 source not fully read, so something may be waiting
    team: 1 source not fully read, so something may be waiting
    team: nothing could be read
    team: nothing could be read
    team: 1 message may need a person
    ");
}

#[test]
fn footer_lists_all_warnings() {
    let mut fixture = DigestFixture::new();
    fixture.add_finding(Action, "Who owns the export job?", "Who owns the export job?");
    fixture.findings.possible_misses = vec![fixture.add_message("is staging up?")];
    fixture.findings.omitted_count = 12;
    fixture.batches[0].ignored_count = 3;
    fixture.batches[0].notice = Some("renamed from #help".into());
    let name = "https://status.example.com/history.atom".into();
    let mut feed =
        SourceBatch::new(Source { id: "feed-1".into(), name, kind: SourceKind::Feed }, vec![]);
    feed.fetch_status = FetchStatus::Partial { reason: "one entry is malformed".into() };
    fixture.batches.push(feed);
    for name in ["ops", "alerts"] {
        fixture.batches.push(SourceBatch::from_error(
            build_channel_source(name),
            "the bot is not in it; invite it",
        ));
    }
    let model_ranked = fixture.post_digest();
    fixture.batches.truncate(1);
    fixture.advance_hours(24);
    fixture.header.missed_slot = Some(fixture.now);
    fixture.advance_hours(4);
    (fixture.header.ranked_by, fixture.header.model_failure) =
        (Ranker::Rules, Some("the day's budget is spent".into()));
    insta::assert_snapshot!(format!("{model_ranked}\n────────\n\n{}", fixture.post_digest()));
}

#[test]
fn carried_items_do_not_displace_new_item() {
    let mut fixture = DigestFixture::new();
    for index in 0..MAX_CARRIED_ROWS + 7 {
        fixture.add_finding(Action, &format!("Ask {index}"), "please");
    }
    fixture.post_digest();
    fixture.advance_hours(1);
    fixture.add_finding(Action, "Latest", "please");
    let text = fixture.post_digest();
    assert!(text.find("Latest").unwrap() < text.find("Ask ").unwrap());
    assert_eq!(text.matches("• Ask ").count(), MAX_CARRIED_ROWS);
    assert!(text.contains("7 older items"));
}

#[test]
fn terminal_output_strips_untrusted_control_characters() {
    let control_text = "a\x1b[2J\x1b]8;;x\x07\u{9b}1m\r\u{202e}b\u{2066}\u{200f}\u{2028}c";
    let mut fixture = DigestFixture::new();
    fixture.header.name = control_text.into();
    fixture.batches[0].source.name = control_text.into();
    fixture.batches.push(SourceBatch::from_error(build_channel_source(control_text), control_text));
    let finding = fixture.add_finding(Action, control_text, &format!("q{control_text}"));
    (finding.next_step, finding.owner) = (Some(control_text.into()), Some(control_text.into()));
    finding.evidence[0].url = format!("https://example.com/{control_text}");
    let digest = fixture.run_digest();
    let is_control =
        |c: char| (c.is_control() && c != '\n') || control_text.contains(c) && c > '\u{2000}';
    assert!(!digest.to_terminal(80, false).contains(is_control));
    let coloured = digest.to_terminal(80, true);
    assert!(coloured.contains("\x1b[1m"));
    let style_codes = ["\x1b[0m", "\x1b[1m", "\x1b[2m"];
    assert!(
        !style_codes
            .iter()
            .fold(coloured, |text, code| text.replace(code, ""))
            .contains(is_control)
    );
}

#[test]
fn terminal_output_wraps_text_but_not_urls() {
    let mut fixture = DigestFixture::new();
    let url = fixture.add_finding(Action, &"word ".repeat(25), &"other ".repeat(25)).evidence[0]
        .url
        .clone();
    let text = fixture.run_digest().to_terminal(40, false);
    let wide: Vec<_> = text.lines().filter(|line| line.chars().count() > 40).collect();
    assert_eq!(wide, [format!("    {url}")]);
}
