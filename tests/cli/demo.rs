use std::{
    thread,
    time::{Duration, Instant},
};

use crate::{server::Server, support::Desk};

#[test]
fn the_demo_gives_all_three_answers() {
    let desk = Desk::new();
    let server = Server::start(&desk, "demo --sites 1");
    let (url, token) = server.url.split_once("/sign-in?token=").unwrap();
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        let status = desk.run(&format!("status --url {url} --token {token}"));
        let has = |answer| status.contains(answer);
        if has("ppm as toluene,good") && has("hours left,keep") && (has(",hold,") || has(",move,")) {
            break;
        }
        assert!(Instant::now() < deadline, "{status}");
        thread::sleep(Duration::from_millis(500));
    }
    server.stop();
}
