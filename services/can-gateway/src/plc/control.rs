//! Closed loop: writes the commanding centre's advice, and tells the PLC by a heartbeat that someone is in charge.

use std::{sync::Arc, time::Duration};

use anyhow::{Error, bail, ensure};
use api::{
    Connection,
    v1::{
        Advice, ClaimAdviceRequest, ControlPath, ReportAdviceRequest, Verdict,
        optimizer_service_client::OptimizerServiceClient,
    },
};
use domain::Micros;

use super::{
    Plc,
    codec::Layout,
    config::{ControlConfig, Table},
    guard::{self, PlcState},
};
use crate::{
    answers::Answers,
    centre::{Backoff, Centre, Refusal, SHORT_DEADLINE, answer},
    config::micros,
    gateway::Gateway,
};

/// Short, because the heartbeat waits for it.
const CLAIM_DEADLINE: Duration = Duration::from_secs(3);
const REPORT_ATTEMPTS: usize = 30;

/// The one centre whose advice may be written.
pub struct Commander {
    pub centre: Arc<Centre>,
    pub answers: Answers,
}

pub(super) struct Controller<'a> {
    gateway: &'a Gateway,
    config: &'a ControlConfig,
    layout: Layout,
    commander: Commander,
    /// The last advice that was claimed, or that the centre gave no leave for.
    handled: String,
    /// The gateway's uptime at its last write.
    written_at: Option<Micros>,
    /// Advice that may be written in part, and what went wrong. The PLC is in charge until other advice comes.
    failed: Option<(String, String)>,
    beat: u16,
    beating: bool,
}

impl<'a> Controller<'a> {
    pub fn new(gateway: &'a Gateway, config: &'a ControlConfig, layout: Layout, commander: Commander) -> Self {
        let handled = String::new();
        Self { gateway, config, layout, commander, handled, written_at: None, failed: None, beat: 0, beating: false }
    }

    /// Once a second.
    pub async fn step(&mut self, plc: &mut Plc<'_>) -> anyhow::Result<()> {
        let outcome = self.follow_advice(plc).await;
        let beating = matches!(outcome, Ok(true));
        if std::mem::replace(&mut self.beating, beating) != beating {
            tracing::info!("the heartbeat {}", if beating { "begins" } else { "stops, and the PLC takes over" });
        }
        if outcome? {
            // Never 0, which is what the register holds before any gateway has written it.
            self.beat = self.beat % i16::MAX as u16 + 1;
            plc.write_words(self.config.heartbeat, &[self.beat]).await?;
        }
        Ok(())
    }

    /// Whether the centre is in charge.
    async fn follow_advice(&mut self, plc: &mut Plc<'_>) -> anyhow::Result<bool> {
        let Some(advice) = self.command() else { return Ok(false) };
        let moves = matches!(advice.verdict(), Verdict::Move | Verdict::Infeasible);
        let since_write = self.written_at.map(|written| self.gateway.moment().uptime - written);
        let rested = since_write.is_none_or(|since| since >= micros(self.config.min_interval_seconds));
        // A PLC overwrites the registers until it sees the heartbeat. Stale advice gets none, and is refused at once.
        let fresh = guard::vet_age(self.config, &advice, self.gateway.now()).is_ok();
        if moves && rested && (self.beating || !fresh) && self.handled != advice.advice_id {
            self.handle(&advice, plc).await?;
        }
        if let Some((_, cause)) = self.failed.as_ref().filter(|(id, _)| *id == advice.advice_id) {
            bail!("{cause}");
        }
        Ok(fresh)
    }

    /// The plant's latest advice, if the centre has answered lately and means it to be applied here.
    fn command(&self) -> Option<Advice> {
        let (answer, uptime) = (self.commander.answers.borrow(), self.gateway.moment().uptime);
        let answer =
            answer.as_ref().filter(|answer| uptime - answer.asked_at <= micros(self.config.silence_seconds))?;
        answer
            .status
            .advice
            .iter()
            .find(|advice| advice.plant_id == self.config.plant && advice.apply_through() == ControlPath::Gateway)
            .cloned()
    }

    /// Writes the advice if the centre gives leave, which it does once: not even a restart repeats a write.
    async fn handle(&mut self, advice: &Advice, plc: &mut Plc<'_>) -> anyhow::Result<()> {
        let (site_id, advice_id) = (self.gateway.config.site.clone(), advice.advice_id.clone());
        let mut client = OptimizerServiceClient::new(self.commander.centre.connection()?);
        let claim = ClaimAdviceRequest { site_id: site_id.clone(), advice_id: advice_id.clone() };
        let claimed = answer(CLAIM_DEADLINE, client.claim_advice(claim)).await;
        if claimed.as_ref().is_err_and(Refusal::is_transient) {
            return Ok(());
        }
        self.handled = advice_id.clone();
        if let Err(refusal) = claimed {
            tracing::warn!("advice {advice_id} is not applied: {refusal}");
            return Ok(());
        }
        let mut report = ReportAdviceRequest { site_id, advice_id, ..ReportAdviceRequest::default() };
        match self.apply(advice, plc).await {
            Ok(read_back) => {
                tracing::info!("advice {} is applied: {read_back:?}", advice.advice_id);
                (report.applied, report.read_back) = (true, read_back.into_iter().collect());
            }
            Err(cause) => {
                tracing::warn!("advice {} is not applied: {cause:#}", advice.advice_id);
                report.reason = format!("{cause:#}").chars().take(250).collect();
            }
        }
        tokio::spawn(send_report(client, report));
        Ok(())
    }

    async fn apply(&mut self, advice: &Advice, plc: &mut Plc<'_>) -> anyhow::Result<Vec<(String, f64)>> {
        let mut setpoints = Vec::new();
        for setpoint in &self.config.setpoints {
            setpoints.push(plc.read(setpoint).await?);
        }
        let state = PlcState { remote: plc.read(&self.config.remote).await?.abs() > 0.0, setpoints };
        let registers = guard::vet(self.config, self.layout, advice, &state, self.gateway.now()).map_err(Error::msg)?;
        self.written_at = Some(self.gateway.moment().uptime);
        let written = self.write(&registers, plc).await;
        written.inspect_err(|cause| self.failed = Some((advice.advice_id.clone(), format!("{cause:#}"))))
    }

    /// The setpoints as they were read back.
    async fn write(&self, registers: &[Vec<u16>], plc: &mut Plc<'_>) -> anyhow::Result<Vec<(String, f64)>> {
        for (setpoint, words) in self.config.setpoints.iter().zip(registers) {
            plc.write_words(setpoint.register, words).await?;
        }
        let mut standing = Vec::new();
        for (setpoint, words) in self.config.setpoints.iter().zip(registers) {
            let found = plc.read_words(Table::Holding, setpoint.register, setpoint.kind.registers()).await?;
            let [written, read] = [words, &found].map(|words| setpoint.decode(words, self.layout));
            ensure!(found == *words, "{} was written as {written} and reads back as {read}", setpoint.name);
            standing.push((setpoint.name.clone(), read));
        }
        Ok(standing)
    }
}

async fn send_report(mut client: OptimizerServiceClient<Connection>, report: ReportAdviceRequest) {
    let mut backoff = Backoff::default();
    for _ in 0..REPORT_ATTEMPTS {
        match answer(SHORT_DEADLINE, client.report_advice(report.clone())).await {
            Ok(_) => return,
            Err(refusal) if refusal.is_transient() => backoff.pause().await,
            Err(refusal) => return tracing::warn!("the report on advice {} is refused: {refusal}", report.advice_id),
        }
    }
    tracing::warn!("the centre was never told what became of advice {}", report.advice_id);
}
