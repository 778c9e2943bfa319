//! Tests Socket Mode reconnection and termination.

use slack_triage_slack::events::socket::IDLE_TIMEOUT;
use triage_sandbox::slack::{Fault, Slack, TEAM_ID};

use super::start_app;
use test_support::slack::app::TestApp;

async fn assert_reconnected(app: &TestApp, connection_count: usize) {
    let check_connection_count =
        |slack: &Slack| (slack.count_opened_connections() == connection_count).then_some(());
    app.slack.wait_for_value("a new connection", check_connection_count).await;
    for _ in 0..app.slack.count_active_connections() {
        app.slack
            .create_socket_sender()
            .send_payload(&app.slack.build_home_opened_event("ana", "home"))
            .await
            .unwrap();
        assert_eq!(app.handler.take_events().len(), 1);
    }
}

#[tokio::test]
async fn dropped_or_closed_connection_is_replaced() {
    for reason in [None, Some("refresh_requested"), Some("too_many_websockets")] {
        let app = start_app().await;
        match reason {
            Some(reason) => app.slack.send_disconnect(reason),
            None => app.slack.drop_connections(),
        }
        assert_reconnected(&app, 2).await;
    }
}

#[tokio::test]
async fn disconnect_warning_keeps_old_and_new_connections_open() {
    let app = start_app().await;
    app.slack.send_disconnect("warning");
    assert_reconnected(&app, 2).await;
    assert_eq!(app.slack.count_active_connections(), 2);
}

#[tokio::test]
async fn unresponsive_connection_is_replaced() {
    let mut app = start_app().await;
    app.slack.stall_connections();
    tokio::time::pause();
    let disconnected = app.connected.wait_for(|connected| !connected);
    assert!(tokio::time::timeout(4 * IDLE_TIMEOUT, disconnected).await.unwrap().is_ok());
    tokio::time::resume();
    assert_reconnected(&app, 2).await;
}

#[tokio::test]
async fn transient_errors_are_retried() {
    for fault in [Fault::StatusBefore(503), Fault::RateLimited(0), Fault::Error("internal_error")] {
        let slack = Slack::new();
        slack.enqueue_fault("apps.connections.open", fault);
        let app = TestApp::start(slack, TEAM_ID).await;
        assert_eq!(app.slack.count_calls("apps.connections.open"), 2);
    }
}

#[tokio::test]
async fn revoked_token_stops_retries() {
    let app = start_app().await;
    app.slack.revoke_token();
    app.slack.drop_connections();
    assert_eq!(app.socket.await.unwrap().unwrap_err().code, "token_revoked");
    assert!(!*app.connected.borrow());
}

#[tokio::test]
async fn shutdown_closes_connection() {
    let app = start_app().await;
    app.shutdown.cancel();
    assert_eq!(app.socket.await.unwrap(), Ok(()));
    assert!(!*app.connected.borrow());
    app.slack
        .wait_for_value("the close", |slack| (slack.count_active_connections() == 0).then_some(()))
        .await;
}
