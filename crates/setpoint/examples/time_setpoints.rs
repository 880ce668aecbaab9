//! Times training and solving within one process, for benches/setpoints.py. Prints the least seconds of several runs.
//!
//!     time_setpoints PLANT.toml RECORDS.csv native|torch RUNS MODEL    trains the paper's ensemble into MODEL
//!     time_setpoints PLANT.toml CASES.csv paper|auto RUNS MODEL        solves every case with MODEL

use std::{env, error::Error, fs, hint::black_box, time::Instant};

use domain::site::Plant;
use setpoint::Planner;
use surrogate::{Method, Model, Options, Records, Trainer};

fn main() -> Result<(), Box<dyn Error>> {
    let [plant, table, work, runs, model] = &env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("expected PLANT TABLE WORK RUNS MODEL".into());
    };
    let (plant, table, runs) =
        (Plant::from_toml(&fs::read_to_string(plant)?)?, fs::read_to_string(table)?, runs.parse()?);
    let values = table.lines().skip(1).flat_map(|line| line.split(',')).map(str::parse);
    let values: Vec<f64> = values.collect::<Result<_, _>>()?;
    let mut least = f64::INFINITY;
    if work == "paper" || work == "auto" {
        let planner = Planner::new(&plant, &Model::from_bytes(&fs::read(model)?)?)?;
        let method = if work == "paper" { Method::Paper } else { Method::Auto };
        for _ in 0..runs {
            let start = Instant::now();
            values.chunks(plant.inputs()).for_each(|case| _ = black_box(planner.advise(method, case)));
            least = least.min(start.elapsed().as_secs_f64());
        }
    } else {
        let trainer = if work == "torch" { Trainer::Torch } else { Trainer::Native };
        let (records, options) =
            (Records::new(&plant, values)?, Options { method: Method::Paper, trainer, ..Options::default() });
        for _ in 0..runs {
            let start = Instant::now();
            let trained = surrogate::train(&plant, &records, &options)?;
            least = least.min(start.elapsed().as_secs_f64());
            fs::write(model, trained.model.to_bytes())?;
        }
    }
    println!("{least}");
    Ok(())
}
