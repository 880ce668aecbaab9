//! Named amounts, side by side.

use maud::{Markup, Render, html};

use crate::{
    Tone,
    axis::{SIZE, percent},
    number,
};

/// Horizontal bars from zero, each with its name and figure.
pub struct Bars {
    title: String,
    unit: String,
    bars: Vec<(String, Tone, f64)>,
}

impl Bars {
    pub fn new(title: &str, unit: &str) -> Self {
        Self { title: title.to_owned(), unit: unit.to_owned(), bars: Vec::new() }
    }

    pub fn bar(mut self, name: &str, tone: Tone, value: f64) -> Self {
        self.bars.push((name.to_owned(), tone, value));
        self
    }
}

impl Render for Bars {
    fn render(&self) -> Markup {
        let longest = self.bars.iter().map(|bar| bar.2).filter(|value| value.is_finite()).fold(0.0, f64::max);
        html! {
            figure.chart {
                figcaption { b { (self.title) } span.unit { (self.unit) } }
                div.bars {
                    @for (name, tone, value) in &self.bars {
                        @let share = if *value > 0.0 && *value <= longest { value / longest } else { 0.0 };
                        span { (name) }
                        svg width="100%" height="14" aria-hidden="true" {
                            rect class={ "columns " (tone.class()) } width=(percent(SIZE * share)) height="14" rx="2" {}
                        }
                        span.figure { (number(*value)) }
                    }
                }
            }
        }
    }
}
