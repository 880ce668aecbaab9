//! A site's gateway: frames to scans, scans to the centre, and advice to the plant.

use std::{collections::BTreeMap, time::Duration};

use api::{
    Connection,
    v1::{
        self, ingest_service_client::IngestServiceClient, live_service_client::LiveServiceClient,
        optimizer_service_client::OptimizerServiceClient,
    },
};
use canbus::{Bus, Channel, Dbc, Scanner};
use domain::{Micros, site::Plant, time::now};
use simulator::rotor;
use tonic::{Code, Status};

use crate::{story::Script, works::Works};

const MOST_SCANS_A_CALL: usize = 1000;

pub struct Gateway {
    pub works: Works,
    pub plant: Plant,
    centre: Connection,
    scanner: Scanner,
    sent: u64,
    unsent: Vec<v1::Scan>,
}

impl Gateway {
    /// `centre` has the gateway's own token.
    pub fn new(works: Works, centre: Connection) -> anyhow::Result<Self> {
        let plant = rotor::plant();
        let polled = plant.channels().map(|name| Channel { name: name.to_owned(), unit: String::new() }).collect();
        let scanner = Scanner::new(vec![Bus { dbc: Dbc::reference(), prefix: String::new() }], polled, None)?;
        Ok(Self { works, plant, centre, scanner, sent: 0, unsent: Vec::new() })
    }

    pub fn script(&self) -> &Script {
        &self.works.script
    }

    /// Lets `step` pass, and hears the bus and the PLC. Gives the plant's values.
    pub fn scan(&mut self, step: Micros) -> Vec<f64> {
        let (bus, plant) = self.works.step(step);
        for frame in bus.frames() {
            if let Some(known) = self.scanner.identify(0, &frame) {
                self.scanner.add(self.works.time, known);
            }
        }
        self.scanner.add_polled(self.works.time, plant.clone());
        self.scanner.flush();
        while let Some(scan) = self.scanner.next_scan() {
            let clock = v1::ClockQuality::Good.into();
            self.unsent.push(v1::Scan { time: api::timestamp(scan.time), clock, values: scan.values });
        }
        plant
    }

    pub async fn send(&mut self) -> Result<(), Status> {
        while !self.unsent.is_empty() {
            let count = self.unsent.len().min(MOST_SCANS_A_CALL);
            let run = v1::ScanRun {
                epoch: 1,
                first_sequence: self.sent,
                channels: self.scanner.channels().iter().map(|channel| channel.name.clone()).collect(),
                scans: self.unsent[..count].to_vec(),
                ..Default::default()
            };
            let status = self
                .sent
                .is_multiple_of(10)
                .then(|| v1::GatewayStatus { version: "simulated".to_owned(), ..Default::default() });
            let request = v1::PushScansRequest {
                site_id: self.script().id.clone(),
                run: Some(run),
                status,
                ..Default::default()
            };
            match IngestServiceClient::new(self.centre.clone()).push_scans(request).await {
                Ok(_) => {
                    self.unsent.drain(..count);
                    self.sent += count as u64;
                }
                Err(behind) if behind.code() == Code::ResourceExhausted => {
                    tokio::time::sleep(Duration::from_millis(200)).await
                }
                Err(other) => return Err(other),
            }
        }
        Ok(())
    }

    pub fn write(&mut self, setpoints: &BTreeMap<String, f64>) {
        let current = self.works.rotor.setpoints();
        let advised =
            |index: usize| setpoints.get(&self.plant.setpoints[index].name).copied().unwrap_or(current[index]);
        self.works.rotor.set(std::array::from_fn(advised));
    }

    /// Scans every `period`, for ever.
    pub async fn run(mut self, period: Micros) {
        loop {
            self.scan((now() - self.works.time).max(1));
            if let Err(cause) = self.exchange().await {
                tracing::warn!(site = self.script().id, "the simulated gateway will try again: {}", cause.message());
            }
            tokio::time::sleep(Duration::from_micros(period as u64)).await;
        }
    }

    async fn exchange(&mut self) -> Result<(), Status> {
        self.send().await?;
        let site_id = self.script().id.clone();
        let request = v1::GetSiteStatusRequest { site_id: site_id.clone() };
        let status = LiveServiceClient::new(self.centre.clone()).get_site_status(request).await?.into_inner().status;
        let to_apply = |advice: &v1::Advice| {
            advice.apply_through() == v1::ControlPath::Gateway && advice.verdict() != v1::Verdict::Hold
        };
        let Some(v1::Advice { advice_id, setpoints, .. }) =
            status.into_iter().flat_map(|status| status.advice).find(to_apply)
        else {
            return Ok(());
        };
        let mut optimizer = OptimizerServiceClient::new(self.centre.clone());
        match optimizer
            .claim_advice(v1::ClaimAdviceRequest { site_id: site_id.clone(), advice_id: advice_id.clone() })
            .await
        {
            Ok(_) => self.write(&setpoints),
            Err(spent) if matches!(spent.code(), Code::AlreadyExists | Code::FailedPrecondition) => return Ok(()),
            Err(other) => return Err(other),
        }
        let report =
            v1::ReportAdviceRequest { site_id, advice_id, applied: true, read_back: setpoints, reason: String::new() };
        optimizer.report_advice(report).await.map(drop)
    }
}
