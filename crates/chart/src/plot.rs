//! A chart with two axes: series against time, a scatter, or columns.

use jiff::tz::TimeZone;
use maud::{Markup, Render, html};

use crate::{
    Tone, X,
    axis::{Axis, extent, percent},
    mark::{Mark, Sample, Shape},
};

/// Marks are drawn in the order added. Those with a name are in the legend.
#[derive(Default)]
pub struct Chart {
    title: String,
    x_label: String,
    y_label: String,
    zone: Option<TimeZone>,
    x_range: Option<(f64, f64)>,
    y_range: Option<(f64, f64)>,
    from_zero: bool,
    gap: Option<f64>,
    height: u32,
    marks: Vec<Mark>,
    pub(crate) backdrop: Option<Markup>,
    pub(crate) key: Option<Markup>,
}

impl Chart {
    pub fn new(title: &str) -> Self {
        Self { title: title.to_owned(), height: 220, ..Self::default() }
    }

    /// The x values are moments, labelled in this zone.
    pub fn time_axis(self, zone: TimeZone) -> Self {
        Self { zone: Some(zone), ..self }
    }

    pub fn x_label(self, label: &str) -> Self {
        Self { x_label: label.to_owned(), ..self }
    }

    pub fn y_label(self, label: &str) -> Self {
        Self { y_label: label.to_owned(), ..self }
    }

    pub fn x_range<T: X>(self, low: T, high: T) -> Self {
        Self { x_range: Some(extent([low, high].into_iter().map(X::position))), ..self }
    }

    pub fn y_range(self, low: f64, high: f64) -> Self {
        Self { y_range: Some(extent([low, high].into_iter())), ..self }
    }

    pub fn with_zero(self) -> Self {
        Self { from_zero: true, ..self }
    }

    /// Lines and bands break between samples that are further apart than this.
    pub fn break_after(self, gap: impl X) -> Self {
        Self { gap: Some(gap.position()), ..self }
    }

    /// The plot's height in pixels.
    pub fn height(self, height: u32) -> Self {
        Self { height, ..self }
    }

    pub fn line(self, name: &str, tone: Tone, points: impl IntoIterator<Item = (impl X, f64)>) -> Self {
        self.values(name, tone, Shape::Line, points)
    }

    pub fn dashes(self, name: &str, tone: Tone, points: impl IntoIterator<Item = (impl X, f64)>) -> Self {
        self.values(name, tone, Shape::Dashes, points)
    }

    pub fn points(self, name: &str, tone: Tone, points: impl IntoIterator<Item = (impl X, f64)>) -> Self {
        self.values(name, tone, Shape::Points, points)
    }

    pub fn marker(self, name: &str, tone: Tone, x: impl X, y: f64) -> Self {
        self.values(name, tone, Shape::Marker, [(x, y)])
    }

    /// Bars that each start at their x.
    pub fn columns<T: X>(self, name: &str, tone: Tone, width: T, points: impl IntoIterator<Item = (T, f64)>) -> Self {
        self.with_zero().values(name, tone, Shape::Columns(width.position()), points)
    }

    /// The area between each x's low and high value.
    pub fn band(self, name: &str, tone: Tone, ranges: impl IntoIterator<Item = (impl X, f64, f64)>) -> Self {
        self.mark(name, tone, Shape::Band, ranges)
    }

    /// A level, such as a limit.
    pub fn threshold(self, name: &str, tone: Tone, y: f64) -> Self {
        self.values(name, tone, Shape::Threshold, [(f64::NAN, y)])
    }

    /// A vertical line, such as a date.
    pub fn rule(self, name: &str, tone: Tone, x: impl X) -> Self {
        self.values(name, tone, Shape::Rule, [(x, f64::NAN)])
    }

    /// The line on which a scatter's y equals its x.
    pub fn diagonal(self, name: &str) -> Self {
        self.values(name, Tone::Ink, Shape::Diagonal, [(f64::NAN, f64::NAN)])
    }

    fn values(self, name: &str, tone: Tone, shape: Shape, points: impl IntoIterator<Item = (impl X, f64)>) -> Self {
        self.mark(name, tone, shape, points.into_iter().map(|(x, y)| (x, y, y)))
    }

    fn mark(
        mut self,
        name: &str,
        tone: Tone,
        shape: Shape,
        ranges: impl IntoIterator<Item = (impl X, f64, f64)>,
    ) -> Self {
        let samples = ranges.into_iter().map(|(x, low, high)| Sample { x: x.position(), low, high }).collect();
        self.marks.push(Mark { name: name.to_owned(), tone, shape, samples });
        self
    }

    fn axes(&self) -> (Axis, Axis) {
        let across = self.marks.iter().flat_map(|mark| {
            let width = if let Shape::Columns(width) = mark.shape { width } else { 0.0 };
            mark.samples.iter().flat_map(move |sample| [sample.x, sample.x + width])
        });
        let x_range = self.x_range.unwrap_or_else(|| extent(across));
        let up = self.marks.iter().flat_map(|mark| &mark.samples).flat_map(|sample| [sample.low, sample.high]);
        let y_range = self.y_range.unwrap_or_else(|| extent(up.chain(self.from_zero.then_some(0.0))));
        let x = match &self.zone {
            Some(zone) => Axis::time(x_range, zone),
            None => Axis::linear(x_range, self.x_range.is_none()),
        };
        (x, Axis::linear(y_range, self.y_range.is_none()))
    }
}

impl Render for Chart {
    fn render(&self) -> Markup {
        let (x, y) = self.axes();
        let paths: Vec<_> =
            self.marks.iter().map(|mark| (mark, mark.path(&x, &y, self.gap.unwrap_or(f64::MAX)))).collect();
        let drawn = || paths.iter().filter(|(_, path)| !path.is_empty());
        let layer = |markers: bool| {
            html! {
                @for (mark, path) in drawn().filter(|(mark, _)| (mark.shape == Shape::Marker) == markers) {
                    path class={ (mark.shape.class()) " " (mark.tone.class()) } d=(path) {}
                }
            }
        };
        let empty = self.backdrop.is_none() && drawn().all(|(mark, _)| mark.shape.class() == "dashes");
        html! {
            figure.chart {
                figcaption {
                    @if !self.title.is_empty() { b { (self.title) } }
                    span.unit { (self.y_label) }
                    span.legend {
                        (self.key.clone().unwrap_or_default())
                        @for (mark, _) in drawn().filter(|(mark, _)| !mark.name.is_empty()) {
                            span { i class={ (mark.shape.class()) " " (mark.tone.class()) } {} (mark.name) }
                        }
                    }
                }
                div.plot {
                    svg width="100%" height=(self.height) role="img" aria-label={ (self.title) " " (self.y_label) } {
                        @for (value, label) in &y.ticks {
                            @let at = percent(y.place_from_top(*value));
                            line.grid x1="0" x2="100%" y1=(at) y2=(at) {}
                            text.y x="-8" y=(at) dy="4" { (label) }
                        }
                        g.many[x.ticks.len() > 5] {
                            @for (value, label) in &x.ticks { text.x x=(percent(x.place(*value))) y="100%" dy="18" { (label) } }
                        }
                        svg.marks viewBox="0 0 1000 1000" preserveAspectRatio="none" {
                            (self.backdrop.clone().unwrap_or_default())
                            (layer(false))
                        }
                        // A marker on the edge shows whole.
                        svg.markers viewBox="0 0 1000 1000" preserveAspectRatio="none" { (layer(true)) }
                        @if empty { text.x x="50%" y="45%" { "No values" } }
                    }
                }
                @if !self.x_label.is_empty() { div.x-label { (self.x_label) } }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn svg(chart: Chart) -> String {
        chart.render().into_string()
    }

    #[test]
    fn a_missing_value_leaves_a_gap() {
        let points = [(0.0, 0.0), (1.0, 5.0), (2.0, f64::NAN), (5.0, 10.0)];
        let drawn = svg(Chart::new("").line("", Tone::Main, points));
        assert!(drawn.contains("d=\"M0.0 1000.0L0.0 1000.0L200.0 500.0M1000.0 0.0L1000.0 0.0\""), "{drawn}");
    }

    #[test]
    fn a_long_series_is_thinned_and_keeps_its_peak() {
        let points = (0..200_000).map(|x| (f64::from(x), if x == 123_457 { 10.0 } else { f64::from(x % 3) }));
        let drawn = svg(Chart::new("").line("", Tone::Main, points));
        assert!(drawn.len() < 40_000 && drawn.contains("L617.3 0.0"));
    }

    #[test]
    fn odd_input_draws_and_names_stay_text() {
        for y in [f64::NAN, f64::INFINITY, 0.0, 7.0, 1e308] {
            let chart = Chart::new("<script>").time_axis(TimeZone::UTC).line("<script>", Tone::Main, [(i64::MAX, y)]);
            let drawn = svg(chart.threshold("limit", Tone::Alarm, y));
            assert!(!drawn.contains("NaN") && !drawn.contains("<script>"), "{drawn}");
        }
    }
}
