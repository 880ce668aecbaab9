//! What both ends must read alike in a message.

use domain::{Micros, site::Permit, time::SECOND};
use emissions::Sample;
use prost::Message;

use crate::v1::{Advice, CreateTokenRequest, OperatingState, Quality, Reading, Role, ScanRun, Scope};

impl Advice {
    pub fn has_expired(&self, now: Micros) -> bool {
        crate::micros(self.expire_time) <= now
    }
}

impl CreateTokenRequest {
    pub fn for_gateway(site_id: &str, gateway_id: &str) -> Self {
        Self {
            holder: format!("gateway {gateway_id} of {site_id}"),
            role: Role::Gateway.into(),
            scope: Some(Scope { site_ids: vec![site_id.to_owned()], group_ids: Vec::new() }),
            expire_time: None,
        }
    }
}

impl Reading {
    /// What the averages take of it.
    pub fn sample(&self, permit: &Permit) -> Sample {
        let as_counted = |state: OperatingState| match state {
            OperatingState::StartUp if permit.start_up_counts => OperatingState::Running,
            state => state,
        };
        let state = as_counted(self.state());
        let plant_operates =
            matches!(as_counted(self.plant_state()), OperatingState::Running | OperatingState::Unknown);
        let uncertain = self.quality() == Quality::Uncertain;
        // A lower bound is never dropped, as that would hide an exceedance.
        let is_too_uncertain = uncertain && !permit.uncertain_counts && !self.at_least;
        Sample {
            time: crate::micros(self.time),
            value: self.value.filter(|_| self.quality() != Quality::Bad && !is_too_uncertain),
            low: self.low,
            high: self.high,
            uncertain,
            at_least: self.at_least,
            state: state.into(),
            is_check: state == OperatingState::Maintenance && plant_operates && permit.maintenance_is_downtime,
            period: Micros::from(self.period_seconds) * SECOND,
            airflow: self.airflow,
        }
    }
}

impl ScanRun {
    pub const MAX_SCANS: usize = 4096;
    pub const MAX_CHANNELS: usize = 1024;
    pub const MAX_CHANNEL_NAME_BYTES: usize = 256;

    /// Whether an encoded run came from a file. Its scans are not decoded.
    pub fn is_imported(encoded: &[u8]) -> bool {
        #[derive(Message)]
        struct Origin {
            #[prost(bool, tag = "7")]
            imported: bool,
        }
        Origin::decode(encoded).is_ok_and(|origin| origin.imported)
    }
}
