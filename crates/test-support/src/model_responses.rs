//! Builds responses for a fake model from its input.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// Returns the number and text of each message in `model_input`.
pub fn parse_messages(model_input: &str) -> impl Iterator<Item = (u64, &str)> {
    model_input.lines().filter_map(|line| {
        let digit_count = line.find(|c: char| !c.is_ascii_digit())?;
        Some((line[..digit_count].parse().ok()?, line.split_once(": ")?.1))
    })
}

/// Cites the first message that contains `quote`.
#[track_caller]
pub fn build_citation(model_input: &str, quote: &str) -> Value {
    let (id, _) = parse_messages(model_input)
        .find(|(_, text)| text.contains(quote))
        .unwrap_or_else(|| panic!("no {quote:?} in:\n{model_input}"));
    json!({"id": id, "quote": quote})
}

pub fn build_item(model_input: &str, priority: &str, title: &str, quote: &str) -> Value {
    json!({"priority": priority, "title": title, "next": "Reply in the thread", "cite": [build_citation(model_input, quote)]})
}

/// Returns a response with an `action` item for each message that contains a question mark.
pub fn build_question_response(model_input: &str) -> Value {
    let question_messages = parse_messages(model_input).filter(|(_, text)| text.contains('?'));
    let build_question_item = |(id, text): (u64, &str)| {
        let quote: String = text.chars().take(60).collect();
        json!({"priority": "action", "title": format!("Asked: {quote}"), "next": "Reply in the thread", "cite": [{"id": id, "quote": quote}]})
    };
    json!({"items": question_messages.map(build_question_item).collect::<Vec<_>>()})
}

/// Returns the number that a model response uses to resolve the open item with `title`.
#[track_caller]
pub fn find_open_item_number(model_input: &str, title: &str) -> u64 {
    let mut items =
        model_input.lines().filter_map(|line| line.strip_prefix("Open item ")?.split_once(": "));
    let found = items.find(|(_, item_title)| *item_title == title);
    found.unwrap_or_else(|| panic!("no open item {title:?} in:\n{model_input}")).0.parse().unwrap()
}

/// Ranks messages that name an `order N`: `urgent` with "cannot pay", otherwise `action` with a
/// question mark. A message that starts with "Done" resolves that order. All else is dismissed.
pub fn build_order_response(model_input: &str) -> Value {
    let parse_order = |text: &str| {
        let digits = text.split_once("order ")?.1.split(|c: char| !c.is_ascii_digit()).next()?;
        digits.parse::<u64>().ok()
    };
    let mut messages_by_order: BTreeMap<u64, Vec<(u64, &str)>> = BTreeMap::new();
    for (id, text) in parse_messages(model_input) {
        parse_order(text)
            .into_iter()
            .for_each(|order| messages_by_order.entry(order).or_default().push((id, text)));
    }
    let (mut items, mut resolutions) = (Vec::new(), Vec::new());
    for (order, messages) in messages_by_order {
        let mut open_items = model_input.lines().filter_map(|line| line.strip_prefix("Open item "));
        let open_item = open_items.find(|line| parse_order(line) == Some(order));
        let number = open_item.and_then(|line| line.split([':', ' ']).next()?.parse::<u64>().ok());
        if let Some((id, text)) = messages.last().filter(|(_, text)| text.starts_with("Done")) {
            resolutions.extend(number.map(|item| json!({"item": item, "id": id, "quote": text})));
            continue;
        }
        let is_urgent = |text: &str| text.contains("cannot pay");
        let requests = messages.iter().filter(|(_, text)| is_urgent(text) || text.contains('?'));
        let cite: Vec<_> = requests.map(|(id, text)| json!({"id": id, "quote": text})).collect();
        let (priority, title) = match messages.iter().any(|(_, text)| is_urgent(text)) {
            true => ("urgent", format!("Payment fails for order {order}")),
            false => ("action", format!("Question about order {order}")),
        };
        if !cite.is_empty() {
            let mut item =
                json!({"priority": priority, "title": title, "next": "Reply", "cite": cite});
            // The schema allows no null.
            number.into_iter().for_each(|number| item["item"] = number.into());
            items.push(item);
        }
    }
    json!({"items": items, "settled": resolutions, "complete": true})
}
