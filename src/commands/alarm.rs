use std::io::Write;

use api::{
    Connection,
    v1::{alarm_service_client::AlarmServiceClient, *},
};

use super::{
    files::OutputFlag,
    remote::{ApiCells, RemoteFlags, each_page},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the open alarms, newest first
    List {
        #[command(flatten)]
        scope: ScopeFlags,
        /// Cleared ones too
        #[arg(long)]
        all: bool,
        /// Those that nobody has acknowledged, open or cleared
        #[arg(long, conflicts_with = "all")]
        unacknowledged: bool,
        #[command(flatten)]
        output: OutputFlag,
        #[command(flatten)]
        remote: RemoteFlags,
    },
    /// Record that you have seen an alarm
    #[command(visible_alias = "ack")]
    Acknowledge {
        /// As listed, such as north/3
        #[arg(value_parser = parse_alarm)]
        alarm: (String, i64),
        /// What was found or done
        #[arg(long)]
        note: Option<String>,
        #[command(flatten)]
        remote: RemoteFlags,
    },
    /// Say who is told of alarms
    #[command(subcommand)]
    Recipient(Recipients),
}

#[derive(clap::Subcommand)]
pub enum Recipients {
    /// Send alarms to an address from now on, and print the recipient's ID
    Add {
        /// An email address or a webhook's URL
        address: String,
        #[command(flatten)]
        scope: ScopeFlags,
        /// Leave out warnings
        #[arg(long)]
        critical_only: bool,
        /// The form of a webhook's messages [default: by its host, or else json]
        #[arg(long)]
        format: Option<Format>,
        #[command(flatten)]
        remote: RemoteFlags,
    },
    /// List the recipients, with what waits for each
    List {
        #[command(flatten)]
        output: OutputFlag,
        #[command(flatten)]
        remote: RemoteFlags,
    },
    /// Send a test message now
    Test {
        recipient_id: String,
        #[command(flatten)]
        remote: RemoteFlags,
    },
    /// Send no more
    Remove {
        recipient_id: String,
        #[command(flatten)]
        remote: RemoteFlags,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Json,
    Slack,
    Teams,
    #[value(alias = "google_chat")]
    GoogleChat,
}

fn webhook_format(format: Option<Format>) -> WebhookFormat {
    match format {
        None => WebhookFormat::Unspecified,
        Some(Format::Json) => WebhookFormat::Json,
        Some(Format::Slack) => WebhookFormat::Slack,
        Some(Format::Teams) => WebhookFormat::Teams,
        Some(Format::GoogleChat) => WebhookFormat::GoogleChat,
    }
}

#[derive(clap::Args)]
pub struct ScopeFlags {
    /// Only this site's
    #[arg(long, default_value = "", hide_default_value = true)]
    site: String,
    /// Only this group's
    #[arg(long, default_value = "", hide_default_value = true, conflicts_with = "site")]
    group: String,
}

fn parse_alarm(text: &str) -> Result<(String, i64), &'static str> {
    let parts = text.split_once('/').and_then(|(site, id)| Some((site.to_owned(), id.parse().ok()?)));
    parts.ok_or("an alarm is written SITE/NUMBER")
}

fn call(
    remote: &RemoteFlags,
    calls: impl AsyncFnOnce(&mut AlarmServiceClient<Connection>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    remote.call(async |hub| calls(&mut AlarmServiceClient::new(hub)).await)
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::List { scope, all, unacknowledged, output, remote } => call(&remote, async |alarms| {
                let filter = match (all, unacknowledged) {
                    (true, _) => AlarmFilter::All,
                    (_, true) => AlarmFilter::Unacknowledged,
                    _ => AlarmFilter::Open,
                };
                let (site_id, group_id) = (scope.site, scope.group);
                let request = ListAlarmsRequest { site_id, group_id, filter: filter.into(), ..Default::default() };
                let headers =
                    "alarm,subject,kind,severity,raised,cleared,past,message,acknowledged_by,acknowledged,note";
                let mut csv = output.csv(&headers.split(',').collect::<Vec<_>>())?;
                each_page(async |page_token| {
                    let page =
                        alarms.list_alarms(ListAlarmsRequest { page_token, ..request.clone() }).await?.into_inner();
                    for alarm in page.alarms {
                        csv.text(&format!("{}/{}", alarm.site_id, alarm.alarm_id)).text(&alarm.subject_id);
                        csv.text(&alarm.kind).variant(alarm.severity()).timestamp(alarm.raise_time);
                        csv.timestamp(alarm.clear_time).integer(alarm.past.into()).text(&alarm.message);
                        csv.text(&alarm.acknowledged_by)
                            .timestamp(alarm.acknowledge_time)
                            .text(&alarm.note)
                            .end_row()?;
                    }
                    Ok(page.next_page_token)
                })
                .await?;
                Ok(csv.finish()?)
            }),
            Self::Acknowledge { alarm: (site_id, alarm_id), note, remote } => call(&remote, async |alarms| {
                let request = AcknowledgeAlarmRequest { site_id, alarm_id, note: note.unwrap_or_default() };
                let alarm = alarms.acknowledge_alarm(request).await?.into_inner().alarm.unwrap_or_default();
                table::tell!("{}: acknowledged by {}", alarm.title, alarm.acknowledged_by);
                Ok(())
            }),
            Self::Recipient(command) => command.run(),
        }
    }
}

impl Recipients {
    fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Add { address, scope, critical_only, format, remote } => call(&remote, async |alarms| {
                let format = webhook_format(format).into();
                let request =
                    AddRecipientRequest { site_id: scope.site, group_id: scope.group, address, critical_only, format };
                let recipient = alarms.add_recipient(request).await?.into_inner().recipient.unwrap_or_default();
                Ok(writeln!(std::io::stdout(), "{}", recipient.recipient_id)?)
            }),
            Self::List { output, remote } => call(&remote, async |alarms| {
                let headers =
                    ["recipient", "site", "group", "address", "critical_only", "waiting", "last_error", "format"];
                let mut csv = output.csv(&headers)?;
                for recipient in alarms.list_recipients(ListRecipientsRequest {}).await?.into_inner().recipients {
                    csv.text(&recipient.recipient_id).text(&recipient.site_id).text(&recipient.group_id);
                    csv.text(&recipient.address).integer(recipient.critical_only.into());
                    csv.integer(recipient.waiting.into()).text(&recipient.last_error);
                    match recipient.format() {
                        WebhookFormat::Unspecified => csv.text("email"),
                        format => csv.variant(format),
                    };
                    csv.end_row()?;
                }
                Ok(csv.finish()?)
            }),
            Self::Test { recipient_id, remote } => call(&remote, async |alarms| {
                alarms.test_recipient(TestRecipientRequest { recipient_id }).await?;
                eprintln!("delivered");
                Ok(())
            }),
            Self::Remove { recipient_id, remote } => call(&remote, async |alarms| {
                Ok(alarms.remove_recipient(RemoveRecipientRequest { recipient_id }).await.map(drop)?)
            }),
        }
    }
}
