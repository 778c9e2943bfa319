//! The text and the link of an entry.

use slack_triage_feeds::Feed;
use triage_core::message::Message;
use triage_core::source::FetchStatus;

use crate::harness::{FeedHarness, build_item, build_rss};

async fn read_html_entry(html: &str) -> Message {
    let item =
        format!("<item><title>T</title><description><![CDATA[{html}]]></description></item>");
    FeedHarness::start().await.read_body(build_rss(&item)).await.messages.remove(0)
}

#[tokio::test]
async fn html_is_converted_to_visible_text() {
    let html = "<style>p{}</style><div>API&nbsp;<b>down</b></div><div>a &lt; b<br>next</div>\
                <script>x()</script><table><tr><td>eu</td><td>red</td></tr></table>";
    assert_eq!(read_html_entry(html).await.text, "T\nAPI down\na < b\nnext\neu\nred");
}

#[tokio::test]
async fn long_body_keeps_head_and_tail() {
    let text =
        read_html_entry(&format!("Began. {}Resolved.", "still broken ".repeat(2_000))).await.text;
    assert!(text.starts_with("T\nBegan.") && text.ends_with("Resolved."));
    assert!(text.chars().count() < 1_400);
}

#[tokio::test]
async fn deep_nesting_truncates_only_affected_entry() {
    for tag in ["<div>", "<b>", "<blockquote>", "<ul><li>", "<table><tr><td>"] {
        assert_eq!(
            read_html_entry(&format!("start{}end", tag.repeat(50_000))).await.text,
            "T\nstart"
        );
    }
}

#[tokio::test]
async fn title_keeps_angle_brackets_in_all_formats() {
    let title = "<!channel> Vec<T> p95 > 2s & rising";
    let escaped = title.replace('&', "&amp;").replace('<', "&lt;");
    let double_escaped = escaped.replace('&', "&amp;");
    let build_atom_feed = |title: String| {
        format!("<feed xmlns='http://www.w3.org/2005/Atom'><entry><id>1</id>{title}</entry></feed>")
    };
    let json = serde_json::json!({
        "version": "https://jsonfeed.org/version/1.1", "items": [{"id": "1", "title": title}],
    });
    for body in [
        build_rss(&build_item("1", &escaped, "")),
        build_atom_feed(format!("<title>{escaped}</title>")),
        build_atom_feed(format!("<title type='html'>&lt;b>{double_escaped}&lt;/b></title>")),
        json.to_string(),
    ] {
        assert_eq!(
            FeedHarness::start().await.read_body(&*body).await.messages[0].text,
            title,
            "{body}"
        );
    }
}

#[tokio::test]
async fn encoding_mismatch_is_reported() {
    let latin1: Vec<u8> =
        build_rss(&build_item("1", "café", "")).chars().map(|c| c as u8).collect();
    let batch = FeedHarness::start().await.read_body(latin1).await;
    assert!(
        matches!(batch.fetch_status, FetchStatus::Partial { reason } if reason.contains("encoding"))
    );
}

#[tokio::test]
async fn links_are_absolute_http_urls_without_feed_secrets() {
    let mut harness = FeedHarness::start().await;
    let origin = format!("http://{}", harness.address);
    let url = format!("http://me:fake-pw@{}/news/feed?q=payments&u=fake1234", harness.address);
    harness.feed = Feed::new(&url).unwrap();
    for (link, expected) in [
        ("7", format!("{origin}/news/7")),
        ("#8", format!("{origin}/news/feed#8")),
        ("/9?q=payments&amp;visitor=fake1234", format!("{origin}/9?q=payments")),
        ("/fake1234/10", format!("{origin}/")),
        ("javascript:alert(1)", format!("{origin}/")),
        ("https://me:fake-pw@example.com/11", "https://example.com/11".into()),
    ] {
        harness.cursor = None;
        let title = "payments for fake1234 by fake-pw";
        let item = format!("<item><title>{title}</title><link>{link}</link></item>");
        let message = harness.read_body(build_rss(&item)).await.messages.remove(0);
        assert_eq!(message.url, expected);
        assert_eq!(message.text, "payments for [secret] by [secret]");
    }
}

#[tokio::test]
async fn token_in_entry_is_masked() {
    let token = ["xoxb", "0000000000", "0000000000", "fakefakefakefakefakefake"].join("-");
    let text = read_html_entry(&format!("leaked {token}")).await.text;
    assert!(text.starts_with("T\nleaked ") && !text.contains("fakefake"), "{text}");
}

#[tokio::test]
async fn declared_encoding_is_decoded() {
    let feed = build_rss(&build_item("1", "café", ""));
    let text = format!("<?xml version='1.0' encoding='ISO-8859-1'?>{feed}");
    let latin1: Vec<u8> = text.chars().map(|c| c as u8).collect();
    let batch = FeedHarness::start().await.read_body(latin1).await;
    assert_eq!((&*batch.messages[0].text, batch.fetch_status), ("café", FetchStatus::Read));
}

#[tokio::test]
async fn parse_error_marks_feed_partial_only_if_entry_may_be_missing() {
    let (first, second) = (build_item("1", "first", ""), build_item("2", "second", ""));
    let malformed_item = build_item("3", &"<b>".repeat(200), "");
    for ignored_error in [
        "<lastBuildDate>soon</lastBuildDate>",
        "<pubDate>soon</pubDate>",
        "<description>a &madeup; b</description>",
    ] {
        let complete_feed = build_rss(&format!("{ignored_error}{first}{second}"));
        let batch = FeedHarness::start().await.read_body(&*complete_feed).await;
        assert_eq!(
            (batch.messages.len(), batch.fetch_status),
            (2, FetchStatus::Read),
            "{ignored_error}"
        );
        for body in [
            build_rss(&format!("{ignored_error}{first}{malformed_item}")),
            build_rss(&format!("{first}{malformed_item}{ignored_error}")),
            complete_feed[..complete_feed.find(&second).unwrap()].to_owned(),
        ] {
            let batch = FeedHarness::start().await.read_body(&*body).await;
            assert!(matches!(batch.fetch_status, FetchStatus::Partial { .. }), "{body}");
        }
    }
    let batch =
        FeedHarness::start().await.read_body(build_rss(&build_item("1", "a &madeup; b", ""))).await;
    assert_eq!((&*batch.messages[0].text, batch.fetch_status), ("a &madeup; b", FetchStatus::Read));
}

#[tokio::test]
async fn entries_over_limit_are_reported() {
    for (entries, is_complete) in [(10_000, true), (10_001, false)] {
        let items: String =
            (0..entries).map(|index| format!("<item><guid>{index}</guid></item>")).collect();
        let batch = FeedHarness::start().await.read_body(build_rss(&items)).await;
        assert_eq!(
            (batch.messages.len(), batch.fetch_status.reason().is_none()),
            (10_000, is_complete)
        );
    }
}

#[tokio::test]
async fn inherited_feed_fields_are_size_limited() {
    let long_value = "a".repeat(3_000);
    let json = serde_json::json!({
        "version": "https://jsonfeed.org/version/1.1", "language": long_value, "items": [{"id": "1"}],
    });
    for body in [
        json.to_string(),
        build_rss(&format!("<link>https://example.com/{long_value}</link><item/>")),
    ] {
        let batch = FeedHarness::start().await.read_body(body).await;
        assert!(batch.fetch_status.reason().unwrap().contains("is over 2048 bytes"));
    }
    let mut harness = FeedHarness::start().await;
    let atom = format!(
        "<feed xmlns='http://www.w3.org/2005/Atom' xml:base='https://example.com/{long_value}/'>\
         <author><name>{long_value}</name></author><entry><id>1</id><link href='/1'/></entry></feed>"
    );
    let batch = harness.read_body(atom).await;
    assert_eq!(batch.messages[0].url, format!("http://{}/1", harness.address));
    assert_eq!(batch.fetch_status, FetchStatus::Read);
}

#[tokio::test]
async fn secret_parameter_names_match_whole_words() {
    let ordinary = "keywords author authors design assignee signal passenger bypass monkey";
    let secret = "key apikey APIKEY apiKey x-api-key api%5Fkey key2 keys accesstoken authToken \
                  private_token tokenid oauth authcode Authorization password passwd passcode \
                  clientsecret sig X-Amz-Signature user[token]";
    for (names, text, link) in [
        (ordinary, "postgres is down", "https://example.com/postgres/1"),
        (secret, "[secret] is down", "https://example.com/"),
    ] {
        for name in names.split(' ') {
            let mut harness = FeedHarness::start().await;
            harness.feed =
                Feed::new(&format!("http://{}/?{name}=postgres", harness.address)).unwrap();
            let body = build_rss(
                "<link>https://example.com/</link><item><title>postgres is down</title>\
                            <link>https://example.com/postgres/1</link></item>",
            );
            let message = harness.read_body(body).await.messages.remove(0);
            assert_eq!((&*message.text, &*message.url), (text, link), "{name}");
        }
    }
}
