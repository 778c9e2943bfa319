//! Tests parsing of the `/triage` command text, including autocorrected characters.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use slack_triage_slack::events::command::{Command, CommandParseError, parse_command};

/// A command and its resolved `since` time.
type ResolvedCommand = (Command, Option<Timestamp>);

/// Parses `text` with the current time fixed at noon on a Wednesday.
fn parse_and_resolve_command(text: &str) -> Result<ResolvedCommand, CommandParseError> {
    let now = "2026-03-04T12:00Z".parse().unwrap();
    let mut command = parse_command(text, now)?;
    let since = if let Command::Triage { since, .. } = &mut command { since.take() } else { None };
    Ok((command, since.map(|since| since.resolve_timestamp(now, &TimeZone::UTC)).transpose()?))
}

fn build_triage_command(channels: &[&str], since: Option<&str>) -> ResolvedCommand {
    let channels = channels.iter().map(|channel| channel.to_string()).collect();
    (Command::Triage { channels, since: None }, since.map(|since| since.parse().unwrap()))
}

#[test]
fn command_variants_parse_to_same_command() {
    let (nine_am, monday) = (Some("2026-03-04T09:00Z"), Some("2026-03-02T00:00Z"));
    let link = "https://team.slack.com/archives/C1/p1700000000000100?thread_ts=1.0&cid=C1";
    let escaped = link.replace('&', "&amp;");
    let why = [format!("why <{escaped}>"), format!("Why <{escaped}|a, b>?"), format!("why {link}")];
    let cases: [(ResolvedCommand, &[&str]); 12] = [
        (build_triage_command(&[], None), &["", " \u{a0}", "now"]),
        (
            build_triage_command(&[], nine_am),
            &["3h", "3H.", "the last 3 hours", "since 9 AM", "\u{200b}3h"],
        ),
        (
            build_triage_command(&[], monday),
            &["Since Monday", "—since mon", "`2026-03-02`", "Mar 2, 2026"],
        ),
        (
            build_triage_command(&["#ops", "#db-eu"], nine_am),
            &["#ops #db-eu 3h", "3h #Ops,#db-eu, #ops", "＃ops &amp; “#db-eu” for 3 hours"],
        ),
        (build_triage_command(&["C1", "G2"], None), &["<#C1|ops>, <#G2|>", "*<#C1>*<#G2|a b>"]),
        ((Command::Preview { digest: None }, None), &["preview", "Preview. "]),
        (
            (Command::Preview { digest: Some("team".into()) }, None),
            &["PREVIEW team", "preview “team”"],
        ),
        ((Command::Mine, None), &["mine", "Mine"]),
        ((Command::CatchUp { since: None }, None), &["catchup"]),
        ((Command::Status, None), &["status", "Status?", "`status`"]),
        ((Command::Help, None), &["help", "?", "--help", "Help me"]),
        ((Command::Why { link: link.into() }, None), &why.each_ref().map(String::as_str)),
    ];
    for (expected, variants) in cases {
        for text in variants {
            assert_eq!(parse_and_resolve_command(text).as_ref(), Ok(&expected), "{text}");
        }
    }
}

#[test]
fn parse_error_names_invalid_input() {
    for (text, expected) in [
        ("previw team", "`previw` is not recognized. Did you mean `preview`?"),
        ("Stauts", "`stauts` is not recognized. Did you mean `status`?"),
        ("#ops since mondya", "`mondya` is not recognized. Did you mean `monday`?"),
        ("snice monday", "`snice` is not recognized. Did you mean `since`?"),
        ("support 3h", "`support` is not recognized. Write a channel as `#name`"),
        ("#ops 3", "`3` is not a time; try `3h`"),
        ("since 01/02/2026", "`01/02/2026` could be either of two dates; write `2026-01-02`"),
        ("2027-01-01", "`2027-01-01` is in the future."),
        ("status team", "`status` does not accept the argument `team`."),
        ("why though", "`why` needs a message's link."),
        (&"#ops ".repeat(401), "The command is longer than 2000 characters."),
    ] {
        let message = parse_and_resolve_command(text).unwrap_err().to_string();
        assert!(message.starts_with(expected), "{text}: {message}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(2_000) })]

    #[test]
    fn arbitrary_text_parses_or_returns_short_error(
        text in "(why|preview|status|since|last|/archives/|&amp;|<#|[<>|#, :.-]|[0-9]{1,11}[hdy]?|(?s:.)){0,16}",
    ) {
        match parse_and_resolve_command(&text) {
            Ok((Command::Triage { channels, .. }, _)) => prop_assert!(channels.iter().all(|name| !name.is_empty())),
            Ok(_) => {}
            Err(error) => prop_assert!(error.to_string().chars().count() < 250),
        }
    }
}
