//! Packs the binary's relocations. Every wrapper and guard reads them all as it starts, and unpacked
//! they take 24 bytes for each pointer in the program, whichever store it uses.

use std::env;
use std::process::Command;

/// The first whose loader reads them.
const LEAST_GLIBC: (u32, u32) = (2, 36);

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Only a build for this very system tells which loader will run the binary.
    if env::var_os("HOST") == env::var_os("TARGET") && glibc() >= Some(LEAST_GLIBC) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

fn glibc() -> Option<(u32, u32)> {
    let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    let version = String::from_utf8(output.stdout).ok()?;
    let mut parts = version.trim().strip_prefix("glibc ")?.split('.');
    Some((parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
}
