//! Sixteen clients that call Optimize as fast as it answers, for benches/setpoints.py. Prints the seconds for one call.
//!
//!     time_optimize URL TOKEN SITE paper|auto CASES.csv

use std::{
    env, fs,
    time::{Duration, Instant},
};

use api::{
    Connection,
    v1::{OptimizeRequest, PlantMethod, optimizer_service_client::OptimizerServiceClient},
};
use tokio::task::JoinSet;

const CLIENTS: usize = 16;
const DURATION: Duration = Duration::from_secs(3);

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let [url, token, site_id, method, cases] = &env::args().skip(1).collect::<Vec<_>>()[..] else {
        anyhow::bail!("expected URL TOKEN SITE METHOD CASES");
    };
    let method = if method == "paper" { PlantMethod::Paper } else { PlantMethod::Auto }.into();
    let cases = fs::read_to_string(cases)?;
    let mut lines = cases.lines();
    let names = lines.next().unwrap_or_default();
    let mut requests = Vec::new();
    for line in lines {
        let values = line.split(',').map(str::parse).collect::<Result<Vec<f64>, _>>()?;
        let state = names.split(',').map(str::to_owned).zip(values).collect();
        requests.push(OptimizeRequest { site_id: site_id.clone(), plant_id: String::new(), state, method });
    }

    let (start, mut clients) = (Instant::now(), JoinSet::new());
    for _ in 0..CLIENTS {
        let mut client = OptimizerServiceClient::new(Connection::open(url, None)?.with_token(token)?);
        let mut requests = requests.clone().into_iter().cycle();
        clients.spawn(async move {
            let mut calls = 0;
            while let Some(request) = requests.next().filter(|_| start.elapsed() < DURATION) {
                client.optimize(request).await?;
                calls += 1;
            }
            anyhow::Ok(calls)
        });
    }
    let calls: u32 = clients.join_all().await.into_iter().sum::<anyhow::Result<_>>()?;
    println!("{}", start.elapsed().as_secs_f64() / f64::from(calls));
    Ok(())
}
