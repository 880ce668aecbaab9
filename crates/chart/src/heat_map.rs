//! A quantity over two others, as shades.

use maud::html;

use crate::{
    Chart,
    axis::{Axis, extent},
    number,
};

const SHADES: f64 = 10.0;

/// Values on an even grid that includes both ends of each axis.
pub struct HeatMap<'a> {
    /// What the shades show, with its unit.
    pub name: &'a str,
    pub x: (f64, f64),
    pub y: (f64, f64),
    /// The number of x values.
    pub width: usize,
    /// A row for each y, from the lowest.
    pub values: &'a [f64],
    /// Cells to grey out, in the same order, and their name in the legend. May be empty.
    pub excluded: (&'a str, &'a [bool]),
}

impl Chart {
    /// Fills the chart with `map`, behind its marks.
    pub fn heat_map(self, map: &HeatMap) -> Self {
        let (width, height) = (map.width.max(1), map.values.len() / map.width.max(1));
        let edges = |count: usize| Axis::linear(extent([0.0, count as f64 - 1.0].into_iter()), false);
        let (across, up) = (edges(width), edges(height));
        let (low, high) = extent(map.values.iter().copied());
        let (excluded_name, excluded) = map.excluded;
        let mut shades = vec![String::new(); SHADES as usize + 1];
        for (index, value) in map.values.iter().enumerate().filter(|(_, value)| value.is_finite()) {
            let (column, row) = ((index % width) as f64, (index / width) as f64);
            let (left, right) = (across.place(column - 0.5), across.place(column + 0.5));
            let (foot, top) = (up.place_from_top(row - 0.5), up.place_from_top(row + 0.5));
            let shade = (SHADES * (value - low) / (high - low)).min(SHADES - 1.0);
            let shade = if excluded.get(index) == Some(&true) { SHADES } else { shade };
            shades[shade as usize] += &format!("M{left:.1} {foot:.1}V{top:.1}H{right:.1}V{foot:.1}Z");
        }
        let mut chart = self.x_range(map.x.0, map.x.1).y_range(map.y.0, map.y.1);
        chart.backdrop = Some(html! {
            @for (shade, cells) in shades.iter().enumerate() { path class={ "shade shade-" (shade) } d=(cells) {} }
        });
        chart.key = Some(html! {
            span { (map.name) " " (number(low)) i.ramp {} (number(high)) }
            @if excluded.contains(&true) { span { i.excluded {} (excluded_name) } }
        });
        chart
    }
}
