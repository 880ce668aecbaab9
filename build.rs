//! Lets a program that was built with libtorch find it where it was.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var("CARGO_FEATURE_TORCH").is_ok() {
        println!("cargo::rerun-if-env-changed=LIBTORCH");
        if let Ok(prefix) = env::var("LIBTORCH") {
            println!("cargo::rustc-link-arg=-Wl,-rpath,{prefix}/lib");
        }
    }
}
