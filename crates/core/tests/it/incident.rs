//! Parsing of the incident state of a feed entry.

use slack_triage_core::analysis::incident::IncidentState::{self, Active, Maintenance, Resolved};
use slack_triage_core::analysis::incident::parse_entry_status;

fn assert_states(expected: Option<IncidentState>, is_status_feed: bool, texts: &[&str]) {
    let is_unexpected = |text: &&&str| parse_entry_status(text, is_status_feed).state != expected;
    assert_eq!(Vec::from_iter(texts.iter().filter(is_unexpected)), [&""; 0], "{expected:?}");
}

#[test]
fn title_takes_precedence_over_body() {
    let resolved = [
        "[RESOLVED] API outage\nInvestigating - Requests are still failing.",
        "✅ Resolved: API outage\nWe are investigating.",
        "API outage (resolved)",
        "Monitoring: delayed graphs - Resolved",
        "【復旧】決済の障害",
    ];
    assert_states(Some(Resolved), false, &resolved);
    let active = [
        "Investigating: API errors\nYesterday's incident has been resolved.",
        "Partially resolved: API errors\nThe EU has recovered.",
    ];
    assert_states(Some(Active), false, &active);
}

#[test]
fn newest_update_determines_state_in_either_order() {
    let resolved = [
        "API\nJan 1, 09:09 PST\nResolved - Fixed.\nJan 1, 08:17 PST\nInvestigating - Errors.",
        "API\nJan 1, 23:50:00 GMT+0 - Investigating - Errors.\nJan 2, 00:20:00 GMT+0 - Resolved - Fixed.",
        "API\nInvestigating: errors. Identified: a bad release. Resolved: rolled back.",
        "API\nStatus: Resolved\nRequests were failing.",
    ];
    assert_states(Some(Resolved), false, &resolved);
    let active = [
        "API\nMonitoring - Again.\nResolved - Fixed.\nInvestigating - Errors.",
        "API\n11:00 UTC Investigating - It is back.\n10:00 UTC Resolved - Fixed.",
        "API\nUpdate - We will post until the issue is Resolved.\nIdentified - A bad release.",
    ];
    assert_states(Some(Active), false, &active);
}

#[test]
fn prose_counts_only_in_status_feed() {
    let active = [
        "API is down",
        "API errors\nAll other services are operating normally.",
        "API errors\nThe issue was resolved at noon, but we are seeing new failures.",
        "API errors\nService has not been restored.",
    ];
    assert_states(Some(Active), true, &active);
    assert_states(None, false, &active);
    let resolved =
        ["API is back up", "API outage\nWe are investigating. Service has been restored."];
    assert_states(Some(Resolved), true, &resolved);
    assert_states(None, true, &["New region\nNo outage is expected."]);
}

#[test]
fn planned_maintenance_is_not_incident() {
    let planned = [
        "Scheduled maintenance: we will upgrade the database next week. No outage is expected.",
        "Database upgrade\nScheduled - The API will be down for an hour.",
        "Database upgrade\nIn progress - Scheduled maintenance is currently in progress.",
        "Planned outage on Sunday",
    ];
    assert_states(Some(Maintenance), true, &planned);
    let unplanned = [
        "API outage after scheduled maintenance",
        "Database maintenance\nInvestigating - Writes are failing.",
        "Unplanned maintenance: API is down",
    ];
    assert_states(Some(Active), true, &unplanned);
}
