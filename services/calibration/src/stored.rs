//! The stage's state as it is stored: what 0.1.0 reads, and then the rest.

use std::{borrow::Cow, collections::BTreeMap, ops::Range};

use domain::Micros;
use pipeline::BySubject;
use readings::{Calibrator, Engine, Operation, Watch};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{
    point::{Course, PointState},
    published::Published,
};

#[derive(Default)]
pub struct Points(pub BySubject<PointState>);

#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    released: BTreeMap<Cow<'a, str>, Released<'a>>,
    /// One for each of `released`, in its order.
    added: Option<Vec<Added<'a>>>,
}

#[derive(Serialize, Deserialize)]
struct Released<'a> {
    calibrator: Cow<'a, Option<Calibrator>>,
    /// This and the next are in the events, and are written empty.
    logbook: Vec<(Micros, LoggedUpkeep)>,
    maintenance: Range<Micros>,
    operation: Cow<'a, Operation>,
    published: Cow<'a, Published>,
}

#[derive(Serialize, Deserialize)]
enum LoggedUpkeep {
    Replaced(String),
    Checked(f64, BTreeMap<String, f64>),
}

#[derive(Default, Serialize, Deserialize)]
struct Added<'a> {
    watch: Cow<'a, Watch>,
    course: Cow<'a, Course>,
}

impl Serialize for Points {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut released = BTreeMap::new();
        let mut added = Vec::new();
        for (point_id, point) in &self.0 {
            let Engine { calibrator, operation, watch } = &point.engine;
            let part = Released {
                calibrator: Cow::Borrowed(calibrator),
                logbook: Vec::new(),
                maintenance: 0..0,
                operation: Cow::Borrowed(operation),
                published: Cow::Borrowed(&point.published),
            };
            released.insert(Cow::from(point_id), part);
            added.push(Added { watch: Cow::Borrowed(watch), course: Cow::Borrowed(&point.course) });
        }
        Stored { released, added: Some(added) }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Points {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = Stored::deserialize(deserializer)?;
        let mut added = stored.added.into_iter().flatten();
        let mut points = BySubject::new();
        for (point_id, released) in stored.released {
            let Added { watch, course } = added.next().unwrap_or_default();
            let engine = Engine {
                calibrator: released.calibrator.into_owned(),
                operation: released.operation.into_owned(),
                watch: watch.into_owned(),
            };
            let published = released.published.into_owned();
            let point = PointState { engine, published, course: course.into_owned(), ..PointState::default() };
            points.insert(point_id.into_owned(), Box::new(point));
        }
        Ok(Self(points))
    }
}
