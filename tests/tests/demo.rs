//! The demo passes its own checks.

use std::process::Command;

#[test]
fn the_demo_succeeds() {
    let output = Command::new(env!("CARGO_BIN_EXE_demo")).output().unwrap();
    let (out, err) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && out.contains("\nOK: "), "{out}{err}");
}
