//! Property: the digests that run during a conversation do not affect its final items.

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use triage_core::source::CONTEXT_MESSAGE_COUNT;

use super::fixture::{CHANNEL, RulesFixture};

const SEED_COUNT: u64 = 40;
const MESSAGE_INTERVAL: SignedDuration = SignedDuration::from_mins(20);

const ROOTS: [(&str, &str); 5] = [
    ("cleo", "Could you resend our December invoice?"),
    ("dov", "Nobody can log in, all our stores are locked out"),
    ("dov", "the weekly report shows the wrong totals"),
    ("ana", "Maintenance is planned for Sunday night"),
    ("cleo", "The new dashboard looks great"),
];
const REPLIES: [(&str, &str); 20] = [
    ("ben", "Done, it is fixed now."),
    ("ana", "You can change that under Settings."),
    ("ben", "I'll get back to you tomorrow."),
    ("ana", "looking"),
    ("ben", "Which account is this for?"),
    ("ana", "no idea, sorry"),
    ("ben", "lol"),
    ("ana", "Separately, can someone review my billing patch?"),
    ("agent", "Ticket 41 was created."),
    ("cleo", "Perfect, thank you!"),
    ("cleo", "That did not work, it still fails"),
    ("cleo", "The Berlin one"),
    ("cleo", "ok, I will wait"),
    ("cleo", "Another question: how do we add a user?"),
    ("cleo", "same here"),
    ("dov", "Never mind, it works now"),
    ("dov", "Any update?"),
    ("dov", "Now every payment fails for all our customers"),
    ("dov", "will send it later"),
    ("dov", "We are seeing this too"),
];

/// The index of a thread or `None` at top level, an author and a text. The first message of each
/// thread is its root.
type ScriptLine = (Option<usize>, &'static str, &'static str);

fn generate_threaded_script(rng: &mut Rng) -> Vec<ScriptLine> {
    let mut roots = ROOTS;
    rng.shuffle(&mut roots);
    let thread_count = rng.usize(1..=2);
    let mut script: Vec<ScriptLine> =
        (0..thread_count).map(|index| (Some(index), roots[index].0, roots[index].1)).collect();
    for _ in 0..rng.usize(2..=7) {
        let (author, text) = REPLIES[rng.usize(..REPLIES.len())];
        script.push((Some(rng.usize(..thread_count)), author, text));
    }
    script
}

/// A run fetches only `CONTEXT_MESSAGE_COUNT` earlier top-level messages besides those near an
/// item's, so the property holds for a conversation that fits in them.
fn generate_unthreaded_script(rng: &mut Rng) -> Vec<ScriptLine> {
    let mut lines = vec![ROOTS[rng.usize(..ROOTS.len())]];
    lines.extend(
        (0..rng.usize(2..=CONTEXT_MESSAGE_COUNT)).map(|_| REPLIES[rng.usize(..REPLIES.len())]),
    );
    lines.into_iter().map(|(author, text)| (None, author, text)).collect()
}

/// Posts `script`, with a digest after each message for which `has_digest` returns true and after
/// the last. Returns a description of each item that is not closed.
async fn run_script(script: &[ScriptLine], mut has_digest: impl FnMut() -> bool) -> Vec<String> {
    let fixture = RulesFixture::new("");
    let (slack, mut roots) = (&fixture.0.slack, Vec::<String>::new());
    let mut time: Timestamp = "2027-01-04T10:00:00Z".parse().unwrap();
    for (index, &(thread, author, text)) in script.iter().enumerate() {
        fixture.0.clock.sleep_until(&time.to_string()).await;
        match thread.and_then(|index| roots.get(index)) {
            Some(root) => drop(slack.add_reply_at(CHANNEL, root, author, text, time)),
            None => roots.push(slack.add_message_at(CHANNEL, author, text, time)),
        }
        if has_digest() || index + 1 == script.len() {
            fixture.run_digest().await;
        }
        time += MESSAGE_INTERVAL;
    }
    let items = fixture.list_items().await.into_iter();
    let describe_item = |item: triage_core::item::Item| {
        let (request, title) = (&item.request, &item.title);
        let times = (item.since, request.unanswered_since);
        format!("{title}: {:?} {:?} {:?} {times:?}", item.priority, request.status, item.requester)
    };
    items.map(describe_item).collect()
}

async fn assert_boundaries_have_no_effect(generate_script: fn(&mut Rng) -> Vec<ScriptLine>) {
    let mut item_count = 0;
    for seed in 0..SEED_COUNT {
        let mut rng = Rng::with_seed(seed);
        let script = generate_script(&mut rng);
        let expected = run_script(&script, || false).await;
        let actual = run_script(&script, || rng.u8(..3) > 0).await;
        assert_eq!(actual, expected, "seed {seed}: {script:#?}");
        item_count += expected.len() as u64;
    }
    assert!(item_count > SEED_COUNT / 2, "the scripts produced only {item_count} items");
}

#[tokio::test(start_paused = true)]
async fn final_items_of_threads_do_not_depend_on_digest_boundaries() {
    assert_boundaries_have_no_effect(generate_threaded_script).await;
}

#[tokio::test(start_paused = true)]
async fn final_items_of_unthreaded_conversation_do_not_depend_on_digest_boundaries() {
    assert_boundaries_have_no_effect(generate_unthreaded_script).await;
}
