//! The training report: one HTML page.

use chart::{Chart, HeatMap, Page, Tone, figures, number, table};
use domain::site::{Outcome, Plant};

use crate::{Axis, Comparison, Score, Trained};

const MAP_SIZE: usize = 33;
const MOST_POINTS: usize = 800;

impl Trained {
    /// `source` names the records.
    pub fn report(&self, plant: &Plant, comparisons: &[Comparison], source: &str) -> String {
        let card = self.model.card();
        let mut page = Page::new("Plant model", source);
        for plan in self.trial_plans(plant) {
            page = page.notice(&plan.to_string());
        }
        let held_out = if card.blocked { "blocks of time" } else { "random folds" };
        page = page.block(figures([
            ("Records used", card.records.to_string()),
            ("Records left out", card.left_out.to_string()),
            ("Networks", format!("{} of {} units", self.model.members(), card.shape.hidden)),
            ("Held out in", held_out.to_owned()),
        ]));

        let cell = |score: Score| format!("{} ({:.3})", number(score.rmse), score.r2);
        let errors = comparisons.iter().map(|row| {
            [row.outcome.clone(), cell(row.ensemble), cell(row.ridge), cell(row.neighbours), cell(row.forest)]
        });
        let ranges = (card.input_names().iter().zip(&card.support.ranges).enumerate()).map(|(input, (name, seen))| {
            let supported = self.model.bounds(input);
            [name.clone(), number(seen.0), number(seen.1), number(supported.0), number(supported.1)]
        });
        page = page
            .heading("Error on held-out records")
            .text("RMSE, with R² in brackets. Every method is scored on the same records and folds.")
            .block(table(&["Outcome", "This model", "Ridge", "5 nearest neighbours", "Random forest"], errors))
            .heading("What the records support")
            .text("Advice stays within these ranges and near some record. Ambients beyond them go to the operator.")
            .block(table(&["Input", "Lowest seen", "Highest seen", "Supported from", "Supported to"], ranges));

        let maps = self.maps(plant);
        for (output, (outcome, map)) in plant.outcomes.iter().zip(maps).enumerate() {
            let pairs = self.records.column(plant.inputs() + output).zip(self.held_out[output].iter().copied());
            let scatter = Chart::new("Predicted against actual, held out")
                .x_label(&format!("actual {}", outcome.label()))
                .y_label("predicted")
                .diagonal("")
                .points("", Tone::Main, pairs.step_by(self.records.len().div_ceil(MOST_POINTS)));
            page = page.heading(&outcome.name).side_by_side(scatter, map);
        }
        page.footer("Each response is shown with the other inputs at their medians.").into_string()
    }

    /// For each outcome, its response to the first two inputs that varied, or to the only one.
    fn maps(&self, plant: &Plant) -> Vec<Chart> {
        let card = self.model.card();
        let usual: Vec<f64> = (0..plant.inputs()).map(|input| self.records.median(input)).collect();
        let mut axes: Vec<Axis> = (card.support.ranges.iter().enumerate())
            .map(|(input, &range)| Axis { input, range })
            .filter(|axis| card.support.varied.get(axis.input).copied().unwrap_or(axis.range.0 < axis.range.1))
            .collect();
        if axes.is_empty() {
            axes.push(Axis { input: 0, range: self.model.bounds(0) });
        }
        let (x, y) = (axes[0], *axes.get(1).unwrap_or(&axes[0]));
        let map = self.model.response_map(&usual, x, y, MAP_SIZE);
        let draw = |(output, outcome): (usize, &Outcome)| {
            let values: Vec<f64> = map.mean.iter().map(|cell| cell[output]).collect();
            let chart = Chart::new("Response").x_label(&card.names[x.input]);
            if x.input == y.input {
                let place = |step: usize| x.range.0 + (x.range.1 - x.range.0) * step as f64 / (MAP_SIZE - 1) as f64;
                return chart.y_label(&outcome.label()).line(
                    "",
                    Tone::Main,
                    (0..MAP_SIZE).map(|i| (place(i), values[i])),
                );
            }
            let excluded: Vec<bool> = values
                .iter()
                .zip(&map.supported)
                .map(|(value, supported)| !(*supported && outcome.allows(*value)))
                .collect();
            chart.y_label(&card.names[y.input]).heat_map(&HeatMap {
                name: &outcome.label(),
                x: x.range,
                y: y.range,
                width: MAP_SIZE,
                values: &values,
                excluded: ("past its limit, or without data", &excluded),
            })
        };
        plant.outcomes.iter().enumerate().map(draw).collect()
    }
}
