use std::{
    ffi::OsStr,
    fs::File,
    io::Write,
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
};

pub const FLOTILLA: &str = env!("CARGO_BIN_EXE_flotilla");

/// The binary under test.
pub fn flotilla(words: &[&str]) -> Command {
    let mut command = Command::new(FLOTILLA);
    command.args(words);
    command
}

/// Runs a command to its end. Gives standard output, then standard error, either way.
pub fn run(command: &mut Command, input: &str) -> Result<String, String> {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // A command that fails early closes the pipe, and its own message says more.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() { Ok(text) } else { Err(text) }
}

#[track_caller]
pub fn succeeds(command: &mut Command) -> String {
    run(command, "").unwrap_or_else(|output| panic!("{command:?} failed:\n{output}"))
}

#[track_caller]
pub fn fails(command: &mut Command) -> String {
    run(command, "").expect_err("the command should have failed")
}

/// Cleans up when it is dropped or the test process ends, even by a signal: a shell waits for our
/// end of its standard input to close.
pub struct Tether(Child);

impl Tether {
    /// Runs `flotilla` until then, and kills it without warning.
    pub fn process(words: &[&str], log: &Path) -> Self {
        let log = File::options().create(true).append(true).open(log).unwrap();
        let script = r#""$@" & while read -r name; do kill -s "$name" $!; done; kill -9 $!; wait"#;
        Self::shell(script, words, log.into())
    }

    /// Runs any program until then, and kills it with all that it has started. Both of its outputs
    /// go to `log`.
    pub fn program(command: &Command, log: &Path) -> Self {
        let words: Vec<&OsStr> =
            [command.get_program()].into_iter().chain(command.get_args()).collect();
        // The shell leads a process group of its own.
        let script = r#"shift; "$@" >&2 & read -r _; kill -9 -$$"#;
        Self::shell(script, &words, File::create(log).unwrap().into())
    }

    /// Sends a signal such as `TERM` to a [`process`](Self::process).
    pub fn signal(&mut self, name: &str) {
        writeln!(self.0.stdin.as_ref().unwrap(), "{name}").unwrap();
    }

    /// Stops and deletes the fleet in `dir` then.
    pub fn fleet(dir: &Path) -> Self {
        Self::shell(
            r#"read -r _; "$1" down --purge --dir "$2"; rm -rf "$2""#,
            &[dir],
            Stdio::null(),
        )
    }

    fn shell(script: &str, words: &[impl AsRef<OsStr>], errors: Stdio) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", script, "sh", FLOTILLA]).args(words).process_group(0);
        Self(shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(errors).spawn().unwrap())
    }
}

impl Drop for Tether {
    fn drop(&mut self) {
        // Waiting closes standard input first.
        let _ = self.0.wait();
    }
}
