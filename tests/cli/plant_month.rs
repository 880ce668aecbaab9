//! A simulated month in closed loop through the running services, in which the plant ages.

use std::{env, fs, time::Duration};

use api::{
    Connection,
    v1::{
        ingest_service_client::IngestServiceClient, live_service_client::LiveServiceClient,
        optimizer_service_client::OptimizerServiceClient, surrogate_service_client::SurrogateServiceClient, *,
    },
};
use domain::time::{DAY, MINUTE, Micros, hours, now};
use simulator::rotor::{self, Rotor};

use crate::{server::Server, support::Desk};

const STEP: Micros = 5 * MINUTE;
const SITE: &str = "month";

/// From the simulator's truth.
#[derive(Debug, Default)]
struct Truth {
    kwh: f64,
    manual_kwh: f64,
    hours_out: f64,
    manual_hours_out: f64,
    moves: u32,
    fallbacks: u32,
}

/// Runs against `vocfleet up`, or against the centre that VOCFLEET_MONTH_URL and VOCFLEET_MONTH_TOKEN name.
#[test]
#[ignore = "takes minutes: `make soak` runs it"]
fn an_ageing_plant_is_relearnt_and_stays_within_its_limits() {
    let desk = Desk::new();
    let (_server, url, token) = match (env::var("VOCFLEET_MONTH_URL"), env::var("VOCFLEET_MONTH_TOKEN")) {
        (Ok(url), Ok(token)) => (None, url, token),
        _ => {
            let server = Server::up(&desk).0;
            let url = server.url.clone();
            (Some(server), url, fs::read_to_string(desk.path("centre/admin.token")).unwrap())
        }
    };
    let mut rotor = Rotor::new(1);
    let tables = rotor::site_tables("rotor", "accelerated = true\nsettle_minutes = 10");
    desk.write("site.toml", format!("id = '{SITE}'\nsimulated = true\n{tables}"));
    desk.write("trials.csv", rotor.trials_csv(169));
    let hub = format!("--url {url} --token {token}");
    desk.run(&format!("site apply site.toml {hub}"));
    desk.run(&format!("plant train trials.csv --activate --site {SITE} {hub}"));
    // In the month, 15% more slips through: more than twice the margin that advice leaves.
    rotor.wear_per_day = 0.005;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (truth, jobs, ledger) = runtime.block_on(async {
        let hub = Connection::open(&url, None).unwrap().with_token(token.trim()).unwrap();
        let truth = run_month(&hub, &mut rotor).await;
        tokio::time::sleep(Duration::from_secs(3)).await;
        let asked = GetSavingsRequest { site_id: SITE.into(), ..Default::default() };
        let ledger = OptimizerServiceClient::new(hub.clone()).get_savings(asked).await.unwrap().into_inner().total;
        (truth, jobs(&hub).await, ledger.unwrap())
    });

    let saved = truth.manual_kwh - truth.kwh;
    println!("{truth:#.1?}\nsaved {saved:.0} kWh, {:.1}%; the ledger: {ledger:.0?}", 100.0 * saved / truth.manual_kwh);
    jobs.iter().rev().for_each(|job| println!("{}", job.message));
    let relearnt = jobs.iter().filter(|job| job.activated && job.message.contains("drifted")).count();
    assert!(relearnt >= 2, "drift led to {relearnt} new models");
    assert!(saved > 0.08 * truth.manual_kwh);
    assert!(truth.hours_out < 0.05 * hours(30 * DAY));
    assert!(ledger.hours > 0.95 * hours(30 * DAY) && (ledger.estimate / saved - 1.0).abs() < 0.15);
}

async fn run_month(hub: &Connection, rotor: &mut Rotor) -> Truth {
    let (mut ingest, mut optimizer) = (IngestServiceClient::new(hub.clone()), OptimizerServiceClient::new(hub.clone()));
    let subscription = Some(Subscription { site_ids: vec![SITE.into()], ..Default::default() });
    let advised = LiveServiceClient::new(hub.clone()).subscribe_advice(SubscribeAdviceRequest { subscription }).await;
    let mut advised = advised.unwrap().into_inner();
    let (plant, mut truth) = (rotor::plant(), Truth::default());
    let out = |outcomes: [f64; 5]| plant.outcomes.iter().zip(outcomes).any(|(outcome, value)| !outcome.allows(value));
    let (mode, path) = (PlantMode::ClosedLoop.into(), ControlPath::Scada.into());
    let close_loop = SetPlantModeRequest { site_id: SITE.into(), plant_id: String::new(), mode, path };
    optimizer.set_plant_mode(close_loop.clone()).await.unwrap();

    // The simulated weather is the same in every run, and the records are dated in the month just past.
    let (start, mut operator_due) = ((now() / DAY - 31) * DAY, None);
    for elapsed in (0..30 * DAY).step_by(STEP as usize) {
        let (state, time) = (rotor.step(elapsed), api::timestamp(start + elapsed));
        let manual = rotor.steady(rotor::MANUAL, state.ambients);
        truth.kwh += state.truth[0] * hours(STEP);
        truth.manual_kwh += manual[0] * hours(STEP);
        truth.hours_out += f64::from(out(state.truth)) * hours(STEP);
        truth.manual_hours_out += f64::from(out(manual)) * hours(STEP);

        let values = plant.names().map(str::to_owned).zip(state.values()).collect();
        let states = vec![PlantState { time, values, ..Default::default() }];
        ingest.push_plant_state(PushPlantStateRequest { site_id: SITE.into(), states }).await.unwrap();
        let advice = loop {
            let advice = advised.message().await.unwrap().unwrap().advice.unwrap();
            if advice.state_time == time {
                break advice;
            }
        };
        let wanted = [advice.setpoints["rotor_speed"], advice.setpoints["fan_speed"]];
        let (site_id, advice_id) = (SITE.to_owned(), advice.advice_id.clone());
        if advice.mode() == PlantMode::Advise {
            // An operator answers the alarm after eight hours, and the plant stays as it is meanwhile.
            if *operator_due.get_or_insert(elapsed + DAY / 3) <= elapsed {
                optimizer.set_plant_mode(close_loop.clone()).await.unwrap();
                (operator_due, truth.fallbacks) = (None, truth.fallbacks + 1);
            }
        } else if wanted != state.setpoints {
            // A new model can replace the advice before it is claimed.
            let claim = ClaimAdviceRequest { site_id: site_id.clone(), advice_id: advice_id.clone() };
            if let Err(refusal) = optimizer.claim_advice(claim).await {
                assert!(refusal.message().contains("replaced"), "{refusal}");
                continue;
            }
            rotor.set(wanted);
            let report = ReportAdviceRequest { site_id, advice_id, applied: true, ..Default::default() };
            optimizer.report_advice(report).await.unwrap();
            truth.moves += 1;
        }
        // Training takes seconds, which here would be days. So the plant's clock stops for it, four times a day.
        if elapsed % (DAY / 4) == 0 {
            wait_for_training(hub).await;
        }
    }
    truth
}

async fn jobs(hub: &Connection) -> Vec<PlantTraining> {
    let asked = ListPlantTrainingsRequest { site_id: SITE.into() };
    SurrogateServiceClient::new(hub.clone()).list_plant_trainings(asked).await.unwrap().into_inner().jobs
}

async fn wait_for_training(hub: &Connection) {
    let open = |job: &PlantTraining| matches!(job.state(), PlantTrainingState::Queued | PlantTrainingState::Running);
    while jobs(hub).await.iter().any(open) {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
