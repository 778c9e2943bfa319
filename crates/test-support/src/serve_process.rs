//! Runs `serve` of the real binary over either transport.

use std::process::Stdio;
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;
use tokio::task::JoinHandle;
use triage_sandbox::slack::{APP_TOKEN, Ack, Payload, PayloadSender, Post, SIGNING_SECRET, Slack};

use super::cli_harness::{CliHarness, CommandOutput};

/// Prevents a scheduled digest during a test, whatever the time of day.
const LEAP_DAY_SCHEDULE: &str = "schedule = \"0 0 29 2 *\"";
const EPHEMERAL_PORTS_CONFIG: &str =
    "[server]\nlisten = \"127.0.0.1:0\"\nmetrics_listen = \"127.0.0.1:0\"";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InboundTransport {
    Socket,
    Http,
}

/// The child process is killed on drop.
pub struct ServeProcess {
    pub inbound: PayloadSender,
    slack: Slack,
    child: Child,
    log: Arc<Mutex<String>>,
    log_reader: JoinHandle<()>,
}

/// Generates the tests `NAME::socket` and `NAME::http` for each `async fn NAME(transport:
/// InboundTransport)`.
#[macro_export]
macro_rules! define_transport_tests {
    ($($test_name:ident),+ $(,)?) => {$(
        mod $test_name {
            #[tokio::test]
            async fn socket() {
                super::$test_name($crate::serve_process::InboundTransport::Socket).await
            }

            #[tokio::test]
            async fn http() {
                super::$test_name($crate::serve_process::InboundTransport::Http).await
            }
        }
    )+};
}

impl CliHarness {
    /// Returns once the server is reachable from Slack. Unless the config overrides it, no slot is
    /// due, and the Slack and metrics listeners use ephemeral ports.
    pub async fn start_server(&self, transport: InboundTransport) -> ServeProcess {
        let mut config = std::fs::read_to_string(self.resolve_path("slack-triage.toml")).unwrap();
        if !config.contains("schedule =") {
            config = config.replace("[[digest]]", &format!("[[digest]]\n{LEAP_DAY_SCHEDULE}"));
        }
        if !config.contains("[server]") {
            config = format!("{config}\n{EPHEMERAL_PORTS_CONFIG}\n");
        }
        self.write_file("serve.toml", config);

        let mut command = self.build_command(&["serve", "--config", "serve.toml"]);
        match transport {
            InboundTransport::Socket => command.env("SLACK_APP_TOKEN", APP_TOKEN),
            InboundTransport::Http => command.env("SLACK_SIGNING_SECRET", SIGNING_SECRET),
        };
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let log = Arc::new(Mutex::new(String::new()));
        let shared_log = log.clone();
        let log_reader = tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                shared_log.lock().unwrap().push_str(&format!("{line}\n"));
            }
        });

        let (slack, inbound) = (self.slack.clone(), self.slack.create_socket_sender());
        let mut server = ServeProcess { inbound, slack, child, log, log_reader };
        server.wait_for_log("The next slot is").await;
        match transport {
            InboundTransport::Socket => server.wait_for_log("Connected to Slack").await,
            InboundTransport::Http => {
                server.inbound = self.slack.create_http_sender(&server.get_listener_url("Slack"))
            }
        }
        server
    }
}

impl ServeProcess {
    pub fn get_log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// Waits until the log contains `expected`.
    pub async fn wait_for_log(&self, expected: &str) {
        let check_log = |_: &Slack| {
            let (has_exited, log) = (self.log_reader.is_finished(), self.get_log());
            assert!(
                log.contains(expected) || !has_exited,
                "the server exited without logging {expected:?}:\n{log}"
            );
            log.contains(expected).then_some(())
        };
        self.slack.wait_for_value(expected, check_log).await
    }

    /// `listener` is `Slack` or `metrics`.
    pub fn get_listener_url(&self, listener: &str) -> String {
        let log = self.get_log();
        let (_, rest) = log.split_once(&format!("Listening for {listener} on ")).expect(&log);
        format!("http://{}", rest.split(['\n', '"']).next().unwrap())
    }

    /// Returns the HTTP status and body for `path`, which is `/healthz` or `/metrics`.
    pub async fn get_endpoint(&self, path: &str) -> (u16, String) {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let response =
            client.get(format!("{}{path}", self.get_listener_url("metrics"))).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    pub async fn send_payload(&self, payload: &Payload) -> Ack {
        let ack = self.inbound.send_payload(payload).await;
        ack.unwrap_or_else(|error| panic!("not acknowledged: {error:?}\n{}", self.get_log()))
    }

    /// Sends `payload` and returns the rendered text of its acknowledgement.
    pub async fn get_ack_text(&self, payload: &Payload) -> String {
        self.send_payload(payload)
            .await
            .parse_content()
            .map(|content| content.render_text())
            .unwrap_or_default()
    }

    /// Waits for the first reply at the `response_url` of `payload` that is not a progress message.
    pub async fn wait_for_reply(&self, payload: &Payload) -> String {
        let find_final_reply = |slack: &Slack| {
            let replies = slack.get_url_replies(payload);
            assert!(
                replies.iter().all(|reply| !reply.in_channel),
                "a reply is not ephemeral: {replies:?}"
            );
            replies.iter().map(|reply| reply.render_text()).find(|text| !text.ends_with('…'))
        };
        self.slack.wait_for_value("a reply", find_final_reply).await
    }

    /// Sends `/triage {text}` and returns the final response.
    pub async fn run_slash_command(&self, user: &str, channel: &str, text: &str) -> String {
        let command = self.slack.build_command(user, channel, text);
        match self.get_ack_text(&command).await {
            progress if progress.is_empty() || progress.ends_with('…') => {
                self.wait_for_reply(&command).await
            }
            answer => answer,
        }
    }

    /// Sends `/triage preview` and returns the DM that contains the preview's buttons.
    pub async fn request_preview(&self, user: &str) -> Post {
        let command = self.slack.build_command(user, "triage", "preview");
        self.send_payload(&command).await;
        let reply = self.wait_for_reply(&command).await;
        assert!(reply.contains("in your DMs"), "{reply}\n{}", self.get_log());
        self.slack.get_dms(user).into_iter().rfind(|dm| !dm.extract_buttons().is_empty()).unwrap()
    }

    /// Clicks `button` (Post or Discard) and returns the reply.
    pub async fn click_button(&self, user: &str, post: &Post, button: &str) -> String {
        let click = self.slack.build_click(user, post, button);
        self.send_payload(&click).await;
        self.wait_for_reply(&click).await
    }

    /// Opens App Home and returns the rendered view.
    pub async fn open_home(&self, user: &str) -> String {
        let publish_count = self.slack.count_calls("views.publish");
        self.send_payload(&self.slack.build_home_opened_event(user, "home")).await;
        let find_published_view = |slack: &Slack| {
            slack.get_home_view(user).filter(|_| slack.count_calls("views.publish") > publish_count)
        };
        self.slack.wait_for_value("App Home", find_published_view).await.render_text()
    }

    pub fn get_pid(&self) -> u32 {
        self.child.id().expect("the server process has exited")
    }

    /// Sends SIGTERM, and waits for the exit.
    pub async fn terminate_process(self) -> CommandOutput {
        kill_process(Pid::from_raw(self.get_pid() as i32).unwrap(), Signal::TERM).unwrap();
        self.wait_for_exit().await
    }

    pub async fn wait_for_exit(mut self) -> CommandOutput {
        self.slack
            .wait_for_value("the exit", |_| self.log_reader.is_finished().then_some(()))
            .await;
        let status = self.child.wait().await.unwrap().code().unwrap_or(-1);
        CommandOutput { exit_code: status, stdout: String::new(), stderr: self.get_log() }
    }
}
