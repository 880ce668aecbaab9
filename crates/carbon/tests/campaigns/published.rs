//! Against published measurements, and Wood's model as OSHA tabulates it.

use carbon::{Curve, CurvePoint, Model, Options};
use domain::{
    Unit,
    site::{BedDescription, Work},
};

use crate::support::data;

/// Minutes until a tenth passes two 26 g cartridges at 53.3 L/min and 22 °C.
fn minutes(solvent: &str, ppm: f64) -> Option<f64> {
    let airflow = 53.3 * 0.06 * 273.15 / 295.15;
    let (solvent, work) = (solvent.parse().ok()?, Work::default());
    let bed =
        BedDescription { carbon_kg: 0.052, airflow, solvent, usual_inlet: ppm, unit: Unit::Ppm, work, utc_offset: 0 };
    let model = Model::cold_start(Options { target: 90.0, bed: Some(bed), ..Options::default() }, Vec::new()).unwrap();
    Some(60.0 * model.setup(None).unwrap().loaded_hours())
}

fn rows(path: &str) -> Vec<Vec<String>> {
    data(path).lines().skip(1).map(|line| line.split(',').map(str::to_owned).collect()).collect()
}

#[test]
#[ignore = "needs the shared data"]
fn the_cold_start_agrees_with_woods_model() {
    let mut checked = 0;
    for row in rows("breakthrough/wood_model_t10pct_min.csv") {
        let miss =
            |(ppm, wood): (f64, &String)| Some(100.0 * (minutes(&row[0], ppm)? / wood.parse::<f64>().unwrap() - 1.0));
        let misses: Vec<_> = [50.0, 100.0, 200.0, 500.0, 1000.0].into_iter().zip(&row[2..]).filter_map(miss).collect();
        println!("{} against Wood, 50 to 1,000 ppm: {misses:.0?}%", row[0]);
        if ["Toluene", "m-Xylene", "Butanol"].contains(&row[0].as_str()) {
            checked += misses.iter().filter(|miss| miss.abs() <= 25.0).count();
        }
    }
    assert_eq!(checked, 15);
    for row in rows("breakthrough/measured_vs_wood_1000ppm.csv") {
        let Some(ours) = minutes(&row[0], 1000.0) else { continue };
        let [wood, measured] = [3, 4].map(|column| row[column].parse::<f64>().unwrap());
        println!(
            "{} against the measured time: {:.0}% (Wood {:.0}%)",
            row[0],
            100.0 * (ours / measured - 1.0),
            100.0 * (wood / measured - 1.0)
        );
    }
}

#[test]
#[ignore = "needs the shared data"]
fn the_curve_fits_measured_breakthrough() {
    for file in ["1_66gac0_5mlpers", "2gac0_466mLpers", "15gac0_5mLpers", "29.342gac0.467mLpers"] {
        let pair = |line: &str| {
            let mut cells = line.split('\t').map(|cell| cell.trim().parse::<f64>().ok());
            cells.next()?.zip(cells.next()?)
        };
        let pairs: Vec<_> = data(&format!("breakthrough/cornell/{file}.xls")).lines().filter_map(pair).collect();
        let point =
            |(day, outlet): &(f64, f64)| CurvePoint { load: day - pairs[0].0, passed: outlet / 50.0, error: 0.01 };
        let points: Vec<_> = pairs.iter().map(point).collect();
        let curve = Curve::fit(&points).unwrap();
        let squares: f64 = points.iter().map(|point| (curve.passed(point.load) - point.passed).powi(2)).sum();
        let error = 100.0 * (squares / points.len() as f64).sqrt();
        println!("{file}: RMSE {error:.1}% of the inlet over {} rows; {curve:.2?}", points.len());
        assert!(error < 4.0);
    }
}
