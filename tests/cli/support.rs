use std::{fs, path::PathBuf, process::Command};

/// An empty directory in which the program runs.
pub struct Desk(tempfile::TempDir);

impl Desk {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// The program with `arguments`, which are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_vocfleet"));
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command
    }

    /// Standard output of a run that must succeed.
    pub fn run(&self, arguments: &str) -> String {
        let output = self.command(arguments).output().unwrap();
        assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// A run that must exit with `code` and name `cause`.
    pub fn fails(&self, arguments: &str, code: i32, cause: &str) {
        let output = self.command(arguments).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(code), "{arguments}: {message}");
        assert!(message.contains(cause), "{arguments}: expected {cause:?} in {message}");
    }

    /// The same, and it must leave no file behind.
    pub fn refuses(&self, arguments: &str, code: i32, cause: &str) {
        let files = || fs::read_dir(self.0.path()).unwrap().count();
        let before = files();
        self.fails(arguments, code, cause);
        assert_eq!(files(), before, "{arguments} left a file behind");
    }
}
