//! Tests request validation on the HTTP routes, and Slack's verification requests.

use jiff::Timestamp;
use slack_triage_slack::events::http::{BODY_TIMEOUT, MAX_BODY_BYTES};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use triage_sandbox::slack::compute_signature;

use super::start_app;
use test_support::slack::app::TestApp;

const CHALLENGE: &str = r#"{"type":"url_verification","challenge":"echo"}"#;

/// Sends `body` with the signature of `signed` as of `age_seconds` seconds ago.
async fn post_request(
    app: &TestApp,
    route: &str,
    body: &str,
    signed: Option<(&str, i64)>,
) -> (u16, String) {
    let mut request = reqwest::Client::new().post(format!("{}/slack/{route}", app.url));
    if let Some((signed, age_seconds)) = signed {
        let time = Timestamp::now().as_second() - age_seconds;
        request = request
            .header("x-slack-request-timestamp", time)
            .header("x-slack-signature", compute_signature(time, signed));
    }
    let response = request.body(body.to_owned()).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

async fn send_request_headers(app: &TestApp, length: usize) -> BufReader<TcpStream> {
    let mut stream = TcpStream::connect(app.url.trim_start_matches("http://")).await.unwrap();
    let headers = format!(
        "POST /slack/events HTTP/1.1\r\nhost: app\r\nexpect: 100-continue\r\n\
         content-length: {length}\r\n\r\n"
    );
    stream.write_all(headers.as_bytes()).await.unwrap();
    BufReader::new(stream)
}

#[tokio::test]
async fn verification_requests_succeed() {
    let app = start_app().await;
    assert_eq!(
        post_request(&app, "events", CHALLENGE, Some((CHALLENGE, 0))).await,
        (200, "echo".into())
    );
    assert_eq!(post_request(&app, "commands", "ssl_check=1&token=t", None).await, (200, "".into()));
    let rate_limit_body = r#"{"type":"app_rate_limited"}"#;
    assert_eq!(
        post_request(&app, "events", rate_limit_body, Some((rate_limit_body, 0))).await.0,
        200
    );
}

#[tokio::test]
async fn unsigned_altered_stale_or_malformed_request_is_rejected() {
    let app = start_app().await;
    for route in ["events", "commands", "interactions"] {
        for signed in [None, Some(("{}", 0)), Some((CHALLENGE, 400)), Some((CHALLENGE, -400))] {
            assert_eq!(
                post_request(&app, route, CHALLENGE, signed).await.0,
                401,
                "{route} {signed:?}"
            );
        }
        for body in ["", "{", "payload=%7B"] {
            assert_eq!(
                post_request(&app, route, body, Some((body, 0))).await.0,
                400,
                "{route} {body}"
            );
        }
    }
    assert_eq!(app.handler.take_events(), []);
}

#[tokio::test]
async fn oversized_body_is_rejected_before_reading() {
    let app = start_app().await;
    let largest_body = CHALLENGE.to_owned() + &" ".repeat(MAX_BODY_BYTES - CHALLENGE.len());
    assert_eq!(post_request(&app, "events", &largest_body, Some((&largest_body, 0))).await.0, 200);
    let mut response_lines = send_request_headers(&app, MAX_BODY_BYTES + 1).await.lines();
    assert_eq!(
        response_lines.next_line().await.unwrap().unwrap(),
        "HTTP/1.1 413 Payload Too Large"
    );
}

#[tokio::test]
async fn missing_body_times_out() {
    let app = start_app().await;
    let mut response_lines = send_request_headers(&app, 10).await.lines();
    assert_eq!(response_lines.next_line().await.unwrap().unwrap(), "HTTP/1.1 100 Continue");
    response_lines.next_line().await.unwrap();
    tokio::time::pause();
    tokio::time::advance(BODY_TIMEOUT).await;
    tokio::time::resume();
    assert_eq!(response_lines.next_line().await.unwrap().unwrap(), "HTTP/1.1 408 Request Timeout");
}
