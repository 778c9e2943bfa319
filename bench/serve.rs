//! Compares `serve` with a Bolt app: idle memory, and signed commands from one load generator.

use std::process::Stdio;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use jiff::Timestamp;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use triage_sandbox::slack::{SIGNING_SECRET, compute_signature};

use crate::peers::{get_script_path, read_proc_megabytes};
use crate::support::cli_harness::CliHarness;
use crate::support::serve_process::InboundTransport;
use crate::table::{Goal, format_duration, format_number, print_comparison};

const CONNECTION_COUNT: usize = 32;
const IDLE_DURATION: Duration = Duration::from_secs(2);
/// Lets Node compile its hot paths.
const WARM_UP_DURATION: Duration = Duration::from_secs(3);
const LOAD_DURATION: Duration = Duration::from_secs(5);

pub async fn run_benchmark() {
    let harness = CliHarness::new().await;
    harness.write_config("[digest.watch]\nreply_within = \"4h\"");
    let server = harness.start_server(InboundTransport::Http).await;
    let mut help = harness.slack.build_command("ana", "support", "help");
    let reply = server.send_payload(&help).await.payload;
    let (bolt, bolt_address) = start_bolt(&harness, &reply).await;

    tokio::time::sleep(IDLE_DURATION).await;
    let [resident_memory, anonymous_memory] = ["VmRSS", "RssAnon"].map(|field| {
        [server.get_pid(), bolt.id().unwrap()]
            .map(|pid| read_proc_megabytes(&format!("{pid}/status"), field))
    });

    help.body.as_object_mut().unwrap().remove("trigger_id");
    let form = serde_urlencoded::to_string(&help.body).unwrap();
    let address = server.get_listener_url("Slack").replace("http://", "");
    let (our_rate, our_p99) =
        LoadTarget { address, path: "/slack/commands", form: &form, expected_reply: &reply }
            .measure_load()
            .await;
    let (bolt_rate, bolt_p99) = LoadTarget {
        address: bolt_address,
        path: "/slack/events",
        form: &form,
        expected_reply: &reply,
    }
    .measure_load()
    .await;

    let format_bolt_figure = |figure| format!("{figure}: Bolt for JavaScript");
    print_comparison(
        "Signed `/triage help` commands per second, with the watch on",
        &format_number(our_rate),
        &format_bolt_figure(format_number(bolt_rate)),
        Some(our_rate / bolt_rate),
        Goal::MinRatio(5.0),
    );
    let ratio = Some(bolt_p99.div_duration_f64(our_p99));
    print_comparison(
        "Command p99 latency",
        &format_duration(our_p99),
        &format_bolt_figure(format_duration(bolt_p99)),
        ratio,
        Goal::MinRatio(2.0),
    );
    for (measure, [our_memory, bolt_memory], goal) in [
        ("Idle memory of `serve`, with the watch on", resident_memory, Goal::MinRatio(4.0)),
        ("The same, without mapped files", anonymous_memory, Goal::None),
    ] {
        let (our_value, peer_value) =
            (format!("{our_memory:.0} MB"), format_bolt_figure(format!("{bolt_memory:.0} MB")));
        print_comparison(measure, &our_value, &peer_value, Some(bolt_memory / our_memory), goal);
    }
}

async fn start_bolt(harness: &CliHarness, reply: &Value) -> (Child, String) {
    let mut command = Command::new("node");
    command.arg(get_script_path("bolt.js")).env_clear().envs(&harness.env).envs([
        ("NODE_ENV", "production"),
        ("SLACK_SIGNING_SECRET", SIGNING_SECRET),
        ("SLACK_API_URL", &harness.slack_server.get_api_url()),
        ("REPLY", &reply.to_string()),
    ]);
    let mut child =
        command.stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let mut port = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut port).await.unwrap();
    (child, format!("127.0.0.1:{}", port.trim().parse::<u16>().expect("Bolt did not start")))
}

/// Raw TCP, because an HTTP client would use more CPU than the server under test.
type Connection = BufReader<TcpStream>;

struct LoadTarget<'a> {
    address: String,
    path: &'a str,
    /// The form body of a command, without `trigger_id`.
    form: &'a str,
    expected_reply: &'a Value,
}

impl LoadTarget<'_> {
    /// Returns the responses per second and the p99 latency.
    async fn measure_load(&self) -> (f64, Duration) {
        let wrongly_signed = self.build_request().replace("text=help", "text=HELP");
        assert_eq!(self.send_request(&mut None, &wrongly_signed).await.0, 401);
        let (_, reply) = self.send_request(&mut None, &self.build_request()).await;
        assert_eq!(serde_json::from_slice::<Value>(&reply).unwrap(), *self.expected_reply);

        let run_connections = |period| {
            join_all(
                (0..CONNECTION_COUNT)
                    .map(|_| self.generate_load(period, &reply))
                    .collect::<Vec<_>>(),
            )
        };
        run_connections(WARM_UP_DURATION).await;
        let start = Instant::now();
        let latencies_by_connection = run_connections(LOAD_DURATION).await;
        let (seconds, mut latencies) =
            (start.elapsed().as_secs_f64(), latencies_by_connection.concat());
        latencies.sort();
        (latencies.len() as f64 / seconds, latencies[latencies.len() * 99 / 100])
    }

    async fn generate_load(&self, period: Duration, expected: &[u8]) -> Vec<Duration> {
        let (mut connection, mut latencies, start) = (None, Vec::new(), Instant::now());
        while start.elapsed() < period {
            let (request, sent_at) = (self.build_request(), Instant::now());
            let (status, reply) = self.send_request(&mut connection, &request).await;
            latencies.push(sent_at.elapsed());
            assert!(status == 200 && reply == expected);
        }
        latencies
    }

    /// Returns the response status and body. `idle_connection` stores the connection for reuse
    /// unless the server closes it.
    async fn send_request(
        &self,
        idle_connection: &mut Option<Connection>,
        request: &str,
    ) -> (u16, Vec<u8>) {
        let mut connection = match idle_connection.take() {
            Some(connection) => connection,
            None => BufReader::new(TcpStream::connect(&self.address).await.unwrap()),
        };
        connection.write_all(request.as_bytes()).await.unwrap();
        let head = read_to_blank_line(&mut connection).await.to_ascii_lowercase();
        let body = read_body(&mut connection, &head).await;
        *idle_connection = (!head.contains("connection: close")).then_some(connection);
        (head[9..12].parse().unwrap(), body)
    }

    /// Each request has a unique `trigger_id`; otherwise `serve` would drop it as a duplicate.
    fn build_request(&self) -> String {
        let body = format!("{}&trigger_id={}", self.form, fastrand::u64(..));
        let now = Timestamp::now().as_second();
        format!(
            "POST {} HTTP/1.1\r\nhost: {}\r\ncontent-type: application/x-www-form-urlencoded\r\n\
             x-slack-request-timestamp: {now}\r\nx-slack-signature: {}\r\ncontent-length: {}\r\n\r\n{body}",
            self.path,
            self.address,
            compute_signature(now, &body),
            body.len(),
        )
    }
}

async fn read_body(connection: &mut Connection, head: &str) -> Vec<u8> {
    let Some((_, rest)) = head.split_once("content-length: ") else {
        // Bolt sends one line of JSON as a single chunk.
        return read_to_blank_line(connection).await.lines().nth(1).unwrap_or_default().into();
    };
    let mut body = vec![0; rest.lines().next().unwrap().parse().unwrap()];
    connection.read_exact(&mut body).await.unwrap();
    body
}

async fn read_to_blank_line(connection: &mut Connection) -> String {
    let mut text = String::new();
    while !text.ends_with("\r\n\r\n") {
        assert!(connection.read_line(&mut text).await.unwrap() > 0, "the connection closed");
    }
    text
}
