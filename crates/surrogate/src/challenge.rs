//! Continual learning: a model trained on a plant's own records must beat the one in force to replace it.

use domain::{Micros, site::Plant};

use crate::{
    Error, MIN_RECORDS, Model, Options, Records,
    statistics::{mean, rms},
    train,
};

/// The most and the least of the latest records that are kept from the challenger, to judge both models by.
const MOST_HELD_OUT: usize = 36;
const LEAST_HELD_OUT: usize = 12;
/// No outcome's error may grow by more than this factor, however much the others' shrink.
const MOST_WORSENING: f64 = 1.3;

pub struct Challenge {
    pub challenger: Model,
    pub won: bool,
    /// The result, for people.
    pub summary: String,
}

/// Trains a challenger on `recent`, which must have times, and on the records that the champion remembers. Those of
/// them that have no time are dated just before `undated`, so that no later generation takes them for copies
/// of a recent record.
pub fn challenge(
    plant: &Plant,
    champion: &Model,
    recent: &Records,
    undated: Micros,
    options: &Options,
) -> Result<Challenge, Error> {
    let champion = champion.fitted_to(plant)?;
    let memory = champion.memory();
    // The records were settled when they were taken.
    let plant = &Plant { settle_minutes: None, ..plant.clone() };
    let known_until = memory.times().last().copied().unwrap_or(Micros::MIN);
    let unseen = recent.times().iter().filter(|time| **time > known_until).count();
    if unseen < MIN_RECORDS {
        return Err(Error::TooFewRecords { needed: MIN_RECORDS, found: unseen });
    }
    let split = recent.len() - (unseen / 3).clamp(LEAST_HELD_OUT, MOST_HELD_OUT);

    let remembered = (0..memory.len())
        .map(|row| (memory.times().get(row).copied().unwrap_or(undated - 1), memory.row(row)))
        .filter(|(time, _)| memory.times().is_empty() || recent.times().binary_search(time).is_err());
    let (times, rows): (Vec<_>, Vec<_>) =
        remembered.chain(recent.times().iter().copied().zip(recent.rows()).take(split)).unzip();
    let records = Records::new(plant, rows.concat())?.timed(times);
    let challenger = train(plant, &records, &Options { follow_ageing: true, ..*options })?.model;

    let held_out: Vec<&[f64]> = recent.rows().skip(split).collect();
    let (won, summary) = judge(&champion, &challenger, &held_out);
    Ok(Challenge { challenger, won, summary })
}

fn judge(champion: &Model, challenger: &Model, held_out: &[&[f64]]) -> (bool, String) {
    let card = champion.card();
    // In units of the champion's own stated error, so that every outcome counts alike.
    let errors = |model: &Model| -> Vec<Vec<f64>> {
        let of_row = |row: &&[f64]| {
            let (inputs, actual) = row.split_at(card.shape.inputs);
            let outcomes = model.predict(inputs).into_iter().zip(actual).zip(&card.errors);
            outcomes
                .map(|((predicted, actual), error)| (actual - predicted.mean) / error.score.rmse.max(1e-12))
                .collect()
        };
        held_out.iter().map(of_row).collect()
    };
    let (old, new) = (errors(champion), errors(challenger));
    let gains =
        old.iter().zip(&new).map(|(old, new)| rms(old.iter().copied()).powi(2) - rms(new.iter().copied()).powi(2));
    let gain = mean(gains.clone());
    let beyond_chance = gain > rms(gains.map(|row| row - gain)) / (held_out.len() as f64).sqrt();
    let column = |errors: &[Vec<f64>], outcome: usize| rms(errors.iter().map(|row| row[outcome]));
    let worsened = (0..card.shape.outputs).find(|&k| column(&new, k) > MOST_WORSENING * column(&old, k).max(1.0));
    // A model that speaks for more of the present states, and is no worse in them, is the better one too.
    let supported = |model: &Model| held_out.iter().filter(|row| model.supports(&row[..card.shape.inputs])).count();
    let (knew, knows) = (supported(champion), supported(challenger));
    let won = worsened.is_none() && knows >= knew && (beyond_chance || (knows > knew && gain > 0.0));

    let overall = |errors: &[Vec<f64>]| rms(errors.iter().flatten().copied());
    let remark = match worsened {
        Some(outcome) => format!(", but it predicts {} worse", card.outcome_names()[outcome]),
        None if knows < knew => ", but it supports fewer of them".to_owned(),
        None => String::new(),
    };
    let summary = format!(
        "On the latest {} records the challenger's error is {:.0}% of that of the model in force{remark}.",
        held_out.len(),
        100.0 * overall(&new) / overall(&old),
    );
    (won, summary)
}
