use crate::support::Desk;

#[test]
fn wrong_usage_exits_with_two() {
    Desk::new().refuses("calibrate", 2, "unrecognized subcommand");
}

#[test]
fn completions_name_the_commands() {
    assert!(Desk::new().run("completions bash").contains("completions"));
}
