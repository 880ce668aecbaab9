//! What is drawn inside a chart, thinned to what a screen can show.

use std::{collections::HashSet, fmt::Write};

use crate::{
    Tone,
    axis::{Axis, SIZE},
};

/// A value or a range of values at `x`.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub x: f64,
    pub low: f64,
    pub high: f64,
}

impl Sample {
    fn is_present(&self) -> bool {
        self.x.is_finite() && self.low.is_finite() && self.high.is_finite()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Line,
    Dashes,
    Band,
    Points,
    /// One large point.
    Marker,
    /// Bars from zero, this wide.
    Columns(f64),
    /// A level across the chart.
    Threshold,
    /// A moment across the chart.
    Rule,
    /// The line on which y equals x.
    Diagonal,
}

impl Shape {
    pub fn class(self) -> &'static str {
        match self {
            Self::Line => "line",
            Self::Band => "band",
            Self::Points => "points",
            Self::Marker => "marker",
            Self::Columns(_) => "columns",
            Self::Dashes | Self::Threshold | Self::Rule | Self::Diagonal => "dashes",
        }
    }
}

pub struct Mark {
    pub name: String,
    pub tone: Tone,
    pub shape: Shape,
    pub samples: Vec<Sample>,
}

impl Mark {
    /// The SVG path. Lines and bands break where samples are more than `gap` apart.
    pub fn path(&self, x: &Axis, y: &Axis, gap: f64) -> String {
        let mut path = String::new();
        let mut draw = |command: &str, across: f64, down: f64| {
            write!(path, "{command}{across:.1} {down:.1}").expect("a string takes any write");
        };
        let present = || self.samples.iter().filter(|sample| sample.is_present());
        match self.shape {
            Shape::Line | Shape::Dashes | Shape::Band => {
                let joined = |a: &Sample, b: &Sample| a.is_present() && b.is_present() && b.x - a.x <= gap;
                for run in self.samples.chunk_by(joined).filter(|run| run[0].is_present()) {
                    let outline = outline(run, x, self.shape == Shape::Band);
                    draw("M", x.place(outline[0].0), y.place_from_top(outline[0].1));
                    // The first point again, so that a lone one shows as a dot.
                    outline.iter().for_each(|&(at, value)| draw("L", x.place(at), y.place_from_top(value)));
                }
            }
            Shape::Points | Shape::Marker => {
                let mut taken = HashSet::new();
                for (across, down) in present().map(|sample| (x.place(sample.x), y.place_from_top(sample.low))) {
                    let inside = [across, down].iter().all(|place| (-1.0..=SIZE + 1.0).contains(place));
                    if inside && taken.insert(((across / 4.0) as i32, (down / 6.0) as i32)) {
                        draw("M", across, down);
                        draw("l", 0.0, 0.0);
                    }
                }
            }
            Shape::Columns(width) => {
                for sample in present() {
                    let (left, right) = (x.place(sample.x + 0.1 * width), x.place(sample.x + 0.9 * width));
                    let (foot, top) = (y.place_from_top(0.0), y.place_from_top(sample.high));
                    draw("M", left, foot);
                    [(left, top), (right, top), (right, foot)].into_iter().for_each(|(a, b)| draw("L", a, b));
                }
            }
            Shape::Threshold | Shape::Rule | Shape::Diagonal => {
                let Sample { x: at, low: level, .. } = self.samples[0];
                let ends = match self.shape {
                    Shape::Threshold => [0.0, SIZE].map(|across| (across, y.place_from_top(level))),
                    Shape::Rule => [0.0, SIZE].map(|down| (x.place(at), down)),
                    _ => [x.low, x.high].map(|value| (x.place(value), y.place_from_top(value))),
                };
                if !(ends[0].0 + ends[0].1).is_nan() {
                    draw("M", ends[0].0, ends[0].1);
                    draw("L", ends[1].0, ends[1].1);
                }
            }
        }
        path
    }
}

/// The points of a line, or once round a band. Where samples share a column of the chart, its extremes stand for them.
fn outline(run: &[Sample], x: &Axis, band: bool) -> Vec<(f64, f64)> {
    let (mut forth, mut back) = (Vec::new(), Vec::new());
    for column in run.chunk_by(|a, b| x.place(a.x).floor() == x.place(b.x).floor()) {
        let lowest = column.iter().fold(column[0], |best, &next| if next.low < best.low { next } else { best });
        let highest = column.iter().fold(column[0], |best, &next| if next.high > best.high { next } else { best });
        let (low, high) = ((lowest.x, lowest.low), (highest.x, highest.high));
        if band {
            forth.push(high);
            back.push(low);
        } else {
            forth.extend(if low.0 < high.0 { [low, high] } else { [high, low] });
        }
    }
    forth.dedup();
    forth.extend(back.into_iter().rev());
    forth
}
