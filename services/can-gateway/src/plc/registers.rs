//! The site's answers as read-only Modbus registers.

use std::net::SocketAddr;

use api::v1::Quality;
use domain::{Micros, site::Problems, time::SECOND};
use serde::Deserialize;

use super::codec::{Endian, Kind, Layout};
use crate::{answers::Answer, config::micros};

const MAP_VERSION: u16 = 1;
const POINTS: usize = 100;
const BEDS: usize = 200;
const BLOCK: usize = 10;
const END: usize = 300;
const UNKNOWN: u16 = u16::MAX;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RegistersConfig {
    pub listen: SocketAddr,
    /// Listed here, so that no change at the centre can move a register.
    #[serde(default)]
    points: Vec<String>,
    #[serde(default)]
    beds: Vec<String>,
    #[serde(default = "default_bad_value")]
    bad_value: f32,
    #[serde(default = "default_stale_seconds")]
    stale_seconds: f64,
    #[serde(default)]
    byte_order: Endian,
    #[serde(default)]
    word_order: Endian,
}

fn default_bad_value() -> f32 {
    -9999.0
}

fn default_stale_seconds() -> f64 {
    300.0
}

/// A value with its interval, as a point and a bed each have.
struct Block {
    values: [Option<f64>; 3],
    quality: Quality,
    flag: bool,
    age: Micros,
    stale: bool,
}

impl RegistersConfig {
    pub fn check(&self, problems: &mut Problems) {
        problems
            .require(self.points.len().max(self.beds.len()) <= 10, "[registers] takes ten points and ten beds at most");
        problems.require(!self.bad_value.is_infinite(), "bad_value must fit a 32-bit float");
        problems.positive("stale_seconds", self.stale_seconds);
    }

    /// The listed points and beds that are not among `known`.
    pub fn strangers<'a>(&'a self, known: &'a api::v1::Site) -> impl Iterator<Item = &'a String> {
        let points = self.points.iter().filter(|id| !known.point_ids.contains(id));
        points.chain(self.beds.iter().filter(|id| !known.bed_ids.contains(id)))
    }

    /// Every register. Each value is the newest that any centre has given.
    pub fn map(&self, answers: &[&Answer], faults: usize, uptime: Micros, now: Micros) -> [u16; END] {
        let limit = micros(self.stale_seconds);
        let silence = answers.iter().map(|answer| uptime - answer.asked_at).min();
        let mut map = [0; END];
        self.put(&mut map, [MAP_VERSION, (uptime / SECOND) as u16, seconds(silence), faults as u16]);
        for (id, place) in self.points.iter().zip(map[POINTS..].chunks_mut(BLOCK)) {
            let readings = answers.iter().flat_map(|answer| &answer.status.readings).filter(|it| it.point_id == *id);
            let blocks = readings.map(|it| {
                let age = now - api::micros(it.time);
                let (values, stale) = ([it.value, it.low, it.high], age.abs() > limit);
                Block { values, quality: it.quality(), flag: it.at_least, age, stale }
            });
            self.put_newest(place, blocks);
        }
        for (id, place) in self.beds.iter().zip(map[BEDS..].chunks_mut(BLOCK)) {
            let blocks = answers.iter().filter_map(|answer| {
                let it = answer.status.filters.iter().find(|it| it.bed_id == *id)?;
                // A verdict is renewed seldom, so it is as fresh as the readings behind it and the answer itself.
                let stale = answer.status.stale_ids.contains(id) || uptime - answer.asked_at > limit;
                let values = [it.remaining_hours, it.remaining_low, it.remaining_high].map(Some);
                Some(Block { values, quality: it.quality(), flag: it.replace, age: now - api::micros(it.time), stale })
            });
            self.put_newest(place, blocks);
        }
        map
    }

    fn put_newest(&self, place: &mut [u16], blocks: impl Iterator<Item = Block>) {
        let newest = blocks.min_by_key(|block| (block.stale, block.age));
        // Zero is bad, so that a PLC which has read nothing yet trusts nothing.
        let (quality, values, flag) = match &newest {
            Some(Block { stale: false, quality: Quality::Good, values, flag, .. }) => (2, *values, u16::from(*flag)),
            Some(Block { stale: false, quality: Quality::Uncertain, values, flag, .. }) => {
                (1, *values, u16::from(*flag))
            }
            _ => (0, [None; 3], UNKNOWN),
        };
        for (value, place) in values.into_iter().zip(place.chunks_mut(2)) {
            let value = value.filter(|value| (*value as f32).is_finite()).unwrap_or(self.bad_value.into());
            place.copy_from_slice(&Kind::F32.encode(value, self.layout()).expect("it fits a 32-bit float"));
        }
        self.put(&mut place[6..], [quality, seconds(newest.map(|block| block.age)), flag, 0]);
    }

    fn put(&self, place: &mut [u16], numbers: [u16; 4]) {
        place[..4]
            .copy_from_slice(&numbers.map(|it| if self.byte_order == Endian::Little { it.swap_bytes() } else { it }));
    }

    fn layout(&self) -> Layout {
        Layout { bytes: self.byte_order, words: self.word_order }
    }
}

fn seconds(age: Option<Micros>) -> u16 {
    age.map_or(UNKNOWN, |age| (age / SECOND).clamp(0, UNKNOWN.into()) as u16)
}

#[cfg(test)]
mod tests {
    use api::v1::{FilterStatus, Reading, SiteStatus};

    use super::*;

    fn answer(second: i64, value: f64) -> Answer {
        let (time, quality) = (api::timestamp(second * SECOND), Quality::Good.into());
        let reading = Reading { point_id: "stack".into(), time, value: Some(value), quality, ..Reading::default() };
        let filter = FilterStatus { bed_id: "bed".into(), time, replace: true, quality, ..FilterStatus::default() };
        let status = SiteStatus { readings: vec![reading], filters: vec![filter], ..SiteStatus::default() };
        Answer { status, asked_at: second * SECOND }
    }

    #[test]
    fn the_newest_answer_is_served_until_it_is_stale_and_then_the_bad_value() {
        let config: RegistersConfig =
            toml::from_str("listen = '127.0.0.1:0'\npoints = ['other', 'stack']\nbeds = ['bed']").unwrap();
        let at = |second| config.map(&[&answer(10, 1.0), &answer(20, 2.5)], 0, second * SECOND, second * SECOND);
        let bad = |age| [0xC61C, 0x3C00, 0xC61C, 0x3C00, 0xC61C, 0x3C00, 0, age, UNKNOWN, 0];
        assert_eq!(at(25)[..4], [1, 25, 5, 0]);
        assert_eq!(at(25)[100..110], bad(UNKNOWN));
        assert_eq!(at(25)[110..120], [0x4020, 0, 0xC61C, 0x3C00, 0xC61C, 0x3C00, 2, 5, 0, 0]);
        assert_eq!(at(25)[200..210], [0, 0, 0, 0, 0, 0, 2, 5, 1, 0]);
        assert_eq!([&at(321)[110..120], &at(321)[200..210]], [bad(301); 2]);
    }
}
