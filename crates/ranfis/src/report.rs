//! The training report: one HTML page that needs nothing else.

use chart::{Chart, Page, Tone, number};
use domain::time::{hours, timestamp};
use jiff::tz::TimeZone;

use crate::{Comparison, Model, Scores, Trial, compare::TRAINING_SHARE};

fn score_row(name: &str, trial: &Trial) -> Vec<String> {
    let Some(Scores { rmse, mape, r2, slope, intercept, relative_accuracy, .. }) = trial.scores() else {
        return vec![name.to_owned(), "no values".to_owned()];
    };
    let [mape, r2, relative_accuracy] = [mape, r2, relative_accuracy].map(|figure| figure.unwrap_or(f64::NAN));
    let figures = [rmse, mape, r2, slope, intercept, relative_accuracy, 100.0 * trial.coverage()];
    [name.to_owned()].into_iter().chain(figures.map(number)).collect()
}

fn scores_table(comparison: &Comparison) -> chart::Markup {
    let headers = ["Method", "RMSE", "MAPE %", "R²", "Slope", "Intercept", "Relative accuracy %", "In interval %"];
    let trained = comparison.yardsticks.iter().filter_map(|(name, trial)| Some(score_row(name, trial.as_ref().ok()?)));
    chart::table(&headers, [score_row("auto", &comparison.auto)].into_iter().chain(trained))
}

/// `reference` names the reference's column, which is all that a file says of its unit.
pub fn report(model: &Model, comparison: &Comparison, reference: &str, zone: TimeZone) -> String {
    let (conditions, pairs) = (&model.conditions, &comparison.auto.pairs);
    let gap = pairs.windows(2).map(|pair| pair[1].time - pair[0].time).min().unwrap_or(0).max(conditions.period);
    let over_time = |title| Chart::new(title).time_axis(zone.clone()).break_after(10 * gap).y_label(reference);
    let series = over_time("Held-out time")
        .band("90% interval", Tone::Main, pairs.iter().map(|pair| (pair.time, pair.low, pair.high)))
        .line("Reference", Tone::Ink, pairs.iter().map(|pair| (pair.time, pair.reference)))
        .line("auto", Tone::Main, pairs.iter().map(|pair| (pair.time, pair.value)));
    let scatter = Chart::new("Against the reference")
        .x_label(reference)
        .y_label("auto")
        .points("auto", Tone::Main, pairs.iter().map(|pair| (pair.reference, pair.value)))
        .diagonal("Equal");
    let residuals = over_time("Residuals").points(
        "auto less the reference",
        Tone::Main,
        pairs.iter().map(|pair| (pair.time, pair.value - pair.reference)),
    );
    let by_modules = comparison.by_modules.iter().map(|&(modules, rmse)| (modules as f64, rmse));
    let modules = Chart::new("Error against the number of modules").x_label("Modules").y_label("RMSE").with_zero();
    let modules = modules.line("auto", Tone::Main, by_modules.clone()).points("", Tone::Main, by_modules);
    let module_rows = comparison.by_modules.iter().map(|&(modules, rmse)| [modules.to_string(), number(rmse)]);

    let (from, to) = (timestamp(conditions.from), timestamp(conditions.to));
    let mut page = Page::new(&format!("Calibration of {reference}"), &format!("{from} to {to}"))
        .block(chart::figures([
            ("Method", model.method().to_owned()),
            ("Rules", model.rules().to_string()),
            ("Held-out RMSE", number(model.held_out.rmse)),
            ("Calibrated range", format!("{} to {}", number(conditions.range[0]), number(conditions.range[1]))),
            ("Hours with a reference", number(hours(conditions.covered))),
        ]))
        .heading("Accuracy")
        .text(&format!(
            "The figures above belong to the saved model. For all that follows, each method was trained again on the \
             first {:.0}% of the rows and scored on the rest.",
            100.0 * TRAINING_SHARE
        ))
        .block(scores_table(comparison));
    for (name, trial) in &comparison.yardsticks {
        if let Err(cause) = trial {
            page = page.text(&format!("{name} could not be trained: {cause}."));
        }
    }
    page.block(series)
        .side_by_side(scatter, residuals)
        .heading("How few modules will do")
        .text("Each figure is a mean over up to three choices of modules. Naming a faulty sensor takes three or more.")
        .side_by_side(modules, chart::table(&["Modules", "RMSE"], module_rows))
        .heading("Inputs")
        .block(chart::table(&["Input", "Columns"], inputs(model)))
        .into_string()
}

fn inputs(model: &Model) -> impl Iterator<Item = [String; 2]> {
    let arrays = model.layout.arrays.iter().map(|array| [format!("Array {}", array.name), array.channels.join(", ")]);
    let ambients = Some(&model.layout.ambients).filter(|ambients| !ambients.is_empty());
    arrays.chain(ambients.map(|ambients| ["Ambients".to_owned(), ambients.join(", ")]))
}
