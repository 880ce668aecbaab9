//! Prints simulated records of the rotor plant, as CSV for `vocfleet surrogate train`: `rotor_trials [COUNT]`.

fn main() {
    let count = std::env::args().nth(1).map_or(169, |count| count.parse().expect("COUNT is a whole number"));
    print!("{}", simulator::rotor::Rotor::new(1).trials_csv(count));
}
