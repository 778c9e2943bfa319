//! Accepts HTTP connections. Closes a connection after one request unless Slack signed that
//! request.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::header::{CONNECTION, HeaderValue};
use axum::serve::Listener;
use futures_util::TryFutureExt;
use hyper::server::conn::http1;
use hyper::service::{Service as _, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use triage_slack::events::http::VerifiedRequest;

use crate::service::Service;

/// Timeout for the first request's headers. Slack's own response timeout is this long.
const HEADER_TIMEOUT: Duration = Duration::from_secs(3);
/// Longer than a proxy's idle timeout, so that a connection is not closed while the proxy reuses
/// it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(130);
/// Further connections wait in the listen backlog, which reserves file descriptors for digest runs.
const MAX_CONNECTIONS: usize = 128;

impl Service {
    /// Serves `router` and `/healthz` until shutdown.
    pub(crate) async fn serve_http(
        self: &Arc<Self>,
        address: SocketAddr,
        purpose: &str,
        router: Router,
    ) -> Result<()> {
        let listener = TcpListener::bind(address).await;
        let mut listener = listener
            .with_context(|| format!("Cannot listen for {purpose} on {address}; change `listen` or `metrics_listen` under [server]"))?;
        tracing::info!("Listening for {purpose} on {}", listener.local_addr()?);

        let routes = TowerToHyperService::new(router.merge(self.build_health_router()));
        let (semaphore, service) = (Arc::new(Semaphore::new(MAX_CONNECTIONS)), self.clone());
        self.spawn_cancellable_task(async move {
            while let Ok(permit) = semaphore.clone().acquire_owned().await {
                let (stream, _) = Listener::accept(&mut listener).await;
                let shutdown = service.engine.shutdown.clone();
                service.tasks.spawn(serve_connection(stream, routes.clone(), permit, shutdown));
            }
        });
        Ok(())
    }
}

/// Serves `stream`. Keep-alive is allowed only for requests that Slack signed, and only while at
/// least half of the `MAX_CONNECTIONS` permits are available.
async fn serve_connection(
    stream: TcpStream,
    routes: TowerToHyperService<Router>,
    permit: OwnedSemaphorePermit,
    shutdown: CancellationToken,
) {
    let (has_received_request, semaphore) = (&AtomicBool::new(false), permit.semaphore());
    let handler = service_fn(|request| {
        has_received_request.store(true, Ordering::Relaxed);
        routes.call(request).map_ok(|mut response| {
            let is_near_limit = semaphore.available_permits() < MAX_CONNECTIONS / 2;
            if is_near_limit || response.extensions().get::<VerifiedRequest>().is_none() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response
        })
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
    let mut connection = pin!(http.serve_connection(TokioIo::new(stream), handler));
    let header_timed_out = async {
        tokio::time::sleep(HEADER_TIMEOUT).await;
        !has_received_request.load(Ordering::Relaxed)
    };
    tokio::select! {
        _ = &mut connection => {}
        true = header_timed_out => {}
        () = shutdown.cancelled() => {
            connection.as_mut().graceful_shutdown();
            let _ = tokio::time::timeout(HEADER_TIMEOUT, connection).await;
        }
    }
}
