//! What the journal holds.

use api::{Message, micros, v1};
use domain::Micros;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    /// All that comes in: scans, gaps, gateway status, plant state and events.
    Scans,
    /// What calibration makes.
    Readings,
    /// What filter-lifecycle makes.
    Verdicts,
    /// What the optimizer makes.
    Advice,
}

impl Topic {
    pub const ALL: [Self; 4] = [Self::Scans, Self::Readings, Self::Verdicts, Self::Advice];

    pub fn name(self) -> &'static str {
        ["scans", "readings", "verdicts", "advice"][self as usize]
    }
}

/// A message that the journal can hold.
pub trait Payload: Message + Default {
    const KIND: Kind;
    /// Where it is made. A condition can be made on any topic.
    const TOPIC: Topic;

    fn subject(&self) -> &str;

    /// The first and last moment that it is about.
    fn span(&self) -> (Micros, Micros);
}

/// Each line: the message, its number in stored data, its topic, its subject and its times.
macro_rules! records {
    ($($name:ident = $number:literal, $topic:ident, $subject:ident, |$record:ident| $times:expr;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind { $($name = $number),+ }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$name),+];

            /// As in a chunk's `kinds` column.
            pub(crate) fn bits(kinds: &[Self]) -> i64 {
                kinds.iter().fold(0, |bits, kind| bits | 1 << *kind as u32)
            }
        }

        #[derive(Clone, Debug, PartialEq)]
        #[allow(clippy::large_enum_variant)]
        pub enum Record { $($name(v1::$name)),+ }

        impl Record {
            pub(crate) fn decode(kind: u32, payload: &[u8]) -> anyhow::Result<Self> {
                match kind {
                    $($number => Ok(Self::$name(Message::decode(payload)?)),)+
                    _ => anyhow::bail!("a record of kind {kind} comes from a later release"),
                }
            }
        }

        $(impl Payload for v1::$name {
            const KIND: Kind = Kind::$name;
            const TOPIC: Topic = Topic::$topic;

            fn subject(&self) -> &str {
                &self.$subject
            }

            fn span(&self) -> (Micros, Micros) {
                let $record = self;
                let times = $times.into_iter().map(micros);
                times.fold((Micros::MAX, Micros::MIN), |(first, last), time| (first.min(time), last.max(time)))
            }
        })+
    };
}

records! {
    ScanRun = 1, Scans, gateway_id, |run| run.scans.iter().map(|scan| scan.time);
    Gap = 2, Scans, gateway_id, |gap| [gap.arrival_time];
    GatewayStatus = 3, Scans, gateway_id, |status| [status.arrival_time];
    PlantState = 4, Scans, plant_id, |state| [state.time];
    Event = 5, Scans, subject_id, |event| [event.recorded_time];
    Condition = 6, Scans, subject_id, |condition| [condition.time];
    Reading = 7, Readings, point_id, |reading| [reading.time];
    PointHealth = 8, Readings, point_id, |health| [health.time];
    FilterStatus = 9, Verdicts, bed_id, |status| [status.time];
    Advice = 10, Advice, plant_id, |advice| [advice.time];
    Restatement = 11, Readings, point_id, |span| [span.start_time, api::timestamp(micros(span.end_time) - 1)];
    ImportedSpan = 12, Scans, gateway_id, |span| [span.first_time, span.last_time];
    RestatementStatus = 13, Readings, point_id, |status| [status.time];
}
