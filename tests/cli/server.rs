use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::fs::PermissionsExt,
    process::{Child, Command, Stdio},
};

use crate::support::Desk;

/// A running `up` or `demo`, killed when dropped.
pub struct Server {
    process: Child,
    pub url: String,
}

impl Server {
    pub fn start(desk: &Desk, arguments: &str) -> Self {
        let mut process =
            desk.command(&format!("{arguments} --listen 127.0.0.1:0")).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(process.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        Self { url: line.strip_prefix("ready ").unwrap().to_owned(), process }
    }

    /// `up`, with the flags that point a command at it.
    pub fn up(desk: &Desk) -> (Self, String) {
        let server = Self::start(desk, "up --data centre");
        let flags =
            format!("--url {} --token {}", server.url, fs::read_to_string(desk.path("centre/admin.token")).unwrap());
        (server, flags)
    }

    /// Sends SIGTERM, on which it must exit with 0.
    pub fn stop(mut self) {
        Command::new("sh").arg("-c").arg(format!("kill {}", self.process.id())).status().unwrap();
        assert!(self.process.wait().unwrap().success());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn up_keeps_its_sites_and_its_token_across_a_restart() {
    let desk = Desk::new();
    desk.write("north.toml", "id = 'north'\nname = '=1+1'\ntimezone = 'Asia/Seoul'");
    let (server, hub) = Server::up(&desk);
    let token = fs::read_to_string(desk.path("centre/admin.token")).unwrap();
    assert_eq!(fs::metadata(desk.path("centre/admin.token")).unwrap().permissions().mode() & 0o777, 0o600);
    desk.run(&format!("site apply north.toml {hub}"));
    desk.refuses("up --data centre --listen 127.0.0.1:0", 1, "another vocfleet");
    desk.refuses(&format!("export --site south -o south.csv {hub}"), 1, "there is no site \"south\"");
    desk.refuses(&format!("site list --url {} --token guess", server.url), 1, "the token is unknown");
    server.stop();
    desk.refuses(&format!("site list {hub}"), 1, "no answer from the server");

    let (server, hub) = Server::up(&desk);
    assert!(hub.contains(&token));
    assert!(desk.run(&format!("site list {hub}")).replace('"', "").contains("north,'=1+1,default,Asia/Seoul,1,"));
    server.stop();
}

#[test]
fn nothing_listens_beyond_loopback_without_tls() {
    let desk = Desk::new();
    fs::create_dir(desk.path("centre")).unwrap();
    desk.refuses("up --data centre --listen 0.0.0.0:0", 1, "needs --tls-cert");
}

#[test]
fn a_keep_setting_out_of_range_stops_the_start() {
    let desk = Desk::new();
    for (what, days) in [
        ("SCANS", "0"),
        ("SCANS", "36501"),
        ("HOUR_AVERAGES", "0"),
        ("RECORDS", "0"),
        ("AUDIT", "0"),
        ("FILTER_HOURS", "0"),
        ("PLANT_RECORDS", "0"),
        ("SAVINGS", "0"),
    ] {
        let name = format!("VOCFLEET_KEEP_{what}_DAYS");
        let mut command = desk.command("up --data centre --listen 127.0.0.1:0");
        let mut process = command.env(&name, days).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // One that says it is ready would otherwise run for ever.
        if BufReader::new(process.stdout.as_mut().unwrap()).lines().next().is_some() {
            process.kill().unwrap();
        }
        let output = process.wait_with_output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{name}: {message}");
        assert!(message.contains(&format!("{name} must be 1 to 36500, not {days}")), "{message}");
    }
}
