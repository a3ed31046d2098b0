//! `hack/release`.

use std::{path::Path, process::Command};

use crate::harness::{FLOTILLA, REPOSITORY, assert_contains, fails, succeeds};

fn release(program: &Path, folder: &Path) -> Command {
    let mut command = Command::new(Path::new(REPOSITORY).join("hack/release"));
    command.env("FLOTILLA_BIN", program).arg(folder);
    command
}

#[test]
fn the_archive_is_whole_and_the_same_each_time() {
    let folder = tempfile::Builder::new().prefix("flotilla release ").tempdir().unwrap();
    let shell = |script: &str| {
        succeeds(Command::new("bash").args(["-ec", script]).current_dir(folder.path()))
    };
    // The debug build would take many seconds to compress.
    let program = folder.path().join("stand-in");
    shell(&format!(r#"printf '#!/bin/sh\nexec "{FLOTILLA}" "$@"' >stand-in; chmod 700 stand-in"#));
    for output in ["first", "second"] {
        succeeds(&mut release(&program, &folder.path().join(output)));
    }
    shell("cmp first/*.tar.gz second/*.tar.gz; cd first; sha256sum --check ./*.sha256");

    let version = env!("CARGO_PKG_VERSION");
    let unpacked = format!("tar -xzf first/*.tar.gz; cd flotilla-{version}-*/");
    let told = shell(&format!("{unpacked}; ./kubectl-flotilla --version; stat -c %a flotilla"));
    assert_eq!(told, format!("flotilla {version}\n755\n"));
    shell(&format!(
        "{unpacked}; ls LICENSE completions/{{flotilla.bash,_flotilla,flotilla.fish}} \
         charts/flotilla/Chart.yaml docs/examples/weighted.yaml; grep '^kube v.*Apache' THIRD-PARTY"
    ));

    let missing = folder.path().join("missing");
    assert_contains(&fails(&mut release(&missing, &missing)), "is not a program");
    assert!(!missing.exists());
}
