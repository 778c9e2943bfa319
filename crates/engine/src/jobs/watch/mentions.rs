//! Resolves `notify` and `escalate_to` to mentions.

use triage_core::watch::{Mention, Notice, NoticeKind};
use triage_slack::workspace::{UserGroupError, UserOrGroup, Workspace};

use crate::config::WatchConfig;
use crate::diagnostics::{Diagnostic, Topic};

pub(super) struct ConfiguredMentions {
    notify: Vec<Mention>,
    escalate_to: Vec<Mention>,
}

impl ConfiguredMentions {
    /// A group that cannot be resolved is omitted and reported, since the post must not be delayed.
    pub async fn resolve(
        slack: &Workspace,
        config: &WatchConfig,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Self {
        let mut mentions = Self { notify: Vec::new(), escalate_to: Vec::new() };
        let mut first_diagnostic = None;
        for (key, references, resolved) in [
            ("notify", &config.notify, &mut mentions.notify),
            ("escalate_to", &config.escalate_to, &mut mentions.escalate_to),
        ] {
            for reference in references {
                match resolve_mention(slack, reference).await {
                    Ok(mention) => resolved.push(mention),
                    Err(error) => {
                        let message =
                            format!("watch.{key}: {reference} cannot be mentioned: {error}");
                        first_diagnostic.get_or_insert(Diagnostic::new(
                            Topic::WatchMentions,
                            reference,
                            message,
                        ));
                    }
                }
            }
        }
        diagnostics.extend(first_diagnostic);
        mentions
    }

    pub fn list_mentions(&self, notice: &Notice) -> Vec<Mention> {
        match notice.kind {
            NoticeKind::Escalation => self.escalate_to.clone(),
            _ if notice.assignees.is_empty() => self.notify.clone(),
            _ => notice.assignees.iter().cloned().map(Mention::User).collect(),
        }
    }
}

pub async fn resolve_mention(
    slack: &Workspace,
    reference: &str,
) -> Result<Mention, UserGroupError> {
    Ok(match slack.resolve_user_or_group(reference).await? {
        UserOrGroup::User(id) => Mention::User(id),
        UserOrGroup::Group(group) => Mention::Group(group.id),
    })
}
