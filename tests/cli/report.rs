use std::fs;

use crate::{server::Server, support::Desk};

#[test]
fn a_month_without_readings_is_reported_as_such_and_its_head_verifies() {
    let desk = Desk::new();
    let point = "[[point]]\nid = 'stack'\nlimit = [{ value = 50 }]";
    desk.write("north.toml", format!("id = 'north'\nname = '<script>'\n[[gateway]]\nid = 'box'\n{point}"));
    let (server, hub) = Server::up(&desk);
    desk.run(&format!("site apply north.toml {hub}"));

    desk.run(&format!("report issue --site north -o north.html {hub}"));
    let page = fs::read_to_string(desk.path("north.html")).unwrap();
    assert!(page.contains("Not monitored") && page.contains("&lt;script&gt;") && !page.contains("<script"));
    let head = page.split_once("--head ").unwrap().1.split_once('<').unwrap().0;
    desk.run(&format!("verify --site north --head {head} {hub}"));

    desk.refuses(&format!("verify --site north --head 1:{} {hub}", "0".repeat(64)), 1, "does not match the given head");
    desk.refuses(&format!("report get --site north --month 2026-13 -o x.csv {hub}"), 1, "not a month");
    desk.refuses(&format!("report get {hub}"), 2, "--site");
    desk.refuses(&format!("alarm ack north/1 {hub}"), 1, "has no alarm 1");
    desk.refuses(&format!("alarm recipient add kim@example.com {hub}"), 1, "VOCFLEET_SMTP_URL");
    server.stop();
}
