//! `vocfleet exclude`, `restate` and `correction`: putting the past right.

use api::{
    Connection, Timestamp,
    v1::{correction_service_client::CorrectionServiceClient, historian_service_client::HistorianServiceClient, *},
};
use clap::{Args, Subcommand};
use domain::Site;

use super::{
    files::OutputFlag,
    remote::{ApiCells, RemoteFlags, snake_case, stored_site},
    span::SpanFlags,
    usage,
};

#[derive(Args)]
pub struct Correct {
    /// The site's ID
    #[arg(long)]
    pub site: String,
    /// Only this point [default: all of the site's]
    #[arg(long)]
    pub point: Option<String>,
    #[command(flatten)]
    pub span: SpanFlags,
    #[command(flatten)]
    pub intent: Intent,
    #[command(flatten)]
    pub remote: RemoteFlags,
}

#[derive(Args)]
pub struct Intent {
    /// Why. It is recorded, and printed in the month's report
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Record nothing, and print what would change
    #[arg(long)]
    dry_run: bool,
}

#[derive(Args)]
pub struct Restate {
    #[command(flatten)]
    correct: Correct,
    /// The calibration to use, from `model list` [default: the one that was in force]
    #[arg(long, value_name = "ID")]
    model: Option<String>,
    /// Use today's description of the site, in place of the one that was in force
    #[arg(long)]
    current_description: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// List what can be taken back or has been, newest first, and say what is still being worked out
    List {
        /// The site's ID
        #[arg(long)]
        site: String,
        #[command(flatten)]
        output: OutputFlag,
        #[command(flatten)]
        remote: RemoteFlags,
    },
    /// Take back a correction, a check, a swap of sensors or a maintenance
    Undo {
        /// The event's ID, from `correction list`
        event: i64,
        /// The site's ID
        #[arg(long)]
        site: String,
        #[command(flatten)]
        intent: Intent,
        #[command(flatten)]
        remote: RemoteFlags,
    },
}

impl Intent {
    pub fn is_given(&self) -> bool {
        self.reason.is_some() || self.dry_run
    }

    fn reason(&self) -> anyhow::Result<String> {
        if !self.is_given() {
            return Err(usage("say why with --reason TEXT, or see what would change with --dry-run"));
        }
        Ok(self.reason.clone().unwrap_or_default())
    }
}

impl Correct {
    pub fn record(self, kind: CorrectionKind) -> anyhow::Result<()> {
        self.send(CorrectRequest { kind: kind.into(), ..Default::default() })
    }

    /// Fills in the rest of `request` from the flags.
    fn send(self, request: CorrectRequest) -> anyhow::Result<()> {
        if !self.span.has_both_ends() {
            return Err(usage("give the span with --from TIME and --to TIME"));
        }
        let reason = self.intent.reason()?;
        let span = self.span.at(&self.remote, &self.site)?;
        let request = CorrectRequest {
            site_id: self.site.clone(),
            point_id: self.point.unwrap_or_default(),
            start_time: span.start,
            end_time: span.end,
            reason,
            dry_run: self.intent.dry_run,
            ..request
        };
        self.remote.call(async |hub| {
            let site = stored_site(&hub, &self.site).await?;
            let zone = site.timezone_name();
            table::tell!("from {} up to {} ({zone})", local(span.start, &site), local(span.end, &site));
            let answer = CorrectionServiceClient::new(hub.clone()).correct(request).await?.into_inner();
            let Some(event) = answer.event else { return print_previews(hub, &site, &answer.previews).await };
            print_recorded(&event)?;
            table::tell!(
                "to take it back: vocfleet correction undo {} --site {} --reason TEXT",
                event.event_id,
                site.id
            );
            Ok(())
        })
    }
}

impl Restate {
    pub fn run(self) -> anyhow::Result<()> {
        self.correct.send(CorrectRequest {
            kind: CorrectionKind::Restate.into(),
            model_id: self.model.unwrap_or_default(),
            current_description: self.current_description,
            ..Default::default()
        })
    }
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::List { site, output, remote } => remote.call(async |hub| list(hub, &site, &output).await),
            Self::Undo { event, site, intent, remote } => {
                let reason = intent.reason()?;
                let asked =
                    UndoCorrectionRequest { site_id: site.clone(), event_id: event, reason, dry_run: intent.dry_run };
                remote.call(async |hub| {
                    let site = stored_site(&hub, &site).await?;
                    let answer = CorrectionServiceClient::new(hub.clone()).undo_correction(asked).await?.into_inner();
                    match answer.event {
                        Some(event) => print_recorded(&event),
                        None => print_previews(hub, &site, &answer.previews).await,
                    }
                })
            }
        }
    }
}

fn local(time: Option<Timestamp>, site: &Site) -> String {
    let time = domain::time::timestamp(api::micros(time)).to_zoned_datetime(site.timezone.clone());
    time.strftime("%Y-%m-%d %H:%M:%S %:z").to_string()
}

fn print_recorded(event: &Event) -> anyhow::Result<()> {
    table::tell!("event {}: {}", event.event_id, event.summary);
    Ok(table::write_stdout(format_args!("{}\n", event.event_id))?)
}

async fn print_previews(hub: Connection, site: &Site, previews: &[Preview]) -> anyhow::Result<()> {
    let mut csv = OutputFlag { output: None }.csv(&["point", "figure", "before", "after", "unit"])?;
    for preview in previews {
        for figure in preview.figures() {
            csv.text(&preview.point_id).text(figure.name);
            csv.number(figure.before.unwrap_or(f64::NAN)).number(figure.after.unwrap_or(f64::NAN));
            csv.text(figure.unit).end_row()?;
        }
    }
    csv.finish()?;
    for preview in previews {
        let Preview { point_id, readings, changed_readings, .. } = preview;
        let hours = format!("from {} up to {}", local(preview.start_time, site), local(preview.end_time, site));
        table::tell!("point {point_id}: {changed_readings} of {readings} readings would change in the hours {hours}");
    }
    if let Some(asked) = ListReportsRequest::superseded_by(&site.id, previews) {
        for report in HistorianServiceClient::new(hub).list_reports(asked).await?.into_inner().reports {
            table::tell!("this would supersede {}", report.name());
        }
    }
    table::tell!("this was a dry run, and nothing was recorded");
    Ok(())
}

async fn list(hub: Connection, site_id: &str, output: &OutputFlag) -> anyhow::Result<()> {
    let site = stored_site(&hub, site_id).await?;
    let asked = ListCorrectionsRequest { site_id: site_id.to_owned() };
    let mut client = CorrectionServiceClient::new(hub).max_decoding_message_size(api::MAX_FILE_MESSAGE_BYTES);
    let listed = client.list_corrections(asked).await?.into_inner();
    let headers = "event,kind,point,from,to,recorded,who,summary,undone,undone_by,undone_reason";
    let mut csv = output.csv(&headers.split(',').collect::<Vec<_>>())?;
    for correction in listed.corrections {
        let event = correction.event.unwrap_or_default();
        let undone = correction.undone.unwrap_or_default();
        let (start, end) = event.span();
        csv.integer(event.event_id).text(&kind_of(&event)).text(&event.subject_id).timestamp(start).timestamp(end);
        csv.timestamp(event.recorded_time).text(&event.who).text(&event.summary);
        csv.timestamp(undone.recorded_time).text(&undone.who).text(undone.reason()).end_row()?;
    }
    csv.finish()?;
    for PendingRestatement { point_id, start_time, reason } in listed.pending {
        table::tell!("note: {point_id} is still being worked out from {} on: {reason}", local(start_time, &site));
    }
    Ok(())
}

fn kind_of(event: &Event) -> String {
    match &event.kind {
        Some(event::Kind::Corrected(corrected)) => snake_case(corrected.kind()),
        Some(event::Kind::GasChecked(_)) => "check".to_owned(),
        Some(event::Kind::SensorsReplaced(_)) => "replace".to_owned(),
        Some(event::Kind::MaintenanceDeclared(_)) => "maintenance".to_owned(),
        _ => String::new(),
    }
}
