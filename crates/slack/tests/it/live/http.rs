//! The HTTP transport, against servers on loopback.

use axum::response::Redirect;
use secrecy::ExposeSecret;
use slack_triage_slack::OutgoingMessage;
use slack_triage_slack::client::{ApiError, PostError};
use tokio::net::TcpListener;
use triage_sandbox::slack::{APP_TOKEN, Fault};

use super::*;

fn create_client(url: &str, token: &str) -> Result<ApiClient, ApiError> {
    ApiClient::from_url(&url.parse().unwrap(), token.into())
}

#[test]
fn insecure_url_or_invalid_token_is_rejected_without_leaking_token() {
    assert_contains(
        create_client("http://slack.example/api/", BOT_TOKEN).err().unwrap(),
        "https://",
    );
    for token in ["", "xoxb-fake\nwrapped", "xoxb-fake wrapped"] {
        let error = create_client("http://127.0.0.1/api/", token).err().unwrap();
        assert_contains(&error, "one line");
        assert!(!format!("{error:?}").contains("fake"));
    }
}

#[tokio::test]
async fn tokens_and_scopes_use_headers() {
    let server = Slack::new().start_server().await.unwrap();
    let url = server.get_api_url();
    let padded_token_client =
        create_client(url.trim_end_matches('/'), &format!(" {BOT_TOKEN}\r\n")).unwrap();
    let workspace = Workspace::connect(padded_token_client).await.unwrap();
    assert!(workspace.identity().scopes.as_ref().unwrap().contains("chat:write"));

    let socket = create_client(&url, APP_TOKEN).unwrap().request_socket_url().await.unwrap();
    assert!(socket.expose_secret().starts_with("ws://"));
    let error = Workspace::connect(create_client(&url, "xoxb-fake").unwrap()).await.err().unwrap();
    assert!(error.is_auth_error() && !error.is_transient());
}

#[tokio::test]
async fn dropped_connection_is_unknown_and_429_is_not_sent() {
    let slack = Slack::new();
    let server = slack.start_server().await.unwrap();
    let workspace =
        Workspace::connect(create_client(&server.get_api_url(), BOT_TOKEN).unwrap()).await.unwrap();
    let post_to_channel = async |channel| {
        let permit = workspace.acquire_post_permit(&slack.create_channel(channel, &[])).await;
        let message = OutgoingMessage { text: "digest".into(), blocks: Vec::new() };
        workspace
            .post_message(super::acquire_claim().await, permit, None, &message, None)
            .await
            .unwrap_err()
    };
    slack.enqueue_fault("chat.postMessage", Fault::ReplyLost);
    assert!(matches!(post_to_channel("one").await, PostError::Unknown(_)));
    assert_eq!((slack.count_calls("chat.postMessage"), slack.get_all_posts().len()), (1, 1));

    slack.enqueue_fault("chat.postMessage", Fault::RateLimited(0));
    let rate_limit_error = post_to_channel("two").await;
    assert!(matches!(
        rate_limit_error,
        PostError::NotSent { retry_after: Some(Duration::ZERO), .. }
    ));
}

#[tokio::test]
async fn response_timeout_is_unknown_after_30_seconds() {
    let slack = Slack::new();
    let server = slack.start_server().await.unwrap();
    let workspace =
        Workspace::connect(create_client(&server.get_api_url(), BOT_TOKEN).unwrap()).await.unwrap();
    let permit = workspace.acquire_post_permit(&slack.create_channel("triage", &[])).await;
    let message = OutgoingMessage { text: "digest".into(), blocks: Vec::new() };
    slack.enqueue_fault("chat.postMessage", Fault::DelayAfter(Duration::from_secs(3_600)));
    let started = Instant::now();
    let (posted, ()) = tokio::join!(
        workspace.post_message(super::acquire_claim().await, permit, None, &message, None),
        async {
            slack.wait_for_value("the post", |slack| slack.get_all_posts().pop()).await;
            tokio::time::pause();
        }
    );
    assert!(matches!(posted, Err(PostError::Unknown(_))));
    assert_eq!((started.elapsed().as_secs(), slack.count_calls("chat.postMessage")), (30, 1));
}

#[tokio::test]
async fn refused_connection_is_not_sent() {
    // Bound but not listening, so the port stays reserved and refuses connections.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let api =
        create_client(&format!("http://{}/", socket.local_addr().unwrap()), BOT_TOKEN).unwrap();
    let error = Workspace::connect(api).await.err().unwrap();
    assert!(matches!(error.into(), PostError::NotSent { .. }));
}

#[tokio::test]
async fn redirect_is_not_followed() {
    let slack = Slack::new();
    let server = slack.start_server().await.unwrap();
    let target = format!("{}auth.test", server.get_api_url());
    let router = axum::Router::new().fallback(async move || Redirect::temporary(&target));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    assert_contains(
        Workspace::connect(create_client(&url, BOT_TOKEN).unwrap()).await.err().unwrap(),
        "HTTP 307",
    );
    assert_eq!(slack.count_calls("auth.test"), 0);
}
