//! Charts as SVG, and the page that reports are printed on.
//!
//! A chart fills the width that it is given while its text keeps its size, and needs no script: only [`STYLE`].
//! Values that are NaN leave a gap. All text is escaped.

mod axis;
mod bars;
mod format;
mod heat_map;
mod mark;
mod page;
mod plot;

pub use bars::Bars;
pub use format::number;
pub use heat_map::HeatMap;
pub use maud::{Markup, Render, html};
pub use page::{Page, figures, table};
pub use plot::Chart;

/// The style sheet of every chart. A [`Page`] includes it.
pub const STYLE: &str = include_str!("chart.css");

/// A mark's colour, by what it means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tone {
    /// What the chart is about.
    Main,
    /// What it is compared with.
    Ink,
    Second,
    Muted,
    Warning,
    Alarm,
}

impl Tone {
    fn class(self) -> &'static str {
        match self {
            Self::Main => "tone-main",
            Self::Ink => "tone-ink",
            Self::Second => "tone-second",
            Self::Muted => "tone-muted",
            Self::Warning => "tone-warning",
            Self::Alarm => "tone-alarm",
        }
    }
}

/// A value on the x axis: a number, or a moment as `domain::Micros`.
pub trait X: Copy {
    fn position(self) -> f64;
}

impl X for f64 {
    fn position(self) -> f64 {
        self
    }
}

impl X for domain::Micros {
    fn position(self) -> f64 {
        self as f64
    }
}
