use api::{
    Connection,
    v1::{record_service_client::RecordServiceClient, *},
};

use super::{
    files::OutputFlag,
    remote::{ApiCells, RemoteFlags, each_page, stored_site},
    span::SpanFlags,
};

#[derive(clap::Args)]
pub struct Export {
    #[arg(value_enum, default_value_t = Records::Readings)]
    records: Records,
    /// The site's ID
    #[arg(long)]
    site: String,
    /// Only this gateway's, point's, bed's or plant's
    #[arg(long = "for", visible_aliases = ["gateway", "point", "bed", "plant"], value_name = "ID")]
    subject: Option<String>,
    /// Also the readings that a restatement has replaced, with a last column that marks them
    #[arg(long)]
    all_revisions: bool,
    #[command(flatten)]
    span: SpanFlags,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    remote: RemoteFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Records {
    /// Concentrations
    Readings,
    /// A column for each channel, as `calibration train` reads it
    Scans,
    /// Filter verdicts
    Verdicts,
    /// A column for each setpoint
    Advice,
    /// A column for each variable, as `surrogate train` reads it
    PlantStates,
}

/// Runs `$body` for each record of each page of one of the listing calls.
macro_rules! for_each {
    ($source:expr, $call:ident($request:ident).$field:ident, |$record:ident| $body:expr) => {
        each_page(async |page_token| {
            let query = Some(RecordQuery { page_token, ..$source.query.clone() });
            let page = $source.client.$call($request { query }).await?.into_inner();
            for $record in page.$field {
                $body;
            }
            Ok(page.next_page_token)
        })
        .await?
    };
}

struct Source {
    client: RecordServiceClient<Connection>,
    query: RecordQuery,
    site: domain::Site,
    output: OutputFlag,
}

impl Export {
    pub fn run(self) -> anyhow::Result<()> {
        let span = self.span.at(&self.remote, &self.site)?;
        self.remote.call(async |hub| {
            let site = stored_site(&hub, &self.site).await?;
            if site.simulated {
                table::tell!("note: this site's data is simulated");
            }
            let query = RecordQuery {
                site_id: self.site,
                subject_id: self.subject.unwrap_or_default(),
                start_time: span.start,
                end_time: span.end,
                page_token: String::new(),
                all_revisions: self.all_revisions,
            };
            let source = Source { client: RecordServiceClient::new(hub), query, site, output: self.output };
            match self.records {
                Records::Readings => source.readings().await,
                Records::Scans => source.scans().await,
                Records::Verdicts => source.verdicts().await,
                Records::Advice => source.advice().await,
                Records::PlantStates => source.plant_states().await,
            }
        })
    }
}

impl Source {
    async fn readings(mut self) -> anyhow::Result<()> {
        let mut headers =
            vec!["time", "value", "low", "high", "quality", "reason", "at_least", "unit", "state", "point", "model"];
        if self.query.all_revisions {
            headers.push("superseded");
        }
        let mut csv = self.output.csv(&headers)?;
        for_each!(self, list_readings(ListReadingsRequest).readings, |reading| {
            csv.timestamp(reading.time);
            for number in [reading.value, reading.low, reading.high] {
                csv.number(number.unwrap_or(f64::NAN));
            }
            csv.variant(reading.quality()).text(&reading.reason).integer(reading.at_least.into()).text(&reading.unit);
            csv.variant(reading.state()).text(&reading.point_id).text(&reading.model_id);
            if self.query.all_revisions {
                csv.integer(reading.superseded.into());
            }
            csv.end_row()?
        });
        Ok(csv.finish()?)
    }

    /// Reads twice, as channels come and go and the header must name them all.
    async fn scans(mut self) -> anyhow::Result<()> {
        let mut channels = Vec::new();
        for_each!(self, list_scans(ListScansRequest).runs, |run| add_new(&mut channels, run.channels.iter()));
        let mut csv = self.output.csv(&headers(&["time"], &channels, &["gateway"]))?;
        for_each!(self, list_scans(ListScansRequest).runs, |run| {
            let places = domain::Places::new(&run.channels, channels.iter().map(String::as_str));
            for scan in &run.scans {
                csv.timestamp(scan.time);
                places.values(&scan.values).for_each(|value| _ = csv.number(value));
                csv.text(&run.gateway_id).end_row()?;
            }
        });
        Ok(csv.finish()?)
    }

    async fn verdicts(mut self) -> anyhow::Result<()> {
        let headers = [
            "time",
            "replace",
            "remaining_hours",
            "remaining_low",
            "remaining_high",
            "quality",
            "reason",
            "bed",
            "model",
        ];
        let mut csv = self.output.csv(&headers)?;
        for_each!(self, list_filter_status(ListFilterStatusRequest).statuses, |status| {
            csv.timestamp(status.time);
            if status.quality() == Quality::Bad {
                csv.text("")
            } else {
                csv.integer(status.replace.into())
            };
            csv.number(status.remaining_hours).number(status.remaining_low).number(status.remaining_high);
            csv.variant(status.quality()).text(&status.reason).text(&status.bed_id).text(&status.model_id).end_row()?
        });
        Ok(csv.finish()?)
    }

    async fn advice(mut self) -> anyhow::Result<()> {
        let mut names = Vec::new();
        add_new(&mut names, self.site.plants.iter().flat_map(|plant| &plant.setpoints).map(|setpoint| &setpoint.name));
        let mut csv = self.output.csv(&headers(
            &["time"],
            &names,
            &["verdict", "reason", "expires", "advice", "plant", "model"],
        ))?;
        for_each!(self, list_advice(ListAdviceRequest).advice, |advice| {
            csv.timestamp(advice.time);
            names.iter().for_each(|name| _ = csv.number(advice.setpoints.get(name).copied().unwrap_or(f64::NAN)));
            csv.variant(advice.verdict()).text(&advice.reason).timestamp(advice.expire_time);
            csv.text(&advice.advice_id).text(&advice.plant_id).text(&advice.model_id).end_row()?
        });
        Ok(csv.finish()?)
    }

    async fn plant_states(mut self) -> anyhow::Result<()> {
        let mut names = Vec::new();
        add_new(&mut names, self.site.plants.iter().flat_map(|plant| plant.names()));
        let mut csv = self.output.csv(&headers(&["time"], &names, &["quality", "plant"]))?;
        for_each!(self, list_plant_states(ListPlantStatesRequest).states, |state| {
            csv.timestamp(state.time);
            names.iter().for_each(|name| _ = csv.number(state.values.get(name).copied().unwrap_or(f64::NAN)));
            csv.variant(state.quality()).text(&state.plant_id).end_row()?
        });
        Ok(csv.finish()?)
    }
}

fn add_new(names: &mut Vec<String>, more: impl Iterator<Item = impl AsRef<str>>) {
    for name in more {
        if !names.iter().any(|known| known == name.as_ref()) {
            names.push(name.as_ref().to_owned());
        }
    }
}

fn headers<'a>(before: &[&'a str], names: &'a [String], after: &[&'a str]) -> Vec<&'a str> {
    before.iter().copied().chain(names.iter().map(String::as_str)).chain(after.iter().copied()).collect()
}
