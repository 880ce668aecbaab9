use std::{collections::HashSet, ops::Range};

use serde::{Deserialize, Serialize};

use crate::Error;

pub(crate) const MAX_SENSORS: usize = 64;
pub(crate) const MAX_ARRAYS: usize = 8;
pub(crate) const MAX_AMBIENTS: usize = 16;

/// Sensors of one type, at several positions in the same air.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Array {
    pub name: String,
    pub channels: Vec<String>,
}

/// A model's inputs. A scan's values come in the order of [`Layout::channels`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub arrays: Vec<Array>,
    /// Temperature, humidity and whatever else sways the sensors.
    pub ambients: Vec<String>,
}

impl Layout {
    pub fn sensors(&self) -> impl Iterator<Item = &str> {
        self.arrays.iter().flat_map(|array| &array.channels).map(String::as_str)
    }

    /// Every array's sensors, then the ambients.
    pub fn channels(&self) -> impl Iterator<Item = &str> {
        self.sensors().chain(self.ambients.iter().map(String::as_str))
    }

    pub fn width(&self) -> usize {
        self.sensor_count() + self.ambients.len()
    }

    pub(crate) fn sensor_count(&self) -> usize {
        self.arrays.iter().map(|array| array.channels.len()).sum()
    }

    /// Where each array's values lie in a scan.
    pub(crate) fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        self.arrays.iter().scan(0, |end, array| {
            *end += array.channels.len();
            Some(*end - array.channels.len()..*end)
        })
    }

    pub fn check(&self) -> Result<(), Error> {
        let refuse = |problem| Err(Error::Layout(problem));
        if !(1..=MAX_ARRAYS).contains(&self.arrays.len()) {
            return refuse(format!("a model takes 1 to {MAX_ARRAYS} arrays, not {}", self.arrays.len()));
        }
        if self.ambients.len() > MAX_AMBIENTS {
            return refuse(format!("a model takes up to {MAX_AMBIENTS} ambients, not {}", self.ambients.len()));
        }
        let mut names = HashSet::new();
        for Array { name, channels } in &self.arrays {
            if !(1..=MAX_SENSORS).contains(&channels.len()) {
                return refuse(format!("an array has 1 to {MAX_SENSORS} sensors; {name:?} has {}", channels.len()));
            }
            if !names.insert(name) {
                return refuse(format!("two arrays are called {name:?}"));
            }
        }
        let mut seen = HashSet::new();
        match self.channels().find(|channel| !seen.insert(*channel)) {
            Some(channel) => refuse(format!("{channel:?} is named twice")),
            None => Ok(()),
        }
    }
}
