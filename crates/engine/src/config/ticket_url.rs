//! The `ticket_url` template.

use triage_core::text::truncate_with_ellipsis;
use url::{Url, form_urlencoded};

/// With an encoded title of this length, the URL is within Slack's limit of 3,000 characters.
const MAX_TITLE_CHARS: usize = 140;
const MAX_TEMPLATE_BYTES: usize = 600;

#[derive(Clone)]
pub struct TicketUrl(String);

impl TicketUrl {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let template = Self(text.trim().to_owned());
        // Two values must give one origin, or a title could determine the host.
        let origins = ["a", "b"].map(|value| {
            let url = template.build_url(value, value)?;
            matches!(url.scheme(), "http" | "https").then(|| url.origin())
        });
        let has_unknown_placeholder = template.fill_placeholders("", "").contains(['{', '}']);
        if origins[0].is_none()
            || origins[0] != origins[1]
            || has_unknown_placeholder
            || text.len() > MAX_TEMPLATE_BYTES
        {
            return Err(format!(
                "ticket_url {text:?} must be an HTTP or HTTPS URL of at most {MAX_TEMPLATE_BYTES} bytes, with no placeholder \
                 but {{title}} and {{link}} and none in its host, such as \
                 \"https://github.com/acme/app/issues/new?title={{title}}&body={{link}}\""
            ));
        }
        Ok(template)
    }

    pub fn build_url(&self, title: &str, link: &str) -> Option<Url> {
        Url::parse(&self.fill_placeholders(&truncate_with_ellipsis(title, MAX_TITLE_CHARS), link))
            .ok()
    }

    fn fill_placeholders(&self, title: &str, link: &str) -> String {
        // `+` means a space only in a query.
        let encode_component = |text: &str| {
            form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
        };
        self.0
            .replace("{title}", &encode_component(title))
            .replace("{link}", &encode_component(link))
    }
}
