//! Parses the training data, whose formats `data/README.md` describes.

use std::path::Path;

use anyhow::{Context, Result, bail};
use triage_core::analysis::classifier::{Act, Phase, Side, Speaker};

/// A shorter reply, such as "yes", depends on the question before it.
const MIN_CONTINUATION_WORDS: usize = 5;

#[derive(Clone)]
pub struct Example {
    pub text: String,
    pub speaker: Speaker,
    pub act: Act,
}

impl Example {
    /// An act that the speaker's side lacks, such as a customer's answer to another, is chat.
    fn new(text: &str, speaker: Speaker, act: Act) -> Self {
        let act = if speaker.get_side().list_acts().contains(&act) { act } else { Act::Chat };
        Self { text: text.replace("\\n", "\n"), speaker, act }
    }
}

/// The consecutive turns of one topic.
pub struct Sequence {
    pub examples: Vec<Example>,
    /// The phase before the first turn, if it is known.
    pub initial_phase: Option<Phase>,
}

impl Sequence {
    fn from_message(text: &str, speaker: Speaker, act: Act) -> Self {
        let initial_phase = match speaker.get_side() {
            Side::Initiator => Some(Phase::NoRequest),
            Side::Requester => None,
            Side::Responder => Some(Phase::Open),
        };
        Self { examples: vec![Example::new(text, speaker, act)], initial_phase }
    }
}

pub fn load_sequences(directory: &Path) -> Result<Vec<Sequence>> {
    let mut sequences = Vec::new();
    for name in ["threads", "messages"] {
        let entries = std::fs::read_dir(directory.join(name))?;
        let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        paths.sort();
        for path in paths {
            for block in std::fs::read_to_string(&path)?.split("\n\n") {
                let parse_block = if name == "threads" { parse_thread } else { parse_section };
                parse_block(block.trim(), &mut sequences)
                    .with_context(|| format!("{}: invalid block:\n{block}", path.display()))?;
            }
        }
    }
    let continuations: Vec<_> = sequences.iter().filter_map(derive_continuation).collect();
    sequences.extend(continuations);
    Ok(sequences)
}

/// Returns the request and the requester's details or reminder, without the reply between them.
/// Otherwise nearly every message that follows its author's own request would be a withdrawal.
fn derive_continuation(sequence: &Sequence) -> Option<Sequence> {
    let [request, reply, continuation, ..] = &sequence.examples[..] else { return None };
    let is_continuation = request.act.is_request()
        && matches!(reply.act, Act::AskBack | Act::Hold | Act::Promise)
        && continuation.speaker == Speaker::Requester
        && matches!(continuation.act, Act::Detail | Act::Ask)
        && continuation.text.split(' ').count() >= MIN_CONTINUATION_WORDS;
    is_continuation
        .then(|| Sequence { examples: vec![request.clone(), continuation.clone()], ..*sequence })
}

fn parse_section(block: &str, sequences: &mut Vec<Sequence>) -> Result<()> {
    let mut lines = block.lines();
    let heading = lines.next().and_then(|line| line.trim_matches(['[', ']']).split_once(' '));
    let (speaker, act) = heading.context("expected `[SPEAKER ACT]`")?;
    let (speaker, act) = (speaker.parse()?, act.parse()?);
    sequences.extend(lines.map(|line| Sequence::from_message(line, speaker, act)));
    Ok(())
}

/// Assigns speakers as the default roles do. Another user's own request starts a new sequence.
fn parse_thread(block: &str, sequences: &mut Vec<Sequence>) -> Result<()> {
    let has_outsiders = block.starts_with("= customer ");
    let is_community = block.starts_with("= community ");
    let (mut phase, mut requester, mut examples) = (Phase::NoRequest, None, Vec::new());
    let build_sequence = |examples| Sequence { examples, initial_phase: Some(Phase::NoRequest) };
    for line in block.lines().skip(1).filter(|line| !line.starts_with('b')) {
        let [author, act, text] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            bail!("expected `AUTHOR ACT TEXT`, got `{line}`");
        };
        let (act, is_outsider): (Act, _) = (act.parse()?, author.starts_with('c'));
        let initiator = match (is_outsider, has_outsiders) {
            (true, _) => Speaker::OutsiderInitiator,
            (false, true) => Speaker::TeamInitiator,
            (false, false) => Speaker::MemberInitiator,
        };
        let is_other_user = *requester.get_or_insert(author) != author;
        let is_inactive = matches!(phase, Phase::NoRequest | Phase::Closed);
        if is_other_user && act.is_request() && (is_inactive || !is_outsider) {
            sequences.push(build_sequence(std::mem::take(&mut examples)));
            sequences.extend(is_outsider.then(|| Sequence::from_message(text, Speaker::Peer, act)));
            (phase, requester) = (Phase::NoRequest, Some(author));
        }
        let speaker = match requester == Some(author) {
            true if phase == Phase::NoRequest => initiator,
            true => Speaker::Requester,
            false if is_outsider => Speaker::Peer,
            false => Speaker::Responder,
        };
        // A reply that the grouping fails to link is classified as an initiator's message.
        let is_no_request = match act {
            Act::Chat => phase == Phase::NoRequest || is_community,
            Act::Answer => is_community,
            Act::Confirm => !has_outsiders,
            _ => false,
        };
        if speaker != initiator && is_no_request {
            sequences.push(Sequence::from_message(text, initiator, Act::Chat));
        }
        examples.push(Example::new(text, speaker, act));
        phase = phase.apply_act(speaker, act).unwrap_or(phase);
    }
    sequences.push(build_sequence(examples));
    Ok(())
}
