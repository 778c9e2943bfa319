//! Fault-injecting `Store`, `Transport` and `Model` implementations for one simulated process.

use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use triage_claude::{Failure, Model, ModelRequest, ModelResult};
use triage_core::delivery::Marker;
use triage_sandbox::slack::Fault as SlackFault;
use triage_slack::client::{HttpResponse, Transport, TransportError};
use triage_store::{Commit, CommitResult, Entry, Lock, Store, StoreError};

use crate::faults::{Fault, Step};
use crate::process::SimulatedProcess;
use crate::support::keys::parse_idempotency_key;

fn find_argument<'a>(form: &'a [(&str, String)], argument_name: &str) -> Option<&'a str> {
    form.iter().find(|(name, _)| *name == argument_name).map(|(_, value)| value.as_str())
}

impl SimulatedProcess {
    async fn run_store_read<T>(
        &self,
        read: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        if self.should_inject(Fault::StoreUnreadable) {
            return Err(StoreError::ServerTimeout { path: "state".into(), seconds: 30 });
        }
        self.run_step(Step::StoreRead, read).await
    }

    /// A full disk stays full with probability 3/4 at each write of this process.
    fn check_disk_space(&self) -> Result<(), StoreError> {
        let mut is_full = self.disk_full.lock().unwrap();
        *is_full = if *is_full {
            !self.simulation.injector.sample_one_in(4)
        } else {
            self.should_inject(Fault::DiskFull)
        };
        if *is_full { Err(StoreError::DiskFull) } else { Ok(()) }
    }

    fn record_rendered_digest(&self, name: &str, body: &str) {
        #[derive(Deserialize)]
        struct StoredDigest {
            marker: Marker,
        }
        if let Some(run) = name.strip_suffix(".plan.json") {
            let StoredDigest { marker } = serde_json::from_str(body).unwrap();
            self.run_ids_by_key.lock().unwrap().insert(marker.key.to_string(), run.to_owned());
        }
    }

    async fn record_first_checkpoint(&self) {
        let has_checkpoint = self.store.get("checkpoint/team").await.unwrap().is_some();
        let mut checker = self.simulation.checker.lock().unwrap();
        if has_checkpoint && !checker.has_first_checkpoint {
            checker.record_first_checkpoint(self.simulation.host_clock.now());
        }
    }

    /// A read that has failed once keeps failing, because the client's retries would otherwise mask
    /// the fault.
    fn choose_read_fault(&self, method: &str, form: &[(&str, String)]) -> Option<SlackFault> {
        let (call, injector) =
            (format!("{method} {:?}", find_argument(form, "channel")), &self.simulation.injector);
        let mut failing = self.failing_reads.lock().unwrap();
        if !failing.contains(&call) && self.should_inject(Fault::ReadsFail) {
            failing.push(call.clone());
        }
        if failing.contains(&call) {
            let faults = [
                SlackFault::StatusBefore(503),
                SlackFault::ReplyLost,
                SlackFault::Error("internal_error"),
            ];
            return Some(injector.choose_element(&faults));
        }
        self.should_inject(Fault::ReadRateLimited)
            .then(|| SlackFault::RateLimited(injector.choose_element(&[1, 10, 600])))
    }

    fn choose_post_fault(&self, has_blocks: bool) -> Option<SlackFault> {
        use SlackFault::*;
        let injector = &self.simulation.injector;
        let faults: [(Fault, &[SlackFault]); 8] = [
            (Fault::PostRequestLost, &[RequestLost]),
            (Fault::PostReplyLost, &[ReplyLost, InvalidBody]),
            (Fault::PostErrorBeforeStoring, &[StatusBefore(502), Error("internal_error")]),
            (
                Fault::PostErrorAfterStoring,
                &[StatusAfter(500), StatusAfter(504), ErrorAfter("fatal_error")],
            ),
            (Fault::PostRateLimited, &[RateLimited(1), RateLimited(30), RateLimited(600)]),
            (Fault::PostConnectionRefused, &[Refused]),
            (Fault::PostRejected, &[Error("restricted_action"), Error("not_in_channel")]),
            (Fault::BlocksRefused, &[Error("invalid_blocks")]),
        ];
        let mut possible =
            faults.into_iter().filter(|(fault, _)| has_blocks || *fault != Fault::BlocksRefused);
        possible
            .find(|(fault, _)| self.should_inject(*fault))
            .map(|(_, variants)| injector.choose_element(variants))
    }

    async fn post_message(&self, form: &[(&str, String)]) -> Result<HttpResponse, TransportError> {
        let (simulation, key) = (
            self.simulation.clone(),
            parse_idempotency_key(find_argument(form, "metadata").unwrap()),
        );
        let key_and_run_id = (
            key.clone(),
            match key.trigger.is_digest() {
                true => self.run_ids_by_key.lock().unwrap()[&key.with_part(0).to_string()].clone(),
                false => self.name.clone(),
            },
        );
        if !self.should_inject(Fault::PostArrivesLate) {
            let fault = self.choose_post_fault(find_argument(form, "blocks").is_some());
            return simulation.post_message(&self.name, key_and_run_id, form, fault).await;
        }
        let (name, delay) =
            (self.name.clone(), simulation.injector.sample_duration(&[5, 120, 3600]));
        let form: Vec<_> =
            form.iter().map(|(name, value)| (name.to_string(), value.clone())).collect();
        self.simulation.tasks.spawn_local(async move {
            tokio::time::sleep(delay).await;
            let form: Vec<_> =
                form.iter().map(|(name, value)| (name.as_str(), value.clone())).collect();
            simulation.post_message(&name, key_and_run_id, &form, None).await
        });
        Err(TransportError::MaybeSent("timed out".into()))
    }
}

#[async_trait]
impl Store for SimulatedProcess {
    async fn get(&self, key: &str) -> Result<Option<Entry>, StoreError> {
        self.run_store_read(self.store.get(key)).await
    }

    async fn list(&self, prefix: &str, from: &str) -> Result<Vec<Entry>, StoreError> {
        self.run_store_read(self.store.list(prefix, from)).await
    }

    async fn commit(&self, commit: Commit) -> Result<CommitResult, StoreError> {
        self.check_disk_space()?;
        let committing = async {
            if self.should_inject(Fault::UnknownCommitLost) {
                return Err(StoreError::OutcomeUnknown);
            }
            let committed = self.store.commit(commit).await?;
            self.record_first_checkpoint().await;
            match committed {
                CommitResult::Conflict => {
                    self.simulation.log_and_count_event(&self.name, "commit conflict")
                }
                CommitResult::Applied(_) if self.should_inject(Fault::UnknownCommitApplied) => {
                    return Err(StoreError::OutcomeUnknown);
                }
                CommitResult::Applied(_) => {}
            }
            Ok(committed)
        };
        self.run_step(Step::Commit, committing).await
    }

    /// A failed `try_lock` is not a step, because almost every run would otherwise crash while
    /// polling.
    async fn try_lock(&self, name: &str) -> Result<Option<Lock>, StoreError> {
        let Some(lock) = self.store.try_lock(name).await? else { return Ok(None) };
        Ok(Some(self.run_step(Step::Lock, async { self.make_lock_revocable(lock) }).await))
    }

    async fn put_record(&self, name: &str, body: &str) -> Result<(), StoreError> {
        self.check_disk_space()?;
        if let Some(run) = name.strip_suffix(".case.json") {
            let (record, was_ahead) =
                (serde_json::from_str(body).unwrap(), self.clock_was_ahead.load(Ordering::Relaxed));
            self.simulation.checker.lock().unwrap().record_run(run, record, was_ahead);
        }
        self.record_rendered_digest(name, body);
        self.run_step(Step::Record, self.store.put_record(name, body)).await
    }

    async fn get_record(&self, name: &str) -> Result<Option<String>, StoreError> {
        let record = self.run_store_read(self.store.get_record(name)).await?;
        if let Some(body) = record.as_ref().filter(|_| self.should_inject(Fault::RecordCorrupted)) {
            return match self.simulation.injector.sample_one_in(2) {
                true => Err(StoreError::CorruptRecord(name.into())),
                false => Ok(Some(body[..body.floor_char_boundary(body.len() / 2)].to_owned())),
            };
        }
        Ok(record.inspect(|body| self.record_rendered_digest(name, body)))
    }

    async fn list_record_names(&self) -> Result<Vec<String>, StoreError> {
        self.run_store_read(self.store.list_record_names()).await
    }

    async fn delete_record(&self, name: &str) -> Result<(), StoreError> {
        self.run_step(Step::Record, self.store.delete_record(name)).await
    }

    async fn close(&self) {}
}

#[async_trait]
impl Transport for SimulatedProcess {
    async fn send(
        &self,
        method: &str,
        form: &[(&str, String)],
    ) -> Result<HttpResponse, TransportError> {
        if self.simulation.is_in_outage() {
            self.record_read_fault();
            return Err(TransportError::NotSent("connection refused".into()));
        }
        match method {
            "chat.postMessage" if find_argument(form, "metadata").is_some() => {
                self.run_step(Step::Post, self.post_message(form)).await
            }
            "chat.postMessage" => {
                self.run_step(Step::SlackCall, self.simulation.call_slack(method, form, None)).await
            }
            _ => {
                let request = async {
                    let fault =
                        self.choose_read_fault(method, form).inspect(|_| self.record_read_fault());
                    self.simulation.call_slack(method, form, fault).await
                };
                self.run_step(Step::SlackCall, request).await
            }
        }
    }
}

#[async_trait]
impl Model for SimulatedProcess {
    fn get_input_token_limit(&self, prompt: &str, schema: &Value) -> usize {
        self.simulation.harness.model.get_input_token_limit(prompt, schema)
    }

    fn estimate_max_cost(&self, request: &ModelRequest) -> f64 {
        self.simulation.harness.model.estimate_max_cost(request)
    }

    async fn send_request(
        &self,
        request: &ModelRequest,
        shutdown: &CancellationToken,
    ) -> ModelResult {
        let mut call = self
            .run_step(Step::Model, self.simulation.harness.model.send_request(request, shutdown))
            .await;
        if self.should_inject(Fault::ModelFails) {
            let failures = [
                Failure::Overloaded,
                Failure::NoStructuredOutput,
                Failure::TimedOut(Duration::from_secs(300)),
            ];
            call.response = Err(self.simulation.injector.choose_element(&failures));
        } else if self.should_inject(Fault::ModelFabricatesCitation) {
            let cite = json!([{"id": 9999, "quote": "nobody said this"}]);
            call.response = Ok(
                json!({"items": [{"priority": "urgent", "title": "Invented", "next": "Panic", "cite": cite}]}),
            );
        }
        call
    }
}
