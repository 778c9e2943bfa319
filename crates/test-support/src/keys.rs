//! Records the idempotency key of every post request, whether or not Slack keeps the marker.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use serde_json::Value;
use triage_core::delivery::IdempotencyKey;
use triage_sandbox::slack::Slack;

pub fn parse_idempotency_key(metadata: &str) -> IdempotencyKey {
    let metadata: Value = serde_json::from_str(metadata).unwrap();
    metadata["event_payload"]["key"].as_str().and_then(IdempotencyKey::parse).unwrap()
}

pub struct PostedKeyRecorder(Arc<Mutex<Vec<IdempotencyKey>>>);

impl PostedKeyRecorder {
    /// Replaces any other call hook of `slack`, so every recorded request is executed.
    pub fn attach_to_slack(slack: &Slack) -> Self {
        let keys = Arc::<Mutex<Vec<IdempotencyKey>>>::default();
        let recorded_keys = keys.clone();
        slack.set_call_hook(move |call| {
            let metadata =
                call.get_arg("metadata").filter(|_| call.method == "chat.postMessage")?;
            recorded_keys.lock().unwrap().push(parse_idempotency_key(metadata));
            None
        });
        Self(keys)
    }

    /// Excludes overflow parts.
    pub fn count_digests(&self) -> usize {
        self.0.lock().unwrap().iter().filter(|key| key.part == 0).count()
    }

    #[track_caller]
    pub fn assert_no_duplicates(&self) {
        let (keys, mut distinct) = (self.0.lock().unwrap().clone(), BTreeSet::new());
        for key in keys {
            assert!(distinct.insert(key.to_string()), "{key} was posted twice");
        }
    }
}
