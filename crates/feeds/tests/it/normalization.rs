//! Valid feeds that the parser misreads without normalization.

use serde_json::json;
use triage_core::source::{FetchStatus, SourceBatch};

use crate::harness::{AN_HOUR_AGO, FeedHarness, build_atom, build_item, build_rss};

async fn read_feed_body(body: &str) -> SourceBatch {
    FeedHarness::start().await.read_body(body).await
}

async fn assert_entry_texts(body: &str, expected: &[&str]) {
    let batch = read_feed_body(body).await;
    let mut texts: Vec<&str> = batch.messages.iter().map(|message| &*message.text).collect();
    texts.sort();
    assert_eq!((&texts[..], &batch.fetch_status), (expected, &FetchStatus::Read), "{body}");
}

#[tokio::test]
async fn self_closing_tag_loses_no_data_at_any_position() {
    let date = format!("<pubDate>{AN_HOUR_AGO}</pubDate>");
    let fields = ["<guid>1</guid>", "<title>a</title>", "<description>b</description>", &date];
    let next = build_item("2", "c", AN_HOUR_AGO);
    let baseline =
        read_feed_body(&build_rss(&format!("<item>{}</item>{next}", fields.concat()))).await;
    let summarize_batch = |batch: &SourceBatch| -> Vec<_> {
        batch
            .messages
            .iter()
            .map(|message| (message.id.clone(), message.text.clone(), message.created_at))
            .collect()
    };
    for empty in [
        "<category/>",
        "<category domain='x' />",
        "<description/>",
        "<author/>",
        "<link/>",
        "<comments/>",
        "<guid/>",
        "<source url='x'/>",
        "<content:encoded/>",
        "<itunes:author/>",
        "<enclosure url='x'/>",
        "<media:group><media:content url='x'/><media:credit role='x'/></media:group>",
    ] {
        for index in 0..=fields.len() {
            let (before, after) = (fields[..index].concat(), fields[index..].concat());
            let body =
                build_rss(&format!("{empty}<item>{before}{empty}{after}</item><item/>{next}"));
            let batch = read_feed_body(&body).await;
            assert_eq!(summarize_batch(&batch), summarize_batch(&baseline), "{body}");
            assert_eq!(batch.fetch_status, FetchStatus::Read, "{body}");
        }
    }
}

#[tokio::test]
async fn self_closing_tags_within_text_are_markup() {
    let raw = "<item><description>a <br/>b <![CDATA[<br/>c]]></description></item>";
    assert_entry_texts(&build_rss(raw), &["a\nb\nc"]).await;
    let xhtml = "<entry><summary type='xhtml'/><author><name/></author><title>t</title>\
                 <content type='xhtml'><div>a<br/>b</div></content></entry>";
    assert_entry_texts(&build_atom(xhtml), &["t\na\nb"]).await;
}

#[tokio::test]
async fn unsupported_structure_is_reported() {
    let item = build_item("1", "a", "");
    for body in [
        "<a:feed xmlns:a='http://www.w3.org/2005/Atom'><a:entry><a:id>1</a:id></a:entry></a:feed>",
        &format!("<rss version='2.0'><channel><title>x</title></channel>{item}</rss>"),
        &format!("<rss version='2.0'>{item}</rss>"),
    ] {
        let batch = read_feed_body(body).await;
        assert!(batch.messages.len() == 1 || batch.fetch_status.reason().is_some(), "{body}");
    }
}

#[tokio::test]
async fn entries_skipped_by_parser_are_reported() {
    let valid_item = build_item("1", "a", "");
    for skipped_item in [
        format!("<items>{valid_item}</items>"),
        "<entry><title>b</title></entry>".into(),
        "<x:item><title>b</title></x:item>".into(),
        "<Item><title>b</title></Item>".into(),
    ] {
        let reason = "the feed is malformed (1 of its 2 entries could be read)".into();
        let fetch_status =
            read_feed_body(&build_rss(&format!("{valid_item}{skipped_item}"))).await.fetch_status;
        assert_eq!(fetch_status, FetchStatus::Partial { reason });
        assert!(matches!(
            read_feed_body(&build_rss(&skipped_item)).await.fetch_status,
            FetchStatus::Unread { .. }
        ));
    }
    let mentions = "<!-- <item> --><x:list><x:item>1</x:item></x:list><item><x><item>1</item></x>\
                    <description><![CDATA[<item>a]]></description></item>";
    assert_entry_texts(&build_rss(mentions), &["a"]).await;
}

#[tokio::test]
async fn private_host_link_is_kept_and_identifies_entry() {
    let forms: [fn(&str) -> String; 4] = [
        |link| build_rss(&format!("<item><title>Failed</title><link>{link}?a&amp;b</link></item>")),
        |link| {
            build_rss(&format!(
                "<item><title>Failed</title><link><![CDATA[{link}?a&b]]></link></item>"
            ))
        },
        |link| {
            let links = format!("<link rel='edit' href='/x'/><link href='{link}?a&amp;b'/>");
            build_atom(&format!("<entry><title>Failed</title>{links}</entry>"))
        },
        |link| {
            let fields = "<title>Failed</title><link href='?a&amp;b'/>";
            let id = format!("<id>urn:{link}</id>");
            build_atom(&format!("<entry xml:base='{link}'>{id}{fields}</entry>"))
        },
    ];
    for form in forms {
        let mut harness = FeedHarness::start().await;
        for link in
            ["https://ci.corp.internal/1", "https://ci.corp.internal/2", "http://10.0.0.5/3"]
        {
            let batch = harness.read_body(form(link)).await;
            let links: Vec<&str> = batch.iter_changed().map(|message| &*message.url).collect();
            assert_eq!(links, [format!("{link}?a&b")], "{}", form(link));
        }
    }
}

#[tokio::test]
async fn entry_keeps_link_after_skipped_entry() {
    let build_entry = |title, number| {
        format!("<item><title>{title}</title><link>http://10.0.0.5/{number}</link></item>")
    };
    let batch =
        read_feed_body(&build_rss(&[build_entry("R & D", 1), build_entry("valid", 2)].concat()))
            .await;
    assert_eq!(batch.messages[0].url, "http://10.0.0.5/2");
}

#[tokio::test]
async fn json_feed_accepts_numeric_id_and_http_version() {
    let mut harness = FeedHarness::start().await;
    for (id, expected_count) in [(json!(1), 1), (json!(2), 1), (json!("2"), 0)] {
        let items =
            json!([{"id": id, "title": "Backup failed"}, {"id": 1, "title": "Backup failed"}]);
        let feed = json!({"version": "http://jsonfeed.org/version/1", "items": items});
        assert_eq!(
            harness.read_body(feed.to_string()).await.iter_changed().count(),
            expected_count,
            "{id}"
        );
    }
}

/// Each case would stall if the long content were rescanned for every tag.
#[tokio::test]
async fn long_content_before_many_tags_is_scanned_once() {
    let (long_name, blank) = ("a".repeat(2_000_000), " ".repeat(2_000_000));
    let links = "<link href='/1'/>".repeat(50_000);
    assert!(
        read_feed_body(&format!("<{long_name}>{links}</{long_name}>")).await.messages.is_empty()
    );
    let entry = format!("<entry><title>t</title><link>{blank}a</link>{links}</entry>");
    assert_entry_texts(&build_atom(&entry), &["t"]).await;
}

#[tokio::test]
async fn unescaped_html_body_is_fully_parsed() {
    for field in ["description", "content:encoded"] {
        let body = format!(
            "<{field}><p><b>Investigating</b> a &amp; b</p><p>Major<br>outage</p></{field}>"
        );
        let item = format!("<item>{body}<title>API</title><pubDate>{AN_HOUR_AGO}</pubDate></item>");
        assert_entry_texts(&build_rss(&item), &["API\nInvestigating a & b\nMajor\noutage"]).await;
    }
}
