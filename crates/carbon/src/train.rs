//! Campaigns to a model, checked on whole campaigns that it has not seen.

use domain::time::{hours, timestamp};

use crate::{Campaign, Check, Error, Example, Hour, Lesson, Method, Model, Options, Tracker, Tree, rehearsal, stats};

const PAPER_DEPTH: usize = 5;
const DEPTH: usize = 3;
/// A split of `auto`'s tree must remove this much impurity, so that no rule rests on a few rehearsals.
const LEAST_GAIN: f64 = 0.01;
/// The features of a fresh and of a wholly spent bed. A tree that gets either wrong had too little to learn from.
const FRESH: [f64; 4] = [0.0, 100.0, 0.0, 0.0];
const SPENT: [f64; 4] = [100.0, 0.0, 100.0, 300.0];
/// With more campaigns than this, they are held out in groups.
const FOLDS: usize = 4;

pub fn train(campaigns: &[Campaign], options: &Options) -> Result<Model, Error> {
    options.check()?;
    let share = options.share();
    let furthest = campaigns.iter().max_by(|a, b| a.passed_range().1.total_cmp(&b.passed_range().1));
    let furthest = furthest.ok_or(Error::NoCampaign)?;
    if furthest.crossing(share).is_none() {
        let lowest = 100.0 * (1.0 - furthest.passed_range().1);
        return Err(Error::NeverReached { target: options.target, lowest, campaign: furthest.name.clone() });
    }
    let lesson = |campaign| Lesson::of(campaign, share, options.bed.map(|bed| bed.carbon_kg));
    let lessons = campaigns.iter().map(lesson).collect::<Result<Vec<_>, _>>()?;
    let fit_without = |fold: Option<usize>| {
        let kept = campaigns.iter().zip(&lessons).enumerate().filter(|(index, _)| Some(index % FOLDS) != fold);
        fit(&kept.map(|(_, (campaign, lesson))| (campaign, lesson.as_ref())).collect::<Vec<_>>(), options)
    };
    let folds: Vec<_> = (0..FOLDS.min(campaigns.len())).map(|fold| fit_without(Some(fold)).ok()).collect();
    let checks =
        campaigns.iter().enumerate().map(|(index, campaign)| check(campaign, share, folds[index % FOLDS].as_ref()));
    Ok(Model { checks: checks.collect(), ..fit_without(None)? })
}

fn fit(campaigns: &[(&Campaign, Option<&Lesson>)], options: &Options) -> Result<Model, Error> {
    let taught: Vec<_> = campaigns.iter().filter_map(|(campaign, lesson)| Some((*campaign, (*lesson)?))).collect();
    let lessons = taught.iter().map(|pair| pair.1.clone()).collect();
    let mut model = Model { options: *options, tree: Tree::Keep, lessons, peers: Vec::new(), checks: Vec::new() };
    if taught.is_empty() {
        return Err(Error::NoCampaign);
    }
    model.tree = match options.method {
        Method::Auto => {
            let cost = options.late_cost;
            let examples = &mut rehearsal::examples(&model.setup(None)?, &taught, cost);
            // Unequal costs leave less impurity to remove.
            let tree = Tree::fit(examples, DEPTH, LEAST_GAIN * 4.0 * cost / (1.0 + cost).powi(2));
            let sensible = !tree.says_replace(&FRESH) && tree.says_replace(&SPENT);
            if sensible { tree } else { options.least_cost_rule() }
        }
        Method::Paper => {
            let rows = campaigns.iter().flat_map(|(campaign, _)| labelled_rows(campaign, options.share()));
            let weight = |replace| if replace { options.late_cost } else { 1.0 };
            let examples =
                rows.map(|(outlet, replace)| Example { features: [outlet], replace, weight: weight(replace) });
            Tree::fit(&mut examples.collect::<Vec<_>>(), PAPER_DEPTH, 0.0)
        }
    };
    Ok(model)
}

fn labelled_rows(campaign: &Campaign, share: f64) -> impl Iterator<Item = (f64, bool)> {
    let breakthrough = campaign.crossing(share).map(|load| campaign.time_at(load));
    campaign.loaded_rows.iter().map(move |(time, outlet)| (*outlet, breakthrough.is_some_and(|from| *time >= from)))
}

/// Assesses the campaign from its outlet alone, with a model that was trained without it.
fn check(campaign: &Campaign, share: f64, model: Option<&Model>) -> Check {
    let start = campaign.hours[0].start;
    let breakthrough = campaign.crossing(share).map(|load| campaign.time_at(load));
    let mut check = Check {
        campaign: campaign.name.clone(),
        breakthrough: breakthrough.map(|time| timestamp(time).to_string()),
        life_hours: breakthrough.map(|time| hours(time - start)),
        accuracy: None,
        date_error: None,
    };
    let Some(setup) = model.and_then(|model| model.setup(None).ok()) else { return check };
    let mut tracker = Tracker::new(&setup, start);
    let mut verdicts = Vec::new();
    for hour in &campaign.hours {
        let spent = breakthrough.is_some_and(|time| hour.start >= time);
        let running = hour
            .running
            .unwrap_or(hour.inlet.is_some_and(|inlet| inlet.level > crate::meter::LOADED * campaign.level).into());
        verdicts.push((f64::from(tracker.latched().is_some() == spent), running));
        if let Some(end) =
            breakthrough.filter(|end| check.date_error.is_none() && hour.start - start >= (end - start) / 4 * 3)
        {
            check.date_error = Some(100.0 * hours(tracker.due().time.middle - end).abs() / hours(end - start).max(1.0));
        }
        tracker.take(&setup, &Hour { inlet: None, passed: None, ..*hour });
    }
    if setup.method == Method::Paper {
        let right = |(outlet, spent)| (f64::from(setup.tree.says_replace(&[outlet]) == spent), 1.0);
        verdicts = labelled_rows(campaign, share).map(right).collect();
    }
    check.accuracy = stats::weighted_mean(verdicts).map(|share| 100.0 * share);
    check
}
