//! Closed loop: writes the commanding centre's advice, and tells the PLC by a heartbeat that someone is in charge.

use std::{collections::VecDeque, sync::Arc};

use anyhow::{bail, ensure};
use api::v1::{Advice, Verdict};
use domain::Micros;

use super::{
    Plc,
    codec::Layout,
    config::{ControlConfig, Table},
    guard::{self, PlcState},
};
use crate::{answers::Answers, centre::Centre, config::micros, gateway::Gateway};

/// More than can come before the first of them is too old anyway.
const ADVICE_REMEMBERED: usize = 1024;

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
    handled: VecDeque<String>,
    /// The gateway's uptime at its last write.
    written_at: Option<Micros>,
    /// Advice that may be written in part, and what went wrong. The PLC is in charge until other advice comes.
    failed: Option<(String, String)>,
    beat: u16,
    beating: bool,
}

impl<'a> Controller<'a> {
    pub fn new(gateway: &'a Gateway, config: &'a ControlConfig, layout: Layout, commander: Commander) -> Self {
        let handled = VecDeque::new();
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
        if moves && rested && !self.handled.contains(&advice.advice_id) {
            self.apply(&advice, plc).await?;
        }
        if let Some((_, cause)) = self.failed.as_ref().filter(|(id, _)| *id == advice.advice_id) {
            bail!("{cause}");
        }
        Ok(guard::vet_age(self.config, &advice, self.gateway.now()).is_ok())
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
            .find(|advice| advice.plant_id == self.config.plant && is_for_gateway(advice))
            .cloned()
    }

    /// Fails, to be tried again, only while nothing has been written.
    async fn apply(&mut self, advice: &Advice, plc: &mut Plc<'_>) -> anyhow::Result<()> {
        let mut state = PlcState { remote: false, setpoints: Vec::new() };
        for setpoint in &self.config.setpoints {
            state.setpoints.push(plc.read(setpoint).await?);
        }
        state.remote = plc.read(&self.config.remote).await?.abs() > 0.0;
        self.handled.truncate(ADVICE_REMEMBERED);
        self.handled.push_front(advice.advice_id.clone());
        let (uptime, now) = (self.gateway.moment().uptime, self.gateway.now());
        let outcome = match guard::vet(self.config, self.layout, advice, &state, now - uptime, now) {
            Err(refusal) => Err(refusal),
            Ok(registers) => {
                self.written_at = Some(uptime);
                let written = self.write(&registers, plc).await.map_err(|cause| format!("{cause:#}"));
                written.inspect_err(|cause| self.failed = Some((advice.advice_id.clone(), cause.clone())))
            }
        };
        match &outcome {
            Ok(setpoints) => tracing::info!("advice {} is applied: {setpoints:?}", advice.advice_id),
            Err(cause) => tracing::warn!("advice {} is not applied: {cause}", advice.advice_id),
        }
        let _ = &self.commander.centre;
        Ok(())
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

/// Advice does not yet say whether a plant is in closed loop, so none is applied.
fn is_for_gateway(_: &Advice) -> bool {
    false
}
