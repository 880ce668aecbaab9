use carbon::{Assessor, Lesson, Model, Options, Peer, Sample, Tree};
use domain::site::BedDescription;
use simulator::{bed::BedSpec, campaign::Shop};

use crate::support::*;

fn cold(bed: BedDescription, peers: &[Peer]) -> Model {
    Model::cold_start(Options { bed: Some(bed), ..Options::default() }, peers.to_vec()).unwrap()
}

fn peer(shop: &Shop, seed: u64) -> Peer {
    let lesson = Lesson::of(&logged(&simulate(shop, seed..seed + 1)[0]), 0.3, None).unwrap();
    Model { lessons: lesson.into_iter().collect(), tree: Tree::Keep, ..cold(described(shop), &[]) }.as_peer().unwrap()
}

#[test]
fn shops_never_trained_on_get_a_date_from_their_description() {
    let others: Vec<_> = (300..320).map(|seed| peer(&Shop::random(seed), seed)).collect();
    let [mut alone, mut with_peers, mut guessed, mut with_spots] = <[Score; 4]>::default();
    for seed in 200..260 {
        let shop = Shop::random(seed);
        let (rows, bed) = (&simulate(&shop, seed..seed + 1)[0], described(&shop));
        let guess = BedDescription { usual_inlet: bed.usual_inlet * [0.75, 1.0 / 0.75][seed as usize % 2], ..bed };
        for (score, model) in [
            (&mut alone, cold(bed, &[])),
            (&mut with_peers, cold(bed, &others[seed as usize % 16..][..5])),
            (&mut guessed, cold(guess, &[])),
        ] {
            score.add(rows, &assess(&model.setup(None).unwrap(), rows.iter().map(outlet_only)), 70.0, &[]);
        }
        let (setup, mut assessor) = (cold(guess, &[]).setup(None).unwrap(), Assessor::default());
        let end = breakthrough(rows, 70.0);
        let said = rows.iter().enumerate().map(|(index, row)| {
            let said = assessor.assess(&setup, outlet_only(row)).unwrap();
            let measured = 100.0 * row.true_efficiency + [-1.0, 1.0][seed as usize / 2 % 2];
            if [end * 4 / 10, end * 7 / 10].contains(&index) {
                assessor.measure(&setup, outlet_only(row), measured)
            } else {
                said
            }
        });
        with_spots.add(rows, &said.collect::<Vec<_>>(), 70.0, &[]);
    }
    println!("description alone: {alone}\nwith five other shops: {with_peers}");
    println!("inlet misjudged by a third: {guessed}\nand two spot measurements: {with_spots}");
    for score in [&alone, &with_peers, &guessed, &with_spots] {
        assert!(score.coverage().iter().all(|covered| *covered >= 80.0) && score.flips == 0);
    }
    assert!(alone.errors()[2] < 18.0 && with_spots.errors()[2] < guessed.errors()[2]);
}

#[test]
fn other_shops_correct_a_description_that_is_wrong_for_all_of_them() {
    let with_poor_carbon = |seed| {
        let shop = Shop::random(seed);
        Shop { bed: BedSpec { capacity: shop.bed.capacity / 2.0, ..shop.bed }, ..shop }
    };
    let peers: Vec<_> = (400..405).map(|seed| peer(&with_poor_carbon(seed), seed)).collect();
    let [mut alone, mut with_peers] = <[Score; 2]>::default();
    for (seed, shop) in (410..430).map(|seed| (seed, with_poor_carbon(seed))) {
        let rows = &simulate(&shop, seed..seed + 1)[0];
        for (score, peers) in [(&mut alone, &[][..]), (&mut with_peers, &peers)] {
            let setup = cold(described(&shop), peers).setup(None).unwrap();
            score.add(rows, &assess(&setup, rows.iter().map(outlet_only)), 70.0, &[]);
        }
    }
    println!("carbon of half the capacity: {alone}\nwith five shops that have it too: {with_peers}");
    assert!(with_peers.errors()[0] < alone.errors()[0] / 1.5);
}

#[test]
fn a_campaign_with_spot_measurements_teaches_the_next_and_one_without_does_not() {
    let shop = Shop::default();
    let rows = &simulate(&shop, 5..6)[0];
    let wrong = BedDescription { carbon_kg: 700.0, usual_inlet: 160.0, ..described(&shop) };
    let (setup, mut assessor) = (cold(wrong, &[]).setup(None).unwrap(), Assessor::default());
    let end = breakthrough(rows, 70.0);
    rows[..=end].iter().for_each(|row| drop(assessor.assess(&setup, outlet_only(row))));
    assert_eq!(assessor.tracker(&setup, 0).lesson(&setup, None), None);
    assessor.measure(&setup, Sample { time: rows[end].time, ..Sample::default() }, 70.0);
    let lesson = assessor.tracker(&setup, 0).lesson(&setup, None).unwrap();
    let load: f64 = rows[..end].iter().map(|row| row.inlet / 6.0).sum();
    assert!((lesson.curve.load / load - 1.0).abs() < 0.15, "{} against {load}", lesson.curve.load);
}

#[test]
fn twice_the_carbon_lasts_twice_as_long() {
    let options = Options { bed: Some(described(&Shop::default())), ..Options::default() };
    for model in [cold(options.bed.unwrap(), &[]), trained(&simulate(&Shop::default(), 0..1), options)] {
        let hours = |kg| model.setup(kg).unwrap().loaded_hours();
        assert!((hours(Some(2400.0)) / hours(None) - 2.0).abs() < 0.05);
    }
}
