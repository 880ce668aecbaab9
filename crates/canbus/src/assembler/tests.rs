use domain::time::{DAY, SECOND};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

const MS: Micros = 1000;
const PERIOD: Micros = 2 * SECOND;
const FAN: usize = 99;

/// When a frame came, its source, and the cycle in which it was measured.
type Sent = (Micros, usize, i64);

fn assemble_with(mut assembler: Assembler<Sent>, frames: &[Sent], ticks: bool) -> Vec<Round<Sent>> {
    for &frame in frames {
        if ticks {
            assembler.advance(frame.0 - MS);
        }
        assembler.add(frame.0, (frame.1, 0), frame);
    }
    assembler.flush();
    std::iter::from_fn(|| assembler.next_round()).collect()
}

/// Each round's modules and cycles, having checked that the passing of time between frames changes nothing.
fn assemble(mut frames: Vec<Sent>) -> Vec<Vec<(usize, i64)>> {
    frames.sort();
    let [logged, live] = [false, true].map(|ticks| assemble_with(Assembler::new(PERIOD, true), &frames, ticks));
    assert!(logged.iter().map(|round| &round.frames).eq(live.iter().map(|round| &round.frames)));
    assert!(logged.is_sorted_by(|earlier, later| earlier.time < later.time));
    logged.iter().map(|round| modules(&round.frames)).collect()
}

fn modules(frames: &[Sent]) -> Vec<(usize, i64)> {
    let mut modules: Vec<_> = frames.iter().filter(|frame| frame.1 != FAN).map(|frame| (frame.1, frame.2)).collect();
    modules.sort();
    modules.dedup();
    modules
}

fn by_cycle(frames: &[Sent]) -> Vec<Vec<(usize, i64)>> {
    frames.chunk_by(|a, b| a.2 == b.2).map(modules).collect()
}

/// Eight modules in 200 bursts, with jitter, each frame present with the given chance.
fn bursts(every: Micros, present: f64, seed: u64) -> Vec<Sent> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut frames = Vec::new();
    for (cycle, module) in (0..200).flat_map(|cycle| (0..8).map(move |module| (cycle, module))) {
        if rng.random_bool(present) {
            frames.push((DAY + cycle * every + rng.random_range(-40 * MS..40 * MS), module, cycle));
        }
    }
    frames
}

#[test]
fn each_burst_is_a_round_whatever_is_missing() {
    for (every, present) in [(PERIOD, 1.0), (PERIOD, 0.7), (PERIOD, 0.2), (60 * SECOND, 0.2), (3 * SECOND, 0.5)] {
        let frames = bursts(every, present, 1);
        assert_eq!(assemble(frames.clone()), by_cycle(&frames), "every {every}, present {present}");
    }
}

#[test]
fn faster_bursts_are_followed_unless_a_period_was_chosen() {
    for every in (4..20).map(|tenths| tenths * 100 * MS) {
        let frames = bursts(every, 0.97, 2);
        assert_eq!(assemble(frames.clone()), by_cycle(&frames), "every {every}");
    }
    let mut frames = bursts(PERIOD, 1.0, 2);
    frames.sort();
    let rounds = assemble_with(Assembler::new(5 * PERIOD, false), &frames, false);
    assert!((39..=42).contains(&rounds.len()), "{}", rounds.len());
}

#[test]
fn late_and_repeated_frames_stay_in_their_round() {
    for delay in [5 * MS, 300 * MS, 900 * MS, 1400 * MS] {
        let on_time = bursts(PERIOD, 1.0, 3);
        let (mut late, mut repeated) = (on_time.clone(), on_time.clone());
        for at in (20..on_time.len()).step_by(37) {
            late[at].0 += delay;
            repeated.push(late[at]);
        }
        assert_eq!(assemble(late), by_cycle(&on_time), "late by {delay}");
        assert_eq!(assemble(repeated), by_cycle(&on_time), "repeated after {delay}");
    }
}

#[test]
fn a_fast_channel_rides_along_without_splitting_rounds() {
    for (every, phase) in [(10 * MS, 0), (100 * MS, 30 * MS), (500 * MS, 100 * MS), (SECOND, 0), (SECOND, 600 * MS)] {
        let slow = bursts(PERIOD, 0.9, 4);
        let fan = (0..199 * PERIOD / every).map(|tick| (DAY + phase + tick * every, FAN, 0));
        assert_eq!(assemble(slow.iter().copied().chain(fan).collect()), by_cycle(&slow), "every {every}");
    }
}

#[test]
fn modules_on_their_own_clocks_lose_no_frame_and_fill_their_rounds() {
    for seed in 0..20 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut frames = Vec::new();
        for module in 0..8 {
            let (phase, period) = (rng.random_range(0..PERIOD), PERIOD + rng.random_range(-2 * MS..2 * MS));
            frames.extend((0..500).map(|cycle| (phase + cycle * period + rng.random_range(0..5 * MS), module, cycle)));
        }
        let rounds = assemble(frames);
        assert_eq!(rounds.iter().map(Vec::len).sum::<usize>(), 4000);
        assert!(rounds.iter().filter(|round| round.len() == 8).count() >= 490, "seed {seed}");
    }
}

#[test]
fn a_clock_that_jumps_either_way_mixes_no_rounds() {
    let mut frames = Vec::new();
    for (cycle, start) in [0, PERIOD, DAY, DAY + PERIOD, DAY - 5 * SECOND, DAY - 3 * SECOND].into_iter().enumerate() {
        frames.extend((0..3).map(|module| (start + module as i64 * MS, module, cycle as i64)));
    }
    let rounds = assemble_with(Assembler::new(PERIOD, true), &frames, true);
    assert_eq!(rounds.iter().map(|round| modules(&round.frames)).collect::<Vec<_>>(), by_cycle(&frames));
}

#[test]
fn a_saturated_bus_gives_a_round_each_period_in_bounded_memory() {
    let mut assembler = Assembler::new(PERIOD, true);
    for frame in 0..600_000 {
        assembler.add(frame * 100, (frame as usize % 20, 0), ());
        assert!(assembler.pending.len() <= 20 * 17);
    }
    let rounds: Vec<_> = std::iter::from_fn(|| assembler.next_round()).collect();
    assert!((29..=30).contains(&rounds.len()) && rounds.iter().all(|round| round.frames.len() == 20));
}
