//! Requests that Slack did not sign, or that are for another workspace.

use jiff::Timestamp;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use triage_sandbox::slack::{OTHER_TEAM_ID, compute_signature};

use super::{assert_contains, create_harness_with_question};
use crate::support::cli_harness::CliHarness;
use crate::support::serve_process::{InboundTransport, ServeProcess};

test_support::define_transport_tests!(request_from_other_workspace_is_ignored);

async fn request_from_other_workspace_is_ignored(transport: InboundTransport) {
    let harness = create_harness_with_question().await;
    let server = harness.start_server(transport).await;
    let mut command = harness.slack.build_command("ana", "support", "");
    command.body["team_id"] = OTHER_TEAM_ID.into();
    let ack = server.inbound.send_payload(&command).await;
    assert!(ack.as_ref().map_or(true, |ack| ack.payload.is_null()), "{ack:?}");

    server
        .terminate_process()
        .await
        .assert_exit_code(0)
        .assert_output_contains("addressed to another Slack workspace");
    assert_eq!(
        (harness.slack.get_url_replies(&command).len(), harness.api.get_requests().len()),
        (0, 0)
    );
}

/// Writes `request` and returns everything received until the service closes the connection.
async fn send_raw_request(server: &ServeProcess, request: &str) -> String {
    let mut stream =
        TcpStream::connect(server.get_listener_url("Slack").trim_start_matches("http://"))
            .await
            .unwrap();
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    let closed = tokio::time::timeout(
        std::time::Duration::from_secs(60),
        stream.read_to_string(&mut response),
    );
    let _ = closed.await.expect("the connection was left open");
    response
}

fn build_request(path: &str, headers: &str, body: &str) -> String {
    format!(
        "POST /slack/{path} HTTP/1.1\r\nhost: triage\r\n{headers}content-length: {}\r\n\r\n{body}",
        body.len()
    )
}

fn build_signed_request(path: &str, seconds_ago: i64, body: &str) -> String {
    let time = Timestamp::now().as_second() - seconds_ago;
    build_request(
        path,
        &format!(
            "x-slack-request-timestamp: {time}\r\nx-slack-signature: {}\r\n",
            compute_signature(time, body)
        ),
        body,
    )
}

#[tokio::test]
async fn invalid_requests_are_rejected_and_service_continues() {
    let harness = CliHarness::new().await;
    let server = harness.start_server(InboundTransport::Http).await;
    let challenge = r#"{"type":"url_verification","challenge":"abc"}"#;
    assert!(
        send_raw_request(&server, &build_signed_request("events", 0, challenge))
            .await
            .ends_with("\r\n\r\nabc")
    );

    let invalid_requests = ["events", "commands", "interactions"].into_iter().flat_map(|path| {
        let head = format!("POST /slack/{path} HTTP/1.1\r\nhost: triage\r\n");
        [
            (build_request(path, "", challenge), "HTTP/1.1 401"),
            (build_signed_request(path, 0, challenge).replace("abc", "abd"), "HTTP/1.1 401"),
            (build_signed_request(path, 600, challenge), "HTTP/1.1 401"),
            (build_signed_request(path, 0, "{not what Slack sends"), "HTTP/1.1 400"),
            (format!("{head}content-length: 3000000\r\n\r\n"), "HTTP/1.1 413"),
            (format!("{head}content-length: 100\r\n\r\nhalf"), "HTTP/1.1 408"),
        ]
    });
    let stalled =
        ["", "POST /slack/events HTTP/1.1\r\nhost: tri"].map(|start| (start.to_owned(), ""));
    let check_response_status = async |(request, status): (String, &str)| {
        let response = send_raw_request(&server, &request).await;
        assert_eq!(response.get(..12).unwrap_or_default(), status, "{request}");
    };
    futures_util::future::join_all(invalid_requests.chain(stalled).map(check_response_status))
        .await;

    assert_contains(
        &send_raw_request(&server, "GET /healthz HTTP/1.1\r\nhost: triage\r\n\r\n").await,
        "200 OK",
    );
    assert_contains(
        &send_raw_request(&server, "GET /metrics HTTP/1.1\r\nhost: triage\r\n\r\n").await,
        "404",
    );
    assert_contains(&server.run_slash_command("ana", "support", "status").await, "Next run");
}

#[tokio::test]
async fn keep_alive_requires_signed_request() {
    let harness = CliHarness::new().await;
    let server = harness.start_server(InboundTransport::Http).await;
    let command = harness.slack.build_command("ana", "support", "help").body;
    let fields = command
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, value)| (name, value.as_str().unwrap_or_default()));
    let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    let (signed_request, unsigned_request) =
        (build_signed_request("commands", 0, &form), build_request("commands", "", &form));

    let responses =
        send_raw_request(&server, &[&*signed_request, &unsigned_request, &signed_request].concat())
            .await;
    let statuses: Vec<&str> =
        responses.split("HTTP/1.1 ").skip(1).map(|response| &response[..3]).collect();
    assert_eq!(statuses, ["200", "401"]);
}
