//! Repeats and recoveries are grouped into one conversation per alert fingerprint.

use super::*;

/// Firing and recovery messages in the formats of common monitoring tools.
const FIRING_RECOVERY_PAIRS: [(&str, &str); 9] = [
    (
        "[FIRING:2] HighLatency api\ninstance: api-3 is at 912 ms",
        "[RESOLVED] HighLatency api\ninstance: api-3 is at 80 ms",
    ),
    ("[Alerting] Disk usage\nhost=db-1 value=97", "[OK] Disk usage\nhost=db-1 value=41"),
    ("Triggered: CPU is high on host:web-2", "Recovered: CPU is high on host:web-2"),
    ("Triggered #4521: Checkout errors", "Resolved #4521: Checkout errors"),
    ("ALARM: \"queue-depth\" in eu-west-1", "OK: \"queue-depth\" in eu-west-1"),
    (
        "Monitor is DOWN: shop.example.com",
        "Monitor is UP: shop.example.com. It was down for 3 minutes",
    ),
    ("Build 512 failed on main", "Build 513 passed on main"),
    (":red_circle: Oven temperature", ":large_green_circle: Oven temperature"),
    ("QueueLag firing on host a", "QueueLag cleared on host a"),
];

#[test]
fn alert_is_open_until_matching_recovery() {
    for (firing_text, recovery_text) in FIRING_RECOVERY_PAIRS {
        let lines = [
            format!("90 bot: {firing_text}"),
            format!("80 bot: {firing_text}"),
            format!("70 bot: {recovery_text}"),
        ];
        let firing = [build_channel_batch("alerts", &lines[..2])];
        let findings = rank_batches(&firing, &[]);
        assert_eq!(filter_actionable_findings(&findings).len(), 1, "{firing_text}");

        let recovered = [build_channel_batch("alerts", &lines)];
        assert_eq!(
            filter_actionable_findings(&rank_batches(&recovered, &[])).len(),
            0,
            "{recovery_text}"
        );
        assert_eq!(
            build_model_input(&recovered, LARGE_TOKEN_BUDGET).text().lines().count(),
            4,
            "{recovery_text}"
        );

        let tracked = TrackedItem {
            alert_fingerprint: findings.ranked[0].alert_fingerprint.clone(),
            ..build_tracked_item(&firing[0], false)
        };
        assert_eq!(
            rank_batches(&[build_channel_batch("alerts", &lines[2..])], &[tracked])
                .resolutions
                .len(),
            1,
            "{recovery_text}"
        );
    }
}

#[test]
fn occurrence_number_in_link_does_not_split_alert() {
    let lines = [90, 80, 70].map(|age| {
        format!("{age} bot: [FIRING:1] QueueLag\nOpen (https://alerts.example.com/QueueLag/{age})")
    });
    let findings = rank_batches(&[build_channel_batch("alerts", &lines)], &[]);
    assert_eq!(filter_actionable_findings(&findings).len(), 1);
}

#[test]
fn recovery_of_one_host_leaves_other_host_firing() {
    for template in [
        "[STATE] QueueLag host=HOST",
        "STATE: QueueLag on host HOST",
        "[STATE] QueueLag\nhost: HOST",
        "[STATE] QueueLag on worker-HOST",
    ] {
        let build_line = |age, state, host| {
            format!("{age} bot: {}", template.replace("STATE", state).replace("HOST", host))
        };
        let lines = [
            build_line(9, "FIRING", "b"),
            build_line(8, "FIRING", "a"),
            build_line(7, "RESOLVED", "a"),
        ];
        let findings = rank_batches(&[build_channel_batch("alerts", &lines)], &[]);
        assert!(
            matches!(filter_actionable_findings(&findings).as_slice(), [only] if only.evidence[0].url.ends_with("/0")),
            "{template}"
        );
    }
}

#[test]
fn hexadecimal_host_names_are_distinguished() {
    let lines = [
        "9 bot: [FIRING] OOM host=3f9a1c2e",
        "8 bot: [FIRING] OOM host=77b0d4aa",
        "7 bot: [RESOLVED] OOM host=77b0d4aa",
    ];
    assert_eq!(
        filter_actionable_findings(&rank_batches(&[build_channel_batch("alerts", &lines)], &[]))
            .len(),
        1
    );
}

#[test]
fn negated_or_future_recovery_leaves_alert_open() {
    for update in
        ["Checkout is down, not resolved yet", "Checkout is down and will be resolved soon"]
    {
        let lines = ["9 bot: Checkout is down".to_owned(), format!("8 bot: {update}")];
        let findings = rank_batches(&[build_channel_batch("alerts", &lines)], &[]);
        assert!(
            filter_actionable_findings(&findings)
                .iter()
                .any(|finding| finding.evidence[0].url.ends_with("/1")),
            "{update}"
        );
    }
}

#[test]
fn newest_state_applies_across_threads() {
    let mut batch = build_channel_batch(
        "alerts",
        &["90 bot: [FIRING] QueueLag", "10> bot: [RESOLVED] QueueLag", "50 bot: [FIRING] QueueLag"],
    );
    batch.messages.sort_by_key(|message| message.created_at);
    assert_eq!(filter_actionable_findings(&rank_batches(&[batch], &[])).len(), 0);
}

#[test]
fn repeated_alerts_collapse_to_one_line() {
    let lines: Vec<String> = (0..1_000)
        .map(|index| {
            format!("{} bot: [FIRING] Disk on db-1 at {}%", 1_200 - index, 80 + index % 20)
        })
        .collect();
    let model_input =
        build_model_input(&[build_channel_batch("alerts", &lines)], LARGE_TOKEN_BUDGET);
    assert_eq!(
        model_input.text(),
        "It is Monday 2027-01-04 08:00 UTC.\n\n#alerts\n1 bot (bot, firing, 1000 times in 20h, 3h ago): [FIRING] Disk on db-1 at 99%"
    );
}

#[test]
fn ticket_with_failure_keywords_is_not_alert() {
    let ticket_batch = build_channel_batch(
        "bugs",
        &[
            "9 trackerbot: Issue opened by kim\n#12 Build failed with a critical error",
            "8 trackerbot: [Bug 7] Server is down",
        ],
    );
    assert_eq!(rank_batches(&[ticket_batch], &[]).ranked, []);
}

/// Ranks `texts` as bot messages, and returns the indices of those with an actionable finding.
fn find_open_alert_indices(texts: &[&str]) -> Vec<usize> {
    let lines: Vec<_> = texts.iter().map(|text| format!("9 bot: {text}")).collect();
    let findings = rank_batches(&[build_channel_batch("alerts", &lines)], &[]);
    let parse_index = |url: &str| url.rsplit('/').next().unwrap().parse().unwrap();
    filter_actionable_findings(&findings)
        .iter()
        .map(|finding| parse_index(&finding.evidence[0].url))
        .collect()
}

#[test]
fn firing_alert_with_recovery_keyword_is_open() {
    for text in [
        "[FIRING:1, RESOLVED:1] HighCPU\n**Resolved**\nhost = a\n**Firing**\nhost = b",
        "HighCPU\nStatus: resolved\nhost = a\nStatus: firing\nhost = b",
        "Health check for payments is NOT OK",
        ":rotating_light: Error rate is up 400% on checkout",
        "Latency UP 300% on checkout - CRITICAL",
        "State changed from OK to ALARM: checkout-5xx",
        "checkout-5xx: OK -> CRITICAL",
        "Nightly tests: 412 passed, 3 failed",
        "Backup of ledger was not successful",
        ":red_circle: The EU has recovered, the US is still failing",
        "Payments API errors\nPartially resolved - The EU is fine",
        "New ticket #4411 (Urgent) from Orbit: cannot log in",
        "Pod api-7 in CrashLoopBackOff",
        "TypeError in submit (https://acme.sentry.io/issues/123/)",
        "Critical: Error rate (https://acme.sentry.io/issues/alerts/rules/details/7/)",
    ] {
        assert_eq!(find_open_alert_indices(&[text]), [0], "{text}");
    }
}

#[test]
fn recovery_with_failure_keyword_closes_alert() {
    for pair in [
        ["Changed from OK to ALARM: checkout", "Changed from ALARM to OK: checkout"],
        ["Tests: 3 failed, 409 passed", "Tests: 0 failed, 412 passed"],
        ["[FIRING:1] CPU\nhost = a", "[RESOLVED] CPU\nhost = a\ngrafana_state_reason = Updated"],
        ["Backup was not successful", "Backup was successful"],
        [
            "Build failed: https://ci.example.com/runs/12",
            "Build passed: https://ci.example.com/runs/13",
        ],
        ["[FIRING] Lag\njob=mail severity=page value=9", "[RESOLVED] Lag\njob=mail severity=none"],
    ] {
        assert_eq!(find_open_alert_indices(&pair), [0; 0], "{pair:?}");
    }
}

#[test]
fn recovery_closes_only_matching_fingerprint() {
    for (template, first_label, second_label) in [
        ("[STATE] TargetDown\nsquad=X", "billing", "search"),
        ("[STATE] TargetDown\nJob: X", "billing", "search"),
        ("[STATE] CertExpiry\nThe certificate of X.example.com expires soon", "shop", "api"),
        ("STATE: https://X.example.com", "shop", "api"),
        ("STATE: https://example.com/X/health", "shop", "api"),
        ("Incident #X STATE: Checkout errors", "101", "102"),
        ("[STATE] HTTP X rate is high", "500", "404"),
        ("[STATE] Port X is closed", "5432", "6379"),
        ("[STATE] Till offline in store X", "12", "14"),
        ("STATE: TypeError (https://acme.sentry.io/issues/X/)", "7", "8"),
    ] {
        let build_text = |state, label| template.replace('X', label).replace("STATE", state);
        let texts = [
            build_text("FIRING", first_label),
            build_text("FIRING", second_label),
            build_text("RESOLVED", second_label),
        ];
        assert_eq!(
            find_open_alert_indices(&texts.each_ref().map(String::as_str)),
            [0],
            "{template}"
        );
    }
}

#[test]
fn acknowledgement_and_escalation_are_not_flapping() {
    let lines = ["Triggered", "Escalated", "Acknowledged", "Resolved"]
        .map(|state| format!("9 bot: {state} #7: Checkout errors"));
    assert_eq!(rank_batches(&[build_channel_batch("alerts", &lines)], &[]).ranked, []);
}

#[test]
fn partially_recovered_incident_is_open() {
    for (body, expected_count) in [
        ("10:40 UTC Update - The EU has recovered.\n10:00 UTC Identified - A bad release.", 1),
        ("The EU has recovered. We continue to see errors in the US.", 1),
        ("Some regions have recovered from the outage.", 1),
        ("The outage is resolved. We continue to monitor.", 0),
        ("11:00 UTC Resolved - All is well.\n10:40 UTC Update - Requests still fail.", 0),
    ] {
        let mut feed = build_channel_batch("status", &[format!("9 bot: Payments API\n{body}")]);
        feed.source.kind = SourceKind::Feed;
        feed.messages[0].id = MessageId::Entry("1".into());
        assert_eq!(
            filter_actionable_findings(&rank_batches(&[feed], &[])).len(),
            expected_count,
            "{body}"
        );
    }
}

#[test]
fn group_with_changing_members_is_one_alert() {
    let by_title = [
        "[FIRING:1] DiskFull (db-1 prod)",
        "[FIRING:2] DiskFull (prod)",
        "[FIRING:1] DiskFull (db-2 prod)",
        "[RESOLVED] DiskFull (db-2 prod)",
    ];
    let by_body = [
        "[FIRING:1] DiskFull\ninstance=db-1",
        "[FIRING:2] DiskFull\ninstance=db-1\ninstance=db-2",
        "[FIRING:1] DiskFull\ninstance=db-2",
        "[RESOLVED] DiskFull\ninstance=db-2",
    ];
    for notices in [by_title, by_body] {
        assert_eq!(find_open_alert_indices(&notices[..3]), [2], "{notices:?}");
        assert_eq!(find_open_alert_indices(&notices), [0; 0], "{notices:?}");
        assert_eq!(
            find_open_alert_indices(&[notices[1], notices[3]]),
            [0],
            "one of two has recovered"
        );
        assert_eq!(
            find_open_alert_indices(&[notices[0], notices[2], notices[3]]),
            [0],
            "two groups"
        );
    }
}

#[test]
fn routine_bot_notice_is_not_alert() {
    for text in [
        "Release 1.2 is out (https://acme.sentry.io/releases/1.2/)",
        "Standup is at ten, unless you are not up for it",
    ] {
        assert_eq!(find_open_alert_indices(&[text]), [0; 0], "{text}");
    }
}

#[test]
fn recovery_of_other_subject_does_not_close_only_open_alert() {
    for pair in [
        ["Checkout EU is down", "Checkout is up"],
        ["Checkout is down", "Checkout EU is up"],
        ["[FIRING] db-1: disk almost full", "[RESOLVED] db-1: memory usage back to normal"],
        ["[FIRING] TargetDown\nbilling is down", "[RESOLVED] TargetDown\nsearch is up"],
        ["[FIRING] Probe\nbilling: 5 errors", "[RESOLVED] Probe\nsearch: 0 errors"],
        ["MailMon\nALERT for device west", "MailMon\nDevice east recovered"],
        ["[FIRING] TargetDown\nbilling lost its backends", "[RESOLVED] TargetDown\nsearch is OK"],
        ["Freezer 3 is down", "Freezer 4 is up"],
        ["Build #5 failed on main", "Build #6 passed on staging"],
        ["[FIRING:1] Disk (db-1 critical)", "[RESOLVED] Disk (db-1 warning)"],
    ] {
        assert_eq!(find_open_alert_indices(&pair), [0], "{pair:?}");
    }
}

#[test]
fn recovery_may_omit_details_and_add_remarks() {
    for pair in [
        ["Checkout is down: connection refused by upstream", "Checkout is up"],
        [
            "web-1/PING is CRITICAL: no route to target",
            "web-1/PING is OK: PING OK - packet loss 0%",
        ],
        ["Triggered #88: Checkout errors", "Kim Lee closed alert #88"],
    ] {
        assert_eq!(find_open_alert_indices(&pair), [0; 0], "{pair:?}");
    }
}

#[test]
fn ambiguous_recovery_closes_nothing() {
    let texts = ["[FIRING] Lag\nhost: a", "[FIRING] Lag\nhost: b", "[RESOLVED] Lag"];
    assert_eq!(find_open_alert_indices(&texts), [0, 1]);
}

#[test]
fn item_with_fingerprint_of_earlier_release_closes() {
    let batch = build_channel_batch("alerts", &["90~ bot: DOWN: shop-db", "9 bot: UP: shop-db"]);
    let fingerprint = Some("0123456789abcdef".to_owned());
    let item = TrackedItem { alert_fingerprint: fingerprint, ..build_tracked_item(&batch, false) };
    assert_eq!(rank_batches(&[batch], &[item]).resolutions.len(), 1);
}
