//! Timings for `benches/calibration.py`.
//!
//! `anfis FILE INPUTS EPOCHS` reads rows of little-endian floats, each ending in its target, and prints seconds and
//! RMSE. `auto ROWS` trains on 24 simulated sensors and prints the seconds for that and for one scan, and the RMSE.

use std::{env, error::Error, fs, time::Instant};

use domain::time::SECOND;
use ranfis::{
    Array, Layout, Method, Recording, Scores,
    anfis::{Anfis, Bell, Premise, Samples},
};
use simulator::array::{Air, Modules, SensorType};

type Outcome = Result<(), Box<dyn Error>>;

fn anfis(file: &str, width: usize, epochs: usize) -> Outcome {
    let rows: Vec<_> = fs::read(file)?.as_chunks().0.iter().copied().map(f64::from_le_bytes).collect();
    let inputs: Vec<_> = rows.chunks(width + 1).flat_map(|row| &row[..width]).copied().collect();
    let targets: Vec<_> = rows.chunks(width + 1).map(|row| row[width]).collect();
    let samples = Samples { inputs: &inputs, targets: &targets, width };
    let start = Instant::now();
    // The bells that anfis-toolbox begins with.
    let bells = [-0.1, 1.1].map(|c| Bell { a: 0.9, b: 2.0, c });
    let premises =
        (0..width).map(|input| Premise { input, bells: bells.into(), limits: [f64::MIN, f64::MAX] }).collect();
    let anfis = Anfis::train(premises, samples, epochs, 1e-10, &|_| ())?;
    println!("{} {}", start.elapsed().as_secs_f64(), anfis.rmse(samples));
    Ok(())
}

fn auto(rows: i64) -> Outcome {
    let array = |kind: SensorType| Array {
        name: kind.name().to_owned(),
        channels: (1..=8).map(|module| format!("{}_{module}", kind.name())).collect(),
    };
    let layout = Layout { arrays: SensorType::ALL.map(array).into(), ambients: vec!["temp".into(), "rh".into()] };
    let (mut modules, mut values, mut truth) = (Modules::new(8, 1), Vec::new(), Vec::new());
    let times: Vec<_> = (0..rows).map(|row| row * 2 * SECOND).collect();
    for row in 0..rows {
        let wave = |rows: f64| (row as f64 / rows).sin();
        let ppm = (60.0 + 70.0 * wave(211.0) + 40.0 * wave(877.0) + 30.0 * wave(59.0)).max(0.0);
        let air = Air { ppm, temperature: 20.0 + 5.0 * wave(3001.0), humidity: 50.0 + 15.0 * wave(1999.0) };
        let samples = modules.sample(2 * SECOND, air);
        values.extend((0..3).flat_map(|kind| samples.iter().map(move |sample| sample.gas[kind])));
        values.extend([samples[0].temperature, samples[0].humidity]);
        truth.push(ppm);
    }
    let start = Instant::now();
    let recording = Recording::new(layout, &times, &values, &truth)?;
    let model = ranfis::train(&recording, &Method::Auto, &|_| ())?;
    let training = start.elapsed().as_secs_f64();

    let (mut state, start) = (model.start(), Instant::now());
    let estimates: Vec<_> = recording.scans().map(|(time, scan)| model.step(&mut state, time, scan).value).collect();
    let scan = start.elapsed().as_secs_f64() / rows as f64;
    println!("{training} {scan} {}", Scores::of(truth.into_iter().zip(estimates)).ok_or("no values")?.rmse);
    Ok(())
}

fn main() -> Outcome {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["anfis", file, inputs, epochs] => anfis(file, inputs.parse()?, epochs.parse()?),
        ["auto", rows] => auto(rows.parse()?),
        _ => Err("usage: calibration_speed anfis FILE INPUTS EPOCHS | auto ROWS".into()),
    }
}
