//! Payloads in the layouts of monitoring and CI tools, with invented values.

use serde_json::{Value, json};

use crate::support::tool_fixture::{ToolFixture, build_bot_message, check_alert_shape};

/// `build_fields` takes the subject and whether it is firing.
async fn check_tool(build_fields: impl Fn(&str, bool) -> Value) {
    let build_message = |subject, is_firing| build_bot_message(build_fields(subject, is_firing));
    let shape = json!({"recovery": "message", "firing_a": build_message("orchard", true),
        "recovery_a": build_message("orchard", false), "firing_b": build_message("harbor", true)});
    let title = check_alert_shape(&shape).await.unwrap();
    assert!(title.contains("harbor"), "the title does not name the subject: {title}");
}

fn build_section(text: &str) -> Value {
    json!({"type": "section", "text": {"type": "mrkdwn", "text": text}})
}

fn build_field_section(fields: &[&str]) -> Value {
    let fields: Vec<_> =
        fields.iter().map(|text| json!({"type": "mrkdwn", "text": text})).collect();
    json!({"type": "section", "fields": fields})
}

#[tokio::test(start_paused = true)]
async fn uptime_kuma_recovery_closes_own_alert() {
    check_tool(|subject, is_firing| {
        let (color, result, time) = match is_firing {
            true => ("e01e5a", "[:red_circle: Down] connect ECONNREFUSED 192.0.2.7:443", "08:11:02"),
            false => ("2eb886", "[:white_check_mark: Up] 200 - OK", "08:19:40"),
        };
        let message = format!("[{subject}] {result}");
        let header = json!({"type": "header", "text": {"type": "plain_text", "text": "Uptime Kuma Alert"}});
        let fields = build_field_section(&[&format!("*Message*\n{message}"), &format!("*Time (UTC)*\n2027-01-04 {time}")]);
        json!({"text": format!("Uptime Kuma Alert\n{message}"), "attachments": [{"color": color, "blocks": [header, fields]}]})
    })
    .await;
}

/// The recovery shares only the resource with the failure, as would the success of another job on
/// that resource, so only the model can pair them.
#[tokio::test(start_paused = true)]
async fn flux_recovery_closes_nothing_without_model() {
    let build_fields = |subject: &str, is_firing| {
        let (color, text, revision) = match is_firing {
            true => (
                "a30200",
                "kustomize build failed: accumulating resources: missing file",
                "7be01c44a9",
            ),
            false => ("2eb886", "Reconciliation finished in 1.4s, next run in 10m0s", "c90d55e1f2"),
        };
        json!({"attachments": [{"color": color, "author_name": format!("kustomization/{subject}.flux-system"),
            "text": text, "fields": [{"title": "revision", "value": format!("main@sha1:{revision}")}]}]})
    };
    let fixture = ToolFixture::new("");
    for (subject, is_firing) in [("orchard", true), ("harbor", true), ("orchard", false)] {
        fixture.post_message(&build_bot_message(build_fields(subject, is_firing))).await;
    }
    let titles = fixture.run_and_list_titles().await;
    assert!(titles.len() == 2 && titles.iter().any(|title| title.contains("harbor")), "{titles:?}");
}

#[tokio::test(start_paused = true)]
async fn netdata_recovery_closes_own_alert() {
    check_tool(|subject, is_firing| {
        let (color, state, alarm, event) = match is_firing {
            true => ("daa038", "needs attention", "disk space usage = 91.2%", 41),
            false => ("2eb886", "recovered", "disk space usage (alarm was raised for 8 minutes)", 42),
        };
        let link = format!("https://registry.example/goto-host-from-alarm.html?host={subject}&chart=disk_space._&alarm_event_id={event}");
        json!({"username": format!("netdata on {subject}"),
            "text": format!("{subject} {state}, `disk_space._` (_/_), *{alarm}*"),
            "attachments": [{"color": color, "title": alarm, "title_link": link, "text": "current disk space usage",
                "fields": [{"title": "disk_space._"}, {"title": "/"}], "footer": format!("by <{link}|{subject}>")}]})
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn sensu_recovery_closes_own_alert() {
    check_tool(|subject, is_firing| {
        let (color, status, output) = match is_firing {
            true => ("a30200", "Critical", "CheckHttp CRITICAL: Request error: connection refused"),
            false => ("2eb886", "Resolved", "CheckHttp OK: 200, 612 bytes"),
        };
        json!({"attachments": [{"color": color, "title": "Description", "text": output, "fields": [
            {"title": "Status", "value": status}, {"title": "Entity", "value": subject}, {"title": "Check", "value": "check-nginx"}]}]})
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn drone_recovery_closes_own_alert() {
    check_tool(|subject, is_firing| {
        let (color, status, build, commit, author) = match is_firing {
            true => ("a30200", "failure", 71, "7be01c44", "noor"),
            false => ("2eb886", "success", 72, "c90d55e1", "kim"),
        };
        let text = format!("*{status}* <https://drone.example/acme/{subject}/{build}|acme/{subject}#{commit}> (main) by {author}");
        json!({"attachments": [{"color": color, "text": text}]})
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn travis_recovery_closes_own_alert() {
    check_tool(|subject, is_firing| {
        let (color, result, build, commit, author) = match is_firing {
            true => ("a30200", "failed in 2 min 4 sec", 71, "7be01c4", "Noor Haddad"),
            false => ("2eb886", "passed in 3 min 51 sec", 72, "c90d55e", "Kim Lee"),
        };
        let text = format!(
            "Build <https://travis.example/acme/{subject}/builds/9000{build}|#{build}> \
             (<https://git.example/acme/{subject}/compare/11aa22bb...{commit}|{commit}>) of acme/{subject}@main by {author} {result}"
        );
        json!({"attachments": [{"color": color, "text": text}]})
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn librenms_recovery_closes_own_alert() {
    check_tool(|subject, is_firing| {
        let (color, title, details) = match is_firing {
            true => ("ff0000", format!("Alert for device {subject} - Port status up/down"),
                "Timestamp: 2027-01-04 08:11:02\nUnique-ID: 5120\nRule: Port status up/down\nFaults:\n #1: port_id = 14; ifDescr = eth2;"),
            false => ("00ff00", format!("Device {subject} recovered from Port status up/down"),
                "Time elapsed: 8m 38s\nTimestamp: 2027-01-04 08:19:40\nUnique-ID: 5127\nRule: Port status up/down"),
        };
        json!({"attachments": [{"color": color, "author_name": "LibreNMS", "title": title,
            "text": format!("{title}\nSeverity: critical\n{details}")}]})
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn checkmk_recovery_closes_own_alert() {
    check_tool(|subject, is_firing| {
        let (color, kind, state, output) = match is_firing {
            true => ("EE0000", "PROBLEM", "CRITICAL", "Used: 95.1% - 38 GiB of 40 GiB (warn/crit at 80%/90% used)(!!)"),
            false => ("00CC00", "RECOVERY", "OK", "Used: 51.0% - 20.4 GiB of 40 GiB"),
        };
        let link = format!("https://cmk.example/site/check_mk/index.py?start_url=view.py%3Fhost%3D{subject}");
        let text = format!("Host: <{link}|{subject}> (IP: 192.0.2.7)\nService: <{link}%26service%3DFilesystem|Filesystem /var>\nState: {state}");
        json!({"attachments": [{"color": color, "title": format!("Service {kind} notification"), "text": text},
            {"color": color, "title": "Additional Info", "text": format!("{output}\nPlease take a look: @oncall")}]})
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn statping_recovery_closes_own_alert() {
    check_tool(|subject, is_firing| {
        if !is_firing {
            return json!({"blocks": [build_section(&format!("The service {subject} is back online."))]});
        }
        let fields = build_field_section(&[
            &format!("*Service:*\n{subject}"),
            &format!("*URL:*\n<https://{subject}.example.com>"),
            "*Status Code:*\n502",
            "*When:*\n2027-01-04 08:11:02 +0000 UTC",
            "*Downtime:*\n2 minutes",
            "*Error:*\nHTTP Status Code 502 did not match 200",
        ]);
        let heading = format!(":warning: The service {subject} is currently offline! :warning:");
        json!({"blocks": [build_section(&heading), fields]})
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn icinga_recovery_closes_own_alert() {
    check_tool(|subject, is_firing| {
        let (icon, state) = if is_firing { (":bomb:", "CRITICAL") } else { (":beer:", "OK") };
        let link = format!("https://icinga.example/monitoring/show?host={subject}");
        json!({"text": format!("{icon} HOST: <{link}|{subject}>   SERVICE: <{link}&amp;service=procs|procs>  STATE: {state}")})
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn leading_uppercase_state_needs_no_delimiter() {
    check_tool(|subject, is_firing| {
        let (state, value) = if is_firing { ("ERROR", 71) } else { ("OK", 3) };
        json!({"text": format!("*{state}* {subject} queue depth\nstats.{subject}.depth = {value}")})
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn run_number_in_field_does_not_identify_alert() {
    check_tool(|subject, is_firing| {
        let (color, state, number) = if is_firing { ("d00000", "Broke", 7) } else { ("32cd32", "Fixed", 8) };
        json!({"attachments": [{"color": color, "author_name": state,
            "footer": format!("<https://ci.example/{subject}/builds/{number}>"),
            "fields": [{"title": "Job", "value": format!("{subject}/lint")}, {"title": "Build", "value": number.to_string()}]}]})
    })
    .await;
}
