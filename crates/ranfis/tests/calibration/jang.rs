//! The Mackey-Glass series of Jang's 1993 paper.

use std::{env, fs, path::PathBuf};

use ranfis::anfis::{Anfis, Bell, Premise, Samples};

fn numbers(name: &str) -> Vec<f64> {
    let directory = PathBuf::from(env::var_os("VOCFLEET_TEST_DATA").expect("VOCFLEET_TEST_DATA names the shared data"));
    let text = fs::read_to_string(directory.join("jang-anfis").join(name)).unwrap();
    text.split([',', ' ', '\r', '\n']).filter_map(|cell| cell.parse().ok()).collect()
}

fn with_samples<T>(name: &str, work: impl FnOnce(Samples) -> T) -> T {
    let rows = numbers(name);
    let inputs: Vec<_> = rows.chunks(5).flat_map(|row| &row[..4]).copied().collect();
    let targets: Vec<_> = rows.chunks(5).map(|row| row[4]).collect();
    assert_eq!(targets.len(), 500);
    work(Samples { inputs: &inputs, targets: &targets, width: 4 })
}

#[test]
#[ignore = "needs the shared data"]
fn the_published_parameters_give_the_published_errors() {
    let premise = |(input, bells): (usize, &[f64])| Premise {
        input,
        bells: bells.as_chunks().0.iter().map(|&[a, b, c]| Bell { a, b, c }).collect(),
        limits: [f64::MIN, f64::MAX],
    };
    let premises = numbers("published_bell_mfs.csv").chunks(6).enumerate().map(premise).collect();
    let anfis = Anfis { premises, consequents: numbers("published_consequents.csv") };
    for (file, expected) in [("jang-example4-data.trn", 0.00148), ("jang-example4-data.chk", 0.00163)] {
        let rmse = with_samples(file, |samples| anfis.rmse(samples));
        assert!((rmse - expected).abs() < 5e-6, "{file}: {rmse}");
    }
}

#[test]
#[ignore = "needs the shared data"]
fn hybrid_learning_comes_close_to_them() {
    let (anfis, least_squares_alone) = with_samples("jang-example4-data.trn", |samples| {
        let (low, high) = samples.inputs.iter().fold((f64::MAX, f64::MIN), |(low, high), &x| (low.min(x), high.max(x)));
        let premises: Vec<_> = (0..4).map(|input| Premise::even(input, 2, low, high)).collect();
        let first = Anfis::fit(premises.clone(), samples, 1e-10).unwrap();
        (Anfis::train(premises, samples, 500, 1e-10, &|_| ()).unwrap(), first)
    });
    let [trained, first] =
        with_samples("jang-example4-data.chk", |samples| [anfis.rmse(samples), least_squares_alone.rmse(samples)]);
    println!("checking RMSE {trained:.5}, from {first:.5} after the first epoch");
    assert!(trained <= 0.003 && trained < 0.8 * first, "{trained} from {first}");
}
