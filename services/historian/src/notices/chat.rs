//! A message in each chat service's own form. Users' text goes only where the service reads no markup, or is escaped.

use serde_json::{Value, json};

use super::message::{Message, escape_html};

/// Of the whole JSON. Slack refuses blocks from about 13,000 characters, Teams drops more than 28 KB, which it counts
/// as UTF-16, and Google Chat refuses more than 32,000 bytes.
const MOST_BYTES: usize = 12_000;
/// Slack allows 50 blocks, and Google Chat 100 widgets.
const MOST_ALARMS: usize = 40;
/// In characters. Escaping can make five of one, and an alarm must still fit the 3,000 of a Slack block.
const LONGEST_HEADLINE: usize = 150;
const LONGEST_DETAIL: usize = 400;

/// What is shown, before it has a service's form.
pub struct Post {
    title: String,
    /// Each is a list of lines.
    paragraphs: Vec<Vec<String>>,
}

/// As much of the message as fits, in the form that `render` gives it.
pub fn fit(message: &Message, render: fn(&Post) -> Value) -> Value {
    let mut shown = message.entries.len().min(MOST_ALARMS);
    loop {
        let payload = render(&Post::new(message, shown));
        if shown == 0 || payload.to_string().len() <= MOST_BYTES {
            return payload;
        }
        shown -= 1;
    }
}

impl Post {
    /// Shows `shown` alarms, the urgent ones first, and counts the rest.
    fn new(message: &Message, shown: usize) -> Self {
        let mut entries: Vec<_> = message.entries.iter().collect();
        entries.sort_by_key(|entry| !entry.is_urgent);
        let mut paragraphs = Vec::new();
        if let Some(introduction) = message.introduction {
            paragraphs.push(vec![introduction.to_owned()]);
        }
        for entry in &entries[..shown] {
            let headline = plain(&entry.headline, LONGEST_HEADLINE);
            let detail = plain(&entry.detail, LONGEST_DETAIL);
            paragraphs.push(vec![headline, detail, entry.reference.clone()]);
        }
        let left_out = entries.len() - shown;
        if left_out > 0 {
            paragraphs.push(vec![format!("… and {left_out} more. The console lists them all.")]);
        }
        Self { title: plain(&message.subject, LONGEST_HEADLINE), paragraphs }
    }
}

/// Cuts users' text to `longest` characters. A zero-width space breaks up what is read even in plain text: a web
/// address, and an Adaptive Card's `{{DATE(…)}}`.
fn plain(text: &str, longest: usize) -> String {
    let mut cut: String = text.chars().take(longest).collect();
    if cut.len() < text.len() {
        cut.push('…');
    }
    cut.replace("://", ":\u{200b}//").replace("www.", "www\u{200b}.").replace('{', "{\u{200b}")
}

/// Blocks of `plain_text`. `text` is for notifications.
pub fn slack(post: &Post) -> Value {
    let section = |text: &str| {
        let text = json!({ "type": "plain_text", "text": escape_html(text), "emoji": false });
        json!({ "type": "section", "text": text })
    };
    let mut blocks = vec![section(&post.title)];
    for lines in &post.paragraphs {
        blocks.push(section(&lines.join("\n")));
    }
    json!({ "text": escape_html(&post.title), "mrkdwn": false, "blocks": blocks })
}

/// An Adaptive Card. A `TextRun`, unlike a `TextBlock`, reads no Markdown, and a mention needs an entity beside it.
pub fn teams(post: &Post) -> Value {
    let title = json!({ "type": "TextRun", "text": post.title, "weight": "Bolder" });
    let mut body = vec![json!({ "type": "RichTextBlock", "inlines": [title] })];
    for lines in &post.paragraphs {
        for (index, line) in lines.iter().enumerate() {
            let spacing = if index == 0 { "Medium" } else { "None" };
            let run = json!({ "type": "TextRun", "text": line });
            body.push(json!({ "type": "RichTextBlock", "spacing": spacing, "inlines": [run] }));
        }
    }
    json!({
        "type": "message",
        "attachments": [{
            "contentType": "application/vnd.microsoft.card.adaptive",
            "contentUrl": null,
            "content": {
                "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
                "type": "AdaptiveCard",
                "version": "1.2",
                "body": body,
            },
        }],
    })
}

/// A card, whose text is HTML. A message's own `text` has no way to escape `<users/all>` or `*`.
pub fn google_chat(post: &Post) -> Value {
    let widget = |html: String| json!({ "textParagraph": { "text": html } });
    let title = escape_html(&post.title);
    let mut widgets = vec![widget(format!("<b>{title}</b>"))];
    for lines in &post.paragraphs {
        widgets.push(widget(escape_html(&lines.join("\n")).replace('\n', "<br>")));
    }
    json!({
        "fallbackText": title,
        "cardsV2": [{ "cardId": "alarms", "card": { "sections": [{ "widgets": widgets }] } }],
    })
}

#[cfg(test)]
mod tests {
    use api::v1;

    use super::{super::message::Item, *};

    const FORMS: [fn(&Post) -> Value; 3] = [slack, teams, google_chat];

    fn item(alarm_id: i64, text: &str) -> Item {
        let alarm = v1::Alarm { alarm_id, title: text.to_owned(), message: text.to_owned(), ..Default::default() };
        Item { alarm, site: None }
    }

    #[test]
    fn every_alarm_is_shown_or_counted_within_the_limits() {
        for text in ["short".to_owned(), "&".repeat(5000), "😀".repeat(5000), "\"{".repeat(5000)] {
            for count in [1, 2, MOST_ALARMS, MOST_ALARMS + 1, 1000] {
                let items: Vec<_> = (0..count).map(|alarm_id| item(alarm_id as i64, &text)).collect();
                let message = Message::new(&items, true);
                for render in FORMS {
                    let payload = fit(&message, render).to_string();
                    let shown = payload.matches(", raised ").count();
                    assert!(payload.len() <= MOST_BYTES);
                    assert!((1..=MOST_ALARMS).contains(&shown));
                    assert_eq!(payload.contains(&format!("and {} more", count - shown)), shown < count);
                }
                for block in fit(&message, slack)["blocks"].as_array().unwrap() {
                    assert!(block["text"]["text"].as_str().unwrap().encode_utf16().count() <= 3000);
                }
            }
        }
    }

    #[test]
    fn an_open_critical_alarm_is_not_among_those_left_out() {
        let mut items: Vec<_> = (0..100).map(|alarm_id| item(alarm_id, "a warning")).collect();
        items[99] = item(99, "the critical one");
        items[99].alarm.set_severity(v1::Severity::Critical);
        for render in FORMS {
            assert!(fit(&Message::new(&items, false), render).to_string().contains("the critical one"));
        }
    }
}
